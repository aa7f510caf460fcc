"""Where the mixer finds source audio: in a copy sent with the batch, in its file, or on the device."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from onthefly_sim.io.audio_buffer import (
    BUFFER,
    FADE_IN,
    LARGE_BUFFER_BYTES,
    LENGTH,
    SOURCE,
    START,
    AudioBuffer,
    Clips,
    MappedBuffer,
)
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.memory import bucket, empty
from onthefly_sim.render.spans import ROW, spans


class Copied:
    """Collects the audio that a batch plays into one flat int16 source."""

    def __init__(self) -> None:
        self._reads: list[tuple[AudioBuffer, np.ndarray]] = []
        self._size = ROW

    def include(
        self, buffers: Sequence[AudioBuffer], buffer_of: np.ndarray, starts: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """int64: where each of these parts of a buffer begins in the source."""
        reads = np.empty((len(starts), 3), np.int64)
        reads[:, 0], reads[:, 1], reads[:, 2] = starts, np.cumsum(lengths) - lengths + self._size, lengths
        self._size += int(lengths.sum())
        self._reads += [(buffers[number], reads[buffer_of == number]) for number in set(buffer_of.tolist())]
        return reads[:, 1]

    def read(self) -> torch.Tensor:
        source = empty((bucket(self._size + ROW),), torch.int16)
        samples = source.numpy()
        samples[:ROW] = samples[self._size :] = 0
        for buffer, reads in self._reads:
            buffer.read_into(samples, reads)
        return source


class InPlace:
    """One mapped buffer as the source itself, for the CPU."""

    def __init__(self, buffer: MappedBuffer) -> None:
        self._buffer = buffer

    def include(
        self, buffers: Sequence[AudioBuffer], buffer_of: np.ndarray, starts: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        return starts

    def read(self) -> torch.Tensor:
        # Kept with the buffer, so that it lives exactly as long as the mapping.
        if "tensor" not in vars(self._buffer):
            with warnings.catch_warnings():
                # torch has no read-only tensors, and the mixer only reads its sources.
                warnings.simplefilter("ignore")
                vars(self._buffer)["tensor"] = torch.from_numpy(self._buffer.samples)
        return vars(self._buffer)["tensor"]


class Resident:
    """Buffers that lie on the device at these offsets, so that nothing travels."""

    def __init__(self, offsets: Mapping[AudioBuffer, int]) -> None:
        self._offsets = offsets

    def include(
        self, buffers: Sequence[AudioBuffer], buffer_of: np.ndarray, starts: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        return starts + np.array([self._offsets[buffer] for buffer in buffers], np.int64)[buffer_of]

    def read(self) -> None:
        return None


Source = Copied | InPlace | Resident


def source_for(all_clips: Sequence[Clips], backend: Backend, resident: Mapping[AudioBuffer, int]) -> Source:
    """The cheapest source that holds all these clips."""
    if not backend.is_local:
        is_resident = resident and all(buffer in resident for clips in all_clips for buffer in clips.buffers)
        return Resident(resident) if is_resident else Copied()
    played = {clips.buffers[number] for clips in all_clips for number in set(clips.table[:, BUFFER].tolist())}
    buffer = played.pop() if len(played) == 1 else None
    if isinstance(buffer, MappedBuffer) and buffer.samples.nbytes < LARGE_BUFFER_BYTES:
        return InPlace(buffer)
    return Copied()


def clip_spans(clips: Clips, source: Source, before: np.ndarray | int, read: np.ndarray) -> np.ndarray:
    """The clips as spans whose DST is their time in the session.

    For each, `source` gets `read` samples of its buffer that begin `before` its start.
    """
    table = clips.table
    starts = source.include(clips.buffers, table[:, BUFFER], table[:, SOURCE] - before, read) + before
    return spans(starts, table[:, START], table[:, LENGTH], table[:, FADE_IN:])
