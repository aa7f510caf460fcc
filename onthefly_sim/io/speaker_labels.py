"""Tells the names of people from the labels that only number the speakers of one recording."""

import re

_PLACEHOLDER = re.compile(r"(speaker|spkr?|talker)[ _-]?(\d{1,2}|[a-z])|s\d{1,2}|[a-z]", re.I)


def is_placeholder(label: str | None, or_digit: bool = False) -> bool:
    """As `A`, `S1` and `SPEAKER_01` are. In an RTTM, so is a single digit."""
    return bool(
        label and (_PLACEHOLDER.fullmatch(label) or (or_digit and len(label) == 1 and label.isdigit()))
    )
