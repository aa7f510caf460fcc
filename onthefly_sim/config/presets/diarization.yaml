# For diarization, on meetings, broadcasts and calls alike. docs/realism.md measures what each part is worth.
# Polok et al. 2026 (arXiv 2605.15442) found that fitted transitions beat flat ones, and that noise with reverb
# matters.
duration: 90
speakers: {1: 1, 2: 7, 3: 6, 4: 6}
# Real recordings have long stretches in which hardly anybody speaks.
silence: {mean: 0.27, var: 0.055, min: 0.07, max: 0.92}
overlap: {mean: 0.21, var: 0.008}
turns: {model: markov, transitions: callhome_chain, turn_median: 2.2, boost: 2, backchannel: [0.3, 1.5]}
turn_unit: phrase
bridge: [0.3, 1.2]
label_padding: [0, 0.04]
speed: [0.85, 0.92, 1, 1.06, 1.12, 1.2]
levels: {session_db: [-38, -20], speaker_db: [-6, 6], turn_db: [-2, 2]}
reverb: {prob: 0.65, rt60: [0.15, 0.55]}
noise:
  prob: 0.9
  snr_db: [5, 35]
  layers:
    events: {source: "generated:events", prob: 0.6, per_minute: [5, 30], level_db: [-32, -5], duration: [0.3, 2]}
    activity: {source: "generated:activity", prob: 0.5, level_db: [-35, -12]}
    changing: {source: "generated:changing", prob: 0.3, level_db: [-35, -15]}
    music: {source: "generated:music", prob: 0.12, level_db: [-28, -6]}
    talk: {source: corpus, prob: 0.35, per_minute: [5, 30], level_db: [-35, -20], duration: [1, 5]}
noise_floor_db: [-90, -60]
channel: {prob: 0.15, band_hz: [200, 3700], codec: null}
effects:
  speaker: [{effect: equaliser, tilt_db: [-1, 1], ripple_db: 2.5}]
  speech: [{effect: equaliser, tilt_db: [-2.5, 1.5], ripple_db: 3}]
targets: {frame_shift: 0.08}
# Sound, turn-taking and labels go together in real recordings. The other sessions draw them apart, so that a
# model cannot rely on that.
domains:
  meetings:
    prob: 0.42
    speakers: {3: 1, 4: 2}
    silence: {mean: 0.25, var: 0.045}
    overlap: {mean: 0.35}
    bridge: [0.6, 1.6]
    label_padding: [0, 0.08]
    levels: {turn_db: [-3, 3]}
    noise: {snr_db: [15, 40], layers: {music: {prob: 0}}}
    channel: {prob: 0}
  calls:
    prob: 0.22
    speakers: 2
    silence: {mean: 0.22, var: 0.01}
    overlap: {mean: 0.14, var: 0.004}
    bridge: [0.25, 0.5]
    reverb: {prob: 0.15}
    noise: {snr_db: [15, 45], layers: {music: {prob: 0}, talk: {prob: 0.1}}}
    channel: {prob: 1}
  broadcasts:
    prob: 0.26
    speakers: {1: 1, 2: 2, 3: 2, 4: 1}
    silence: {mean: 0.15, var: 0.01}
    overlap: {mean: 0.12, var: 0.005}
    turns: {turn_median: 4}
    bridge: [0.25, 0.8]
    reverb: {prob: 0.3}
    noise: {layers: {music: {prob: 0.5}}}
