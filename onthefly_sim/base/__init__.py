"""What every stage shares: errors, settings, randomness and threads."""
