"""The files of a store: raw little-endian arrays, and one JSON header that gives their sizes."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.base.errors import DataError

FORMAT = "onthefly_sim store"
VERSION = 1
HEADER = "store.json"
LEFT_OUT = "left_out.tsv"

BACKGROUND_EDGES_HZ = (0, 125, 250, 500, 1000, 2000, 4000, 6000, 8000)
BANDS = len(BACKGROUND_EDGES_HZ) - 1

# Columns of the `utterances` array.
BUFFER_START, SAMPLES, FIRST_WORD, WORDS, SPEAKER, RECORDING, OFFSET, CHANNEL, HUM, CHECKSUM = range(10)
# The `sounds` array has the same columns, but for these two: the nearest utterance of its speaker, and a
# place in `sound_kinds`.
NEAREST_UTTERANCE, KIND = FIRST_WORD, WORDS

# Each array's element type and the shape of one row.
ARRAYS: dict[str, tuple[str, tuple[int, ...]]] = {
    "audio": ("<i2", ()),
    "words": ("<i4", (2,)),
    "utterances": ("<i8", (10,)),
    "level": ("<f4", ()),
    "background": ("<f4", (BANDS,)),
    "gain": ("<f4", ()),
    "spoken_order": ("<i8", ()),
    "words_before": ("<i8", ()),
    "speaker_first": ("<i8", ()),
    "file_marks": ("<i8", (3,)),
    "sounds": ("<i8", (10,)),
    "sound_level": ("<f4", ()),
    "sound_gain": ("<f4", ()),
    "dialogue": ("<i8", ()),
    "dialogue_order": ("<f8", ()),
}
STRINGS = ("text", "speakers", "recordings", "files", "sound_kinds", "dialogue_names")
for _name in STRINGS:
    ARRAYS[f"{_name}_utf8"] = ("u1", ())
    ARRAYS[f"{_name}_ends"] = ("<i8", ())
# The stores of release 0.1.0 lack these.
OPTIONAL = {name for name in ARRAYS if name.startswith(("sound", "dialogue"))}


def array_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.bin"


def map_array(folder: Path, name: str) -> np.ndarray:
    """The array as a read-only memory map. One that the store lacks is empty."""
    dtype, row = ARRAYS[name]
    path = array_path(folder, name)
    flat = np.memmap(path, dtype, mode="r") if path.exists() and path.stat().st_size else np.empty(0, dtype)
    return np.asarray(flat).reshape(-1, *row)


@dataclass(frozen=True, eq=False)
class Strings:
    """A list of strings held as their joined UTF-8 bytes and the offset where each ends."""

    utf8: np.ndarray
    ends: np.ndarray

    @classmethod
    def open(cls, folder: Path, name: str) -> Strings:
        return cls(map_array(folder, f"{name}_utf8"), map_array(folder, f"{name}_ends"))

    def take(self, rows: Any) -> list[str]:
        rows = np.asarray(rows, dtype=np.int64).ravel()
        starts, data = np.where(rows > 0, self.ends[rows - 1], 0), self.utf8.data
        spans = zip(starts.tolist(), self.ends[rows].tolist(), strict=True)
        return [str(data[start:end], "utf-8", "surrogateescape") for start, end in spans]

    def __getitem__(self, row: int) -> str:
        start = self.ends[row - 1] if row else 0
        return str(self.utf8.data[start : self.ends[row]], "utf-8", "surrogateescape")

    def __len__(self) -> int:
        return len(self.ends)


def read_header(folder: Path) -> dict[str, Any]:
    """The header of the store in `folder`, of whatever version."""
    if not (folder / HEADER).is_file():
        problem = f"is not a store: it has no {HEADER}" if folder.exists() else "does not exist"
        raise DataError(f"{folder} {problem}; make a store with `onthefly-sim prepare SOURCE STORE`")
    try:
        header = json.loads((folder / HEADER).read_bytes())
    except ValueError:
        raise damaged(folder, f"{HEADER} is not valid JSON") from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise DataError(f"{folder} is not a store: its {HEADER} belongs to another program")
    return header


def damaged(folder: Path, problem: str) -> DataError:
    remedy = "copy it again, or delete it and run `onthefly-sim prepare` again"
    return DataError(f"the store {folder} is truncated or damaged: {problem}; {remedy}")
