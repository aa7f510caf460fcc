# The layout of LibriMix "min": two utterances start together, and the shorter one ends the session.
extends: librimix_max
turns: {length: min}
