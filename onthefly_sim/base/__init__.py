"""What every stage shares: errors, settings, the cache, and audio on tapes."""
