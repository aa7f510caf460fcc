"""A small synthetic corpus, so that the first run needs no download."""

from pathlib import Path

VOICES = Path(__file__).parent / "voices"
"""Twelve synthetic espeak-ng voices, a minute each, with their word times."""
