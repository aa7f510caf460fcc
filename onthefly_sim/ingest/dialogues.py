"""Which conversation a recording belongs to, where its alignment does not say."""

from __future__ import annotations

import re

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.ingest.catalog import Recording


def name_dialogue(recording: Recording, pattern: re.Pattern[str] | None) -> None:
    """The pattern's groups give the dialogue and the order. Else several speakers make it one by itself."""
    dialogue, order = None, 0.0
    if match := pattern and pattern.search(recording.name):
        dialogue, place = [*match.groups(), None][:2]
        if place is not None and not place.isdecimal():
            raise ConfigError(
                f"dialogues: the second group gives the order, and is {place!r} in {recording.name}; "
                "let it match digits only, or leave it out for files that were recorded together"
            )
        order = float(place or 0)
    elif len({alignment.speaker for alignment in recording.alignments}) > 1:
        dialogue = f"{recording.name}#{recording.repeat}" if recording.repeat else recording.name
    for alignment in recording.alignments:
        if alignment.dialogue is None:
            alignment.dialogue, alignment.order = dialogue, order
