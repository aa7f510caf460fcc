"""Word times for audio that has only transcripts."""
