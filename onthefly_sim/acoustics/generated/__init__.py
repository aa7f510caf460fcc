"""Sounds that need no download. Each module yields float audio, the same for every run."""
