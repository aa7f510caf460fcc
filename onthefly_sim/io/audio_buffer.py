"""Source audio as buffers, and clips that place stretches of buffer in a session."""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from onthefly_sim.base.errors import DataError

PADDING = 256
"""Zero samples before, between and after the recordings on a buffer, for a resampler to read into."""

FULL_SCALE = 32768.0
LARGE_BUFFER_BYTES = 2**33

# Columns of `Clips.table`.
BUFFER, SOURCE, START, LENGTH, FADE_IN, FADE_OUT = range(6)


class AudioBuffer(Protocol):
    """Many mono int16 recordings end to end, addressed by sample. Pickles to a few bytes."""

    @property
    def sample_rate(self) -> int: ...

    def read_into(self, out: np.ndarray, spans: np.ndarray) -> None:
        """For each row (source, destination, length) of int64 `spans`, copy that stretch into int16 `out`.

        A stretch lies within one recording and the padding around it.
        """


@dataclass(frozen=True)
class MappedBuffer:
    """A buffer held in one raw little-endian int16 file, memory-mapped."""

    path: Path
    sample_rate: int

    @cached_property
    def _file(self) -> int:
        descriptor = os.open(self.path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    @property
    def identity(self) -> tuple[int, int]:
        """Differs for a store that was prepared anew in the same place."""
        status = os.fstat(self._file)
        return status.st_ino, status.st_mtime_ns

    @cached_property
    def samples(self) -> np.ndarray:
        return np.frombuffer(mmap.mmap(self._file, 0, access=mmap.ACCESS_READ), "<i2")

    def read_into(self, out: np.ndarray, spans: np.ndarray) -> None:
        samples, rows = self.samples, spans.tolist()
        if samples.nbytes < LARGE_BUFFER_BYTES or not hasattr(os, "posix_fadvise"):
            for source, destination, length in rows:
                out[destination : destination + length] = samples[source : source + length]
            return
        # Most pages of a large buffer are new to this process. Mapping them costs more than a read, and
        # grows each worker's page tables.
        # Announced together, the stretches that are not cached come from disk side by side.
        for source, _, length in rows:
            os.posix_fadvise(self._file, 2 * source, 2 * length, os.POSIX_FADV_WILLNEED)
        for source, destination, length in rows:
            if os.preadv(self._file, [out[destination : destination + length].data], 2 * source) < 2 * length:
                raise DataError(f"{self.path} was cut short while in use; restore it or prepare it again")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.sample_rate)


@dataclass(frozen=True, eq=False)
class Clips:
    """Stretches of buffer placed in a session.

    Attributes:
        buffers: The buffers that the BUFFER column counts in.
        table: int64 [clips, 6]. SOURCE is the first sample on the buffer. START, LENGTH, FADE_IN and
            FADE_OUT are samples of the session. Fades are quarter sines that lie inside the clip,
            so two that coincide cross with constant power.
        gain: float64 [clips], applied to samples scaled to [-1, 1).
    """

    buffers: Sequence[AudioBuffer]
    table: np.ndarray
    gain: np.ndarray
