"""The folder of a bank: arrays end to end in one raw file, and a small index beside it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

SAMPLES = "samples.raw"
_INDEX = "index.npz"
_BOUNDS = "bounds.npy"


@dataclass(frozen=True, eq=False)
class Shelf:
    """Item `i` is `samples[bounds[i] : bounds[i + 1]]`."""

    samples: np.ndarray
    bounds: np.ndarray
    index: dict[str, np.ndarray]

    @classmethod
    def open(cls, folder: Path, dtype: str) -> Shelf:
        with np.load(folder / _INDEX) as index:
            samples = np.asarray(np.memmap(folder / SAMPLES, dtype=dtype, mode="r"))
            return cls(samples, np.load(folder / _BOUNDS), dict(index))

    def item(self, number: int) -> np.ndarray:
        return self.samples[self.bounds[number] : self.bounds[number + 1]]


def write_items(folder: Path, items: Iterable[np.ndarray], dtype: str) -> None:
    """Write `items` as they arrive, so that memory stays flat."""
    sizes = [0]
    with (folder / SAMPLES).open("wb") as file:
        for item in items:
            file.write(np.ascontiguousarray(item, dtype).data)
            sizes.append(item.size)
    np.save(folder / _BOUNDS, np.cumsum(sizes))


def write_index(folder: Path, **arrays: Any) -> None:
    np.savez(folder / _INDEX, **arrays)
