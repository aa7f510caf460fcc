# Synthetic sessions only, for two CPU cores: one trains, the other simulates.
threads: 1
trainer:
  accelerator: cpu
  precision: bf16-mixed
  max_steps: 3000
  val_check_interval: 1000
  check_val_every_n_epoch: null
  num_sanity_val_steps: 0
  gradient_clip_val: 1.0
data:
  batch_size: 16
  num_workers: 1
  val_sessions: 64
  preset: diarization
  simulation:
    duration: 20
    speakers: {1: 1, 2: 6, 3: 3, 4: 2}
    targets: {format: sortformer, width: 4, transcripts: true}
  # Each speed makes a new voice of a training speaker.
  changes: {speed: [0.85, 0.92, 1.0, 1.08, 1.15]}
  test_changes: {speakers: 2}
