"""A Sortformer-style diarizer on a frozen Whisper encoder, whose windows are joined by clustering."""
