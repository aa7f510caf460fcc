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
# No distant talk, which a recogniser would rightly hear as words.
noise:
  prob: 0.7
  snr_db: [5, 30]
  layers:
    events: {source: "generated:events", prob: 0.5, per_minute: [5, 30], level_db: [-32, -8], duration: [0.3, 2]}
    activity: {source: "generated:activity", prob: 0.4, level_db: [-35, -15]}
    music: {source: "generated:music", prob: 0.08, level_db: [-28, -12]}
targets: {frame_shift: 0.02}
