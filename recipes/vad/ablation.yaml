# Each arm changes the training sessions only: all are tested on those of small.yaml.
recipe: vad
config: small.yaml
options:
  trainer.max_steps: 250
  trainer.limit_val_batches: 0
  # So that the simulator is the only source of variety.
  model.augment: false
plot: [simulated auroc, real auroc, real detection_error]
arms:
  silence 0.5:
    data.changes: &plain
      duration: 20
      crop: null
      silence: {mean: 0.5, var: 0.02}
      speed: null
      levels: {session_db: -26, speaker_db: 0, turn_db: 0}
      noise_floor_db: [-75, -55]
      reverb: null
      noise: null
      channel: null
  silence 0.3:
    data.changes: &busier
      <<: *plain
      silence: {mean: 0.3, var: 0.02}
  + gain:
    data.changes: &gain
      <<: *busier
      levels: {session_db: [-45, -20], speaker_db: [-6, 4], turn_db: [-5, 3]}
  + noise, reverb:
    data.changes: &noisy
      <<: *gain
      reverb: {prob: 0.6}
      noise: {prob: 0.85, events: null}
  the same, one fixed hour:
    data.changes: *noisy
    data.replay_hours: 1
  noise, reverb + events:
    data.changes: &events
      <<: *noisy
      noise: {prob: 0.85}
  + the recipe's augmentation:
    data.changes: *events
    model.augment: true
  gain, without noise floor:
    data.changes:
      <<: *gain
      noise_floor_db: null
      room_tone: false
