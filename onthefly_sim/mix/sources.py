"""Where the mixer finds source audio: in an excerpt that travels with the batch, or on the device."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from onthefly_sim.base.tape import (
    FADE_IN,
    LARGE_TAPE_BYTES,
    LENGTH,
    SOURCE,
    START,
    TAPE,
    Clips,
    PackedTape,
    Tape,
)
from onthefly_sim.mix.memory import bucket, empty
from onthefly_sim.mix.placement import ROW, stretches


class Excerpt:
    """Collects the stretches of tape that a batch plays into one flat int16 source."""

    def __init__(self) -> None:
        self._reads: list[tuple[Tape, np.ndarray]] = []
        self._size = ROW

    def include(
        self, tapes: Sequence[Tape], tape_of: np.ndarray, starts: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """int64: where each of these stretches begins in the source."""
        spans = np.empty((len(starts), 3), np.int64)
        spans[:, 0], spans[:, 1], spans[:, 2] = starts, np.cumsum(lengths) - lengths + self._size, lengths
        self._size += int(lengths.sum())
        self._reads += [(tapes[number], spans[tape_of == number]) for number in set(tape_of.tolist())]
        return spans[:, 1]

    def read(self) -> torch.Tensor:
        source = empty((bucket(self._size + ROW),), torch.int16)
        samples = source.numpy()
        samples[:ROW] = samples[self._size :] = 0
        for tape, spans in self._reads:
            tape.read_into(samples, spans)
        return source


class InPlace:
    """One mapped tape as the source itself, for the CPU."""

    def __init__(self, tape: PackedTape) -> None:
        self._tape = tape

    def include(
        self, tapes: Sequence[Tape], tape_of: np.ndarray, starts: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        return starts

    def read(self) -> torch.Tensor:
        # Kept with the tape, so that it lives exactly as long as the mapping.
        if "tensor" not in vars(self._tape):
            with warnings.catch_warnings():
                # torch has no read-only tensors, and the mixer only reads its sources.
                warnings.simplefilter("ignore")
                vars(self._tape)["tensor"] = torch.from_numpy(self._tape.samples)
        return vars(self._tape)["tensor"]


class Resident:
    """Tapes that lie on the device at these offsets, so that nothing travels."""

    def __init__(self, offsets: Mapping[Tape, int]) -> None:
        self._offsets = offsets

    def include(
        self, tapes: Sequence[Tape], tape_of: np.ndarray, starts: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        return starts + np.array([self._offsets[tape] for tape in tapes], np.int64)[tape_of]

    def read(self) -> None:
        return None


Source = Excerpt | InPlace | Resident


def source_for(all_clips: Sequence[Clips], portable: bool, resident: Mapping[Tape, int]) -> Source:
    """The cheapest source that holds all these clips."""
    if portable:
        is_resident = resident and all(tape in resident for clips in all_clips for tape in clips.tapes)
        return Resident(resident) if is_resident else Excerpt()
    played = {clips.tapes[number] for clips in all_clips for number in set(clips.table[:, TAPE].tolist())}
    tape = played.pop() if len(played) == 1 else None
    if isinstance(tape, PackedTape) and tape.samples.nbytes < LARGE_TAPE_BYTES:
        return InPlace(tape)
    return Excerpt()


def clip_stretches(clips: Clips, source: Source, before: np.ndarray | int, spans: np.ndarray) -> np.ndarray:
    """The clips as stretches whose DST is their time in the session.

    For each, `source` gets `spans` samples of tape that begin `before` its start.
    """
    table = clips.table
    starts = source.include(clips.tapes, table[:, TAPE], table[:, SOURCE] - before, spans) + before
    return stretches(starts, table[:, START], table[:, LENGTH], table[:, FADE_IN:])
