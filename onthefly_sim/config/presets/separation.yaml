# For separation and extraction: short, mostly overlapped mixtures of two speakers, with their stems.
duration: 4
speakers: 2
silence: {mean: 0.05, var: 0.002}
overlap: {mean: 0.75, var: 0.05}
speaker_choice: {similar_voices: 0.3}
speed: [0.95, 1.0, 1.05]
levels: {session_db: [-35, -20], speaker_db: [-2.5, 2.5], turn_db: 0}
reverb: {prob: 0.5}
noise: {prob: 0.5, snr_db: [0, 20]}
targets: {frame_shift: 0.02}
stems: true
