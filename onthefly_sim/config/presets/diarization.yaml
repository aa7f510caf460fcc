# For diarization. Polok et al. 2026 (arXiv 2605.15442) found that fitted transitions beat flat ones, that
# noise with reverb matters, and that boosted overlap hurts. Park et al. 2023 (arXiv 2310.12371) did a
# little better with 15% overlap than with 7%; the ratios are theirs for AMI.
duration: 90
speakers: {1: 1, 2: 3, 3: 6, 4: 10}
silence: {mean: 0.1814, var: 0.0081}
overlap: {mean: 0.1473, var: 0.0047}
turns: {model: markov, transitions: callhome_chain}
levels: {session_db: [-35, -15], speaker_db: [-4, 4], turn_db: [-3, 3]}
reverb: {prob: 0.5}
noise: {prob: 0.5, snr_db: [3, 20]}
targets: {frame_shift: 0.08}
