# For a GPU and a large corpus. Give it after small.yaml, whose sessions it keeps.
threads: null
trainer:
  accelerator: auto
  max_steps: 100000
  val_check_interval: 5000
model:
  width: 128
  kernels: [11, 13, 15, 17, 29]
  learning_rate: 2.0e-3
data:
  batch_size: 64
  num_workers: 8
  val_speakers: 40
  test_speakers: 40
  val_sessions: 1024
