"""Target-speaker recognition: a Whisper encoder conditioned on who speaks when, as in DiCoW."""
