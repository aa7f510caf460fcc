"""Who speaks when (RTTM) and which stretches were labelled (UEM)."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.text import content_lines, parse_seconds, walk_files
from onthefly_sim.timeline import Segment, Timeline

_OTHER_RECORDS = {
    *("SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"),
    *("FILLER", "EDIT", "IP", "SU", "CB", "A/P"),
}
# Names may hold spaces, so the fields are found from the two times and the <NA> marks.
_TIME = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"
_ABSENT = r"(?:<NA>|NA|N/A|-)"
# After the speaker come a confidence, which may end in a star, and a lookahead time.
_SPACED = re.compile(
    rf"\S+\s+(.+?)\s+(\S+)\s+({_TIME})\s+({_TIME})\s+<NA>\s+\S+\s+(.+?)"
    rf"\s+(?:{_ABSENT}|{_TIME}\*?)(?:\s+(?:{_ABSENT}|{_TIME}))?",
    re.I,
)
_TICKS_PER_SECOND, _LONGEST_SECONDS = 10**9, 10**9


def read_rttm(path: str | os.PathLike[str]) -> dict[str, list[Segment]]:
    """Each recording's segments, from a file or every `.rttm` under a folder.

    Recordings come in name order and segments in time order. Empty segments are dropped, and a
    speaker's segments that overlap each other become one.
    """
    recordings: dict[str, list[Segment]] = {}
    for file in _files(path, ".rttm"):
        for recording, _, segment in speaker_records(file):
            recordings.setdefault(recording, []).append(segment)
    if not recordings:
        raise DataError(f"{path} has no SPEAKER lines; give RTTM files that say who speaks when")
    return {name: merge_own_overlaps(recordings[name]) for name in sorted(recordings)}


def read_uem(path: str | os.PathLike[str]) -> dict[str, list[tuple[float, float]]]:
    """Each recording's labelled (start, end) stretches, sorted and disjoint, from a file or folder."""
    recordings: dict[str, list[Segment]] = {}
    for file in _files(path, ".uem"):
        for number, line in content_lines(file):
            try:
                if len(fields := line.rsplit(None, 3)) != 4:
                    raise ValueError(f"it has {len(fields)} fields")
                start, end = parse_seconds(fields[2]), parse_seconds(fields[3])
                if not 0 <= start <= end:
                    raise ValueError(f"it runs from {start} to {end}")
            except ValueError as error:
                raise DataError(f"{file}:{number}: {error}; expected `recording channel start end`") from None
            recordings.setdefault(fields[0], []).append(
                Segment("", *np.minimum([start, end], _LONGEST_SECONDS))
            )
    return {name: [s[1:] for s in merge_own_overlaps(recordings[name])] for name in sorted(recordings)}


def speaker_records(file: Path) -> Iterator[tuple[str, str, Segment]]:
    """The recording, channel and segment of each SPEAKER line."""
    for number, line in content_lines(file):
        line = line.partition(" ;;")[0].rstrip()
        fields = line.split()
        if fields[0].upper() in _OTHER_RECORDS:
            continue
        try:
            if fields[0].upper() != "SPEAKER":
                raise ValueError(f"{fields[0][:40]!r} is not an RTTM record type")
            if spaced := _SPACED.fullmatch(line[:2000]):
                recording, channel, onset, length, speaker = spaced.groups()
            elif 8 <= len(fields) <= 10:
                recording, channel, onset, length, speaker = *fields[1:5], fields[7]
            else:
                raise ValueError(f"it has {len(fields)} fields")
            start, duration = parse_seconds(onset), parse_seconds(length)
            if start < 0 or duration < 0:
                raise ValueError(f"its start {onset} or duration {length} is negative")
            if start + duration > _LONGEST_SECONDS:
                raise ValueError(f"it ends after {_LONGEST_SECONDS:,} s; give times in seconds")
        except ValueError as error:
            expected = "SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>"
            raise DataError(f"{file}:{number}: {error}; expected `{expected}`") from None
        yield recording, channel, Segment(speaker, start, round(start + duration, 9))


def merge_own_overlaps(segments: list[Segment]) -> list[Segment]:
    """The non-empty segments in time order, with each speaker's overlapping ones joined."""
    names = sorted({segment.speaker for segment in segments})
    numbers = {name: number for number, name in enumerate(names)}
    rows = [(numbers[who], start, end) for who, start, end in segments if end > start]
    speaker, start, end = np.reshape(rows, (-1, 3)).T
    merged = Timeline.of(
        speaker, np.rint(start * _TICKS_PER_SECOND), np.rint(end * _TICKS_PER_SECOND)
    ).bridged(0)
    return sorted(
        (
            Segment(names[who], start / _TICKS_PER_SECOND, end / _TICKS_PER_SECOND)
            for who, start, end in merged
        ),
        key=lambda s: (s.start, s.end, s.speaker),
    )


def _files(path: str | os.PathLike[str], ending: str) -> list[Path]:
    path = Path(path).expanduser()
    if not path.exists():
        raise DataError(f"{path} does not exist; give a {ending} file or a folder of them")
    files = list(walk_files(path, [ending, f"{ending}.gz"])) if path.is_dir() else [path]
    if not files:
        raise DataError(f"{path} has no {ending} files; give one, or a folder that has some")
    return files
