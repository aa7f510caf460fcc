"""Sessions to look at and listen to."""
