"""Speech with no transcript: the segments of an RTTM, from a diarizer, a VAD or a person."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from onthefly_sim.ingest.alignment import Alignment
from onthefly_sim.io.speaker_labels import is_placeholder

_NOBODY_IN_PARTICULAR = ("speech", "<na>", "na", "unknown", "speaker", "spk", "voice")


def read_speech_segments(path: Path) -> Iterator[Alignment]:
    from onthefly_sim.io.rttm import speaker_records  # It loads numba, which other formats do without.

    records = speaker_records(path)
    for (recording, channel, label), group in groupby(records, lambda r: (r[0], r[1], r[2].speaker)):
        speaker = None if label.lower() in _NOBODY_IN_PARTICULAR else label
        stretches = [(segment.start, segment.end, "") for _, _, segment in group]
        local = is_placeholder(speaker, or_digit=True)
        yield Alignment(recording, stretches, speaker, "speech", local, channel, firm=not local)
