# For voice activity detection. Park et al. 2023 (arXiv 2310.12371) found that training needs overlap
# and gain perturbation, that 30% silence beats 50%, and that loose labels hurt: hence the short bridge.
duration: 20
speakers: [1, 4]
silence: {mean: 0.3, var: 0.02}
overlap: {mean: 0.1, var: 0.004}
bridge: 0.1
levels: {session_db: [-50, -15], speaker_db: [-5, 5], turn_db: [-3, 3]}
reverb: {prob: 0.5}
noise:
  prob: 0.7
  snr_db: [3, 25]
  # With steady noise alone, a model takes whatever rises over the background for speech.
  events: {per_minute: 24, level_db: [0, 30], duration: [0.2, 2.5]}
targets: {frame_shift: 0.02}
