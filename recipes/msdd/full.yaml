# Synthetic sessions only, for a GPU and a corpus of a thousand speakers or more.
trainer:
  precision: bf16-mixed
  max_steps: 100000
  val_check_interval: 5000
  check_val_every_n_epoch: null
  gradient_clip_val: 1.0
model:
  whisper: openai/whisper-small
  whisper_layers: 6
  width: 256
  size: 192
  learning_rate: 1.0e-3
data:
  batch_size: 64
  num_workers: 8
  val_speakers: 40
  test_speakers: 40
  preset: diarization
  simulation:
    targets: {frame_shift: 0.08, width: 4, transcripts: true}
  changes: {crop: 12}
