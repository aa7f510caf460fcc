# Synthetic and real together. Give it after small.yaml or full.yaml, with --data.real_audio and --data.real_rttm.
data:
  changes: {real_share: 0.5, speed: [0.9, 1.0, 1.1]}
