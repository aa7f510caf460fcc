# Synthetic sessions only, for two CPU cores: one trains, the other simulates.
threads: 1
trainer:
  accelerator: cpu
  precision: bf16-mixed
  max_steps: 1500
  val_check_interval: 750
  check_val_every_n_epoch: null
  num_sanity_val_steps: 0
  gradient_clip_val: 1.0
data:
  batch_size: 8
  num_workers: 1
  val_sessions: 32
  test_sessions: 32
  preset: diarization
  simulation:
    targets: {frame_shift: 0.08, width: 4, transcripts: true}
  # It trains on windows, and is validated on whole sessions.
  changes: {crop: 12}
