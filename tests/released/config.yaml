duration: 1.5
crop: null
sample_rate: 8000
speakers: {2: 1.0}
max_simultaneous: null
silence: {mean: 0.1814, var: 0.0081}
overlap: {mean: 0.1473, var: 0.0047}
bridge: 0.2
turns:
  model: closed_loop
  turn_prob: 0.875
  dominance: 3.0
  min_dominance: 0.05
  sentence: {k: 0.4, p: 0.05}
  pause_var: 0.1
  overlap_var: 0.1
  pause_bounds: [0.0, 3600.0]
  overlap_bounds: [0.0, 3600.0]
levels:
  session_db: [-32.0, -22.0]
  speaker_db: [-3.0, 3.0]
  turn_db: [-1.5, 1.5]
speed: [1.0, 1.1]
reverb: null
noise:
  prob: 0.5
  snr_db: [3.0, 20.0]
  source: null
  in_room: 0.0
  crossfade: 0.25
  events: null
noise_floor_db: [-75.0, -55.0]
room_tone: true
channel:
- prob: 0.3
  band_hz: [300.0, 3400.0]
  codec: mulaw
real_share: 0.0
targets: {frame_shift: null, soft: null, width: null, format: sortformer, transcripts: false, frame_length: null,
  padding: null, frame_count: null, rule: null, resolution: null, rounding: null, threshold: null}
stems: false
anechoic: false
