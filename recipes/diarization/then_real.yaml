# Real only, from a model trained on synthetic sessions. Give it after that model's config, with
# --start_from, --data.real_audio and --data.real_rttm.
trainer:
  max_steps: 500
model:
  learning_rate: 3.0e-4
data:
  real_share: 1.0
