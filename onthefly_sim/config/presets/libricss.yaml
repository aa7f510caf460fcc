# The layout of LibriCSS: ten minutes of whole utterances by eight speakers, two at a time, in a room.
duration: 600
speakers: 8
max_simultaneous: 2
silence: {mean: 0.05, var: 0.0005}
# Its sets have a fixed overlap of 0, 0.1, 0.2, 0.3 or 0.4.
overlap: {mean: 0.2, var: 0.015}
bridge: 2
turn_unit: utterance
backchannels: null
turns: {turn_prob: 1, dominance: 30}
reverb: {prob: 1}
