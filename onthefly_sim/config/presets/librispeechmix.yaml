# The layout of LibriSpeechMix: one to three whole utterances that overlap, starting at least 0.5 s apart.
duration: 90
speakers: [1, 3]
silence: null
overlap: null
bridge: 2
turns: {model: mixture, length: max, delay: 0.5}
levels: null
noise_floor_db: null
targets: {transcripts: true}
