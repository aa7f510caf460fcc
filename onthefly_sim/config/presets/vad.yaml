# For voice activity detection: the sound of `diarization`, with more silence and more going on in it. Park et al.
# 2023 (arXiv 2310.12371) found that training needs overlap and gain perturbation.
extends: diarization
domains: null
duration: 20
speakers: {0: 1, 1: 4, 2: 6, 3: 3, 4: 2}
silence: {mean: 0.38, var: 0.07, min: 0.07, max: 0.88}
overlap: {mean: 0.1, var: 0.006}
turns: {turn_median: 2.5, boost: 1, backchannel: [0.2, 0.8]}
bridge: [0.2, 1.2]
speed: [0.85, 0.92, 1, 1.08, 1.15]
levels: {session_db: [-48, -20], speaker_db: [-6, 4], turn_db: [-4, 3]}
reverb: {rt60: [0.15, 0.7]}
noise:
  snr_db: [3, 35]
  layers:
    events: {prob: 0.7, per_minute: [5, 40], level_db: [-30, 0]}
    activity: {level_db: [-32, -8]}
    music: {prob: 0.12, level_db: [-25, -5]}
    talk: {prob: 0.4}
sounds:
  breath: {source: "generated:breaths", prob: 0.6, before_turns: 0.3, per_minute: 3, level_db: [-30, -10]}
effects:
  mix: [{effect: gain_control, prob: 0.1}, {effect: gate, prob: 0.1}]
targets: {frame_shift: 0.02}
