# For multi-talker recognition. Polok et al. 2026 (arXiv 2605.15442) found that more overlap helps, and
# trained on 2 to 5 speakers with at most 4 at once. Length and frames are those of Whisper's encoder.
duration: 30
speakers: [2, 5]
max_simultaneous: 4
silence: null
overlap: null
turns: {model: markov, transitions: callhome, boost: 2}
# Running text with the pauses that it was spoken with, and with the onsets and decays that aligners cut off.
turn_unit: phrase
bridge: 0.5
label_padding: 0.05
levels: {session_db: [-35, -15], speaker_db: [-4, 4], turn_db: [-3, 3]}
reverb: {prob: 0.5}
noise: {prob: 0.5, snr_db: [3, 20]}
targets: {frame_shift: 0.02}
