"""Speech with no transcript: the segments of an RTTM, from a diarizer, a VAD or a person."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from onthefly_sim.ingest.alignment import Alignment, is_placeholder
from onthefly_sim.io.rttm import speaker_records

_NOBODY_IN_PARTICULAR = ("speech", "<na>", "unknown")


def read_segments(path: Path) -> Iterator[Alignment]:
    records = speaker_records(path)
    for (recording, channel, label), group in groupby(records, lambda r: (r[0], r[1], r[2].speaker)):
        speaker = None if label.lower() in _NOBODY_IN_PARTICULAR else label
        stretches = [(segment.start, segment.end, "") for _, _, segment in group]
        local = is_placeholder(speaker) or (len(label) == 1 and label.isdigit())
        yield Alignment(recording, stretches, speaker, "speech", local, channel)
