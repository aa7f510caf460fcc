# Synthetic sessions only, for a GPU and a corpus of a thousand speakers or more.
trainer:
  precision: bf16-mixed
  max_steps: 100000
  val_check_interval: 5000
  check_val_every_n_epoch: null
  gradient_clip_val: 1.0
model:
  whisper: openai/whisper-small
  width: 256
  layers: 8
  window: 28
  projection_sessions: 10000
  learning_rate: 5.0e-4
data:
  batch_size: 32
  num_workers: 8
  val_speakers: 40
  test_speakers: 40
  preset: diarization
  simulation:
    targets: {frame_shift: 0.08, width: 4, transcripts: true}
  changes: {crop: 28}
