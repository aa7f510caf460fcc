# whisper-tiny on 10 s sessions, for two CPU cores: one trains, the other simulates.
threads: 1
trainer:
  accelerator: cpu
  precision: bf16-mixed
  max_steps: 1200
  val_check_interval: 200
  check_val_every_n_epoch: null
  num_sanity_val_steps: 0
  gradient_clip_val: 1.0
  log_every_n_steps: 10
model:
  stem_weight: 3.0
data:
  batch_size: 4
  num_workers: 1
  val_sessions: 48
  test_sessions: 200
  preset: asr
  simulation:
    duration: 10
    speakers: 2
    reverb: null
    noise: null
    stems: true
    targets: {format: dicow}
  changes: {speed: [0.9, 1.0, 1.1]}
