# Synthetic and real together. Give it after small.yaml or full.yaml, with --data.real_audio and --data.real_rttm.
data:
  real_share: 0.5
