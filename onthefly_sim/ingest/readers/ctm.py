"""Kaldi CTM, `recording channel start duration word [confidence]`, and NeMo's, which adds the speaker."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from onthefly_sim.ingest.alignment import Alignment
from onthefly_sim.io.speaker_labels import is_placeholder
from onthefly_sim.io.text import content_lines, parse_seconds

_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.]?([eE][-+]?\d+)?")
_TIMED = r"\S+\s\S+\s[0-9]+\.[0-9]+\s[0-9]+\.[0-9]+\s"
# Most lines are like this, and need none of the care below.
_PLAIN = re.compile(rf"{_TIMED}[^\s<]+(?:\s[\d.]+)?")
# lhotse writes a pause as an empty word, with or without a score.
_EMPTY_WORD = re.compile(rf"{_TIMED}(?: -?\d+\.\d\d)?")
_ABSENT = ("na", "<na>", "unknown")
_SPOKEN_TYPES = ("lex", "frag", "fp", "un-lex", "for-lex", *_ABSENT)
_TYPES = (*_SPOKEN_TYPES, "non-lex", "misc", "noscore")


def read_ctm(path: Path) -> Iterator[Alignment]:
    """One alignment for each run of lines with the same recording, channel and speaker."""
    current, key = Alignment(""), None
    for number, line in content_lines(path, ends="\n"):
        fields = line.split()
        if _PLAIN.fullmatch(line) and (fields[0], fields[1], None) == key:
            start = float(fields[2])
            current.words.append((start, start + float(fields[3]), fields[4]))
            continue
        if _EMPTY_WORD.fullmatch(line):
            continue
        at = _times_at(fields)
        recording = " ".join(fields[: at - 1])
        try:
            if len(fields) < at + 3:
                raise ValueError(f"it has {len(fields)} fields")
            start, duration = parse_seconds(fields[at]), parse_seconds(fields[at + 1])
        except ValueError as error:
            expected = "expected `recording channel start duration word`"
            yield Alignment(recording, problem=f"line {number}: {error}; {expected}")
            continue
        label, speaker = fields[at + 2], None
        if len(fields) > at + 4 and fields[at + 4].lower() in _TYPES:
            if fields[at + 4].lower() not in _SPOKEN_TYPES:
                label = f"[{label}]" if fields[at + 4].lower() == "non-lex" else "[unintelligible]"
            speaker = " ".join(fields[at + 5 :])
            speaker = None if speaker.lower() in ("", *_ABSENT) else speaker
        elif len(fields) > at + 3:
            label = " ".join([label, *takewhile(_is_text, fields[at + 3 :])])
        if (recording, fields[at - 1], speaker) != key:
            if current.words:
                yield current
            key, local = (recording, fields[at - 1], speaker), is_placeholder(speaker)
            current = Alignment(recording, [], speaker, "words", local, fields[at - 1], firm=not local)
        # NeMo's aligner spells the space inside a segment as <space>.
        current.words.append((start, start + duration, label.replace("<space>", " ")))
    if current.words:
        yield current


def _is_text(field: str) -> bool:
    """Whether a field after the word continues it, and is no confidence or comment."""
    return field[0] not in ";#" and field.lower() not in (*_ABSENT, "nan") and not _NUMBER.fullmatch(field)


def _times_at(fields: list[str]) -> int:
    """The place of the start time, which is later than usual when the recording's name has spaces."""
    if len(fields) == 5 or ("." in "".join(fields[2:3]) and fields[2][0].isdigit()):
        return 2
    pairs = [i for i in range(2, len(fields) - 2) if all(map(_NUMBER.fullmatch, fields[i : i + 2]))]
    # In `take 2 1 0.50 0.25 word`, the channel and the start also make a pair of numbers.
    return next((i for i in pairs if not fields[i].isdigit() or i + 1 not in pairs), 2)
