# Each arm changes the training sessions only: all are tested on those of small.yaml.
recipe: vad
config: small.yaml
options:
  trainer.max_steps: 250
  trainer.limit_val_batches: 0
plot: [simulated auroc, real auroc, real detection_error]
arms:
  the vad preset: {}
  one fixed hour of it: {data.replay_hours: 1}
  tight labels:
    data.changes: {bridge: 0.1, label_padding: 0}
  steady noise alone:
    data.changes: {noise: {source: generated, events: null, layers: null}, sounds: null}
  no noise, rooms or effects:
    data.changes: {noise: null, sounds: null, reverb: null, channel: null, effects: null}
