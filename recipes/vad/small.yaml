# For two CPU cores: one trains, the other simulates.
threads: 1
trainer:
  accelerator: cpu
  precision: bf16-mixed
  max_steps: 5000
  val_check_interval: 1000
  check_val_every_n_epoch: null
  num_sanity_val_steps: 0
  gradient_clip_val: 1.0
data:
  batch_size: 8
  val_sessions: 64
  test_sessions: 96
  num_workers: 1
  preset: vad
