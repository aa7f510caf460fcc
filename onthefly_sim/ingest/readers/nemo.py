"""NeMo manifests. The simulator's kind has `words`, their end times in `alignments`, and `speaker_id`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onthefly_sim.ingest.alignment import Alignment, script_place, words_from_ends
from onthefly_sim.io.text import json_records


def read_nemo(path: Path) -> Iterator[Alignment]:
    for number, entry in json_records(path):
        try:
            if isinstance(entry, ValueError):
                raise entry
            yield _read_entry(entry, number)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else error
            yield Alignment(f"line {number}", problem=f"line {number}: {problem}")


def _read_entry(entry: dict[str, Any], number: int) -> Alignment:
    audio, offset = entry["audio_filepath"].replace("\\", "/"), float(entry.get("offset") or 0)
    speaker = entry.get("speaker_id", entry.get("speaker"))
    span = offset, offset + float(entry.get("duration") or math.inf)
    if not span[0] < span[1]:
        raise ValueError("its duration is not a positive number of seconds")
    alignment = Alignment(
        audio,
        speaker=None if speaker in (None, "") else str(speaker),
        span=span,
        audio=audio,
        **script_place(entry, number),
    )
    if entry.get("words") and entry.get("alignments"):
        alignment.words = words_from_ends(entry["words"], entry["alignments"], offset)
        if offset and alignment.words[-1][1] > span[1] + 0.1:
            raise ValueError("its alignments pass its duration; count them from its offset")
    else:
        alignment.kind, alignment.words = "turns", [(*span, entry.get("text") or "")]
    return alignment
