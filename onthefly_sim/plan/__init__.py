"""Sessions: every random draw of one conversation, and no audio."""
