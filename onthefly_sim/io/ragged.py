"""The folder of a bank: arrays end to end in one raw file, and an index of named arrays beside it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

SAMPLES = "samples.raw"
_MAP_ABOVE_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class RaggedArray:
    """Item `i` is `samples[bounds[i] : bounds[i + 1]]`."""

    samples: np.ndarray
    bounds: np.ndarray
    index: dict[str, np.ndarray]

    @classmethod
    def open(cls, folder: Path, dtype: str) -> RaggedArray:
        # A map is shared by all workers, but costs each a file descriptor.
        index = {
            file.stem: np.asarray(np.load(file, "r" if file.stat().st_size > _MAP_ABOVE_BYTES else None))
            for file in folder.glob("*.npy")
        }
        return cls(np.asarray(np.memmap(folder / SAMPLES, dtype=dtype, mode="r")), index.pop("bounds"), index)

    def item(self, number: int) -> np.ndarray:
        return self.samples[self.bounds[number] : self.bounds[number + 1]]


def write_items(folder: Path, items: Iterable[np.ndarray], dtype: str) -> None:
    """Write `items` as they arrive, so that memory stays flat."""
    sizes = [0]
    with (folder / SAMPLES).open("wb") as file:
        for item in items:
            file.write(np.ascontiguousarray(item, dtype).data)
            sizes.append(item.size)
    write_index(folder, bounds=np.cumsum(sizes))


def write_index(folder: Path, **arrays: Any) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
