"""A Sortformer-style diarizer for up to four speakers, with 80 ms frames."""
