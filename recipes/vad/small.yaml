# For two CPU cores: one trains, the other simulates.
threads: 1
trainer:
  accelerator: cpu
  precision: bf16-mixed
  max_steps: 2500
  val_check_interval: 500
  check_val_every_n_epoch: null
  num_sanity_val_steps: 0
  gradient_clip_val: 1.0
data:
  batch_size: 8
  val_sessions: 64
  test_sessions: 96
  num_workers: 1
  made_up_events: true
  simulation:
    duration: 60
    # Crops also give stretches with no speech, and with no pause.
    crop: 24
    speakers: [1, 4]
    silence: {mean: 0.45, var: 0.08}
    overlap: {mean: 0.12, var: 0.006}
    speed: [0.85, 0.92, 1.0, 1.1]
    levels: {session_db: [-45, -20], speaker_db: [-6, 4], turn_db: [-5, 3]}
    noise_floor_db: [-90, -60]
    reverb: {prob: 0.6, rt60: [0.15, 0.8]}
    noise:
      prob: 0.85
      snr_db: [2, 32]
      events: {per_minute: 24, level_db: [0, 30], duration: [0.2, 2.5]}
    channel:
      - {prob: 0.08}
      - {prob: 0.08, band_hz: [0, 3800], codec: null}
    targets: {frame_shift: 0.02}
