"""Real recordings with their labels, cropped to stand beside simulated sessions."""
