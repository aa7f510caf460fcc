"""A MarbleNet-style voice activity detector with 20 ms frames."""
