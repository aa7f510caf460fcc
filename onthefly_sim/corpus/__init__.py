"""The speakers and words that sessions are planned from."""
