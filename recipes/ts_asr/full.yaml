# A large Whisper on the `asr` preset's 30 s sessions of two to five speakers, for a GPU.
trainer:
  precision: bf16-mixed
  max_steps: 40000
  accumulate_grad_batches: 8
  val_check_interval: 8000
  check_val_every_n_epoch: null
  gradient_clip_val: 1.0
model:
  whisper: openai/whisper-large-v3-turbo
  learning_rate: 1.0e-5
  conditioning_rate: 2.0e-4
data:
  batch_size: 2
  num_workers: 4
  val_speakers: 40
  test_speakers: 40
  preset: asr
  simulation:
    targets: {format: dicow}
