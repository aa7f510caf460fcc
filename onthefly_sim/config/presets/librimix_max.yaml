# The layout of LibriMix "max": two whole utterances start together, and the longer one ends the session.
duration: 60
speakers: 2
silence: null
overlap: null
# No pause inside a stored utterance is longer, so none is shortened.
bridge: 2
turns: {model: mixture, length: max}
levels: {session_db: -29, speaker_db: [-4, 4], turn_db: 0}
noise_floor_db: null
stems: true
