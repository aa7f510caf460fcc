"""Plain transcripts: a `.txt` or `.lab` per recording, or lists of `recording text` lines."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

from onthefly_sim.ingest.alignment import Alignment
from onthefly_sim.io.text import content_lines

TEXT_ENDINGS = (".txt", ".lab", "text")
_LISTS = (".trans.txt", "text")


def read_texts(path: Path, is_list: bool = False) -> Iterator[Alignment]:
    """LibriSpeech's `.trans.txt` and Kaldi's `text` are lists, whatever `is_list` says."""
    lines = (line for _, line in content_lines(path))
    if not is_list and not path.name.lower().endswith(_LISTS):
        yield _whole(path.stem, " ".join(lines))
        return
    for line in lines:
        recording, *text = line.split("\t" if "\t" in line else None, 1)
        yield _whole(recording.strip(), "".join(text))


def _whole(recording: str, text: str) -> Alignment:
    return Alignment(recording, [(0.0, math.inf, text)], kind="turns")
