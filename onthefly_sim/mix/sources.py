"""Where the mixer finds source audio: in an excerpt that travels with the batch, or on the device."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.tape import LARGE_TAPE_BYTES, TAPE, Clips, PackedTape, Tape
from onthefly_sim.mix.memory import empty
from onthefly_sim.mix.placement import ROW


class Excerpt:
    """Collects the stretches of tape that a batch plays into one flat int16 source.

    With `resident`, the place of each tape on the device, nothing is copied.
    """

    def __init__(self, resident: Mapping[Tape, int] | None) -> None:
        self._resident = resident
        self._reads: list[tuple[Tape, np.ndarray]] = []
        self._size = ROW

    def include(
        self, tapes: Sequence[Tape], tape_of: np.ndarray, starts: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """int64: where each of these stretches begins in the source."""
        if self._resident is not None:
            return starts + np.array([self._resident[tape] for tape in tapes], np.int64)[tape_of]
        spans = np.empty((len(starts), 3), np.int64)
        spans[:, 0], spans[:, 1], spans[:, 2] = starts, np.cumsum(lengths) - lengths + self._size, lengths
        self._size += int(lengths.sum())
        self._reads += [(tapes[number], spans[tape_of == number]) for number in set(tape_of.tolist())]
        return spans[:, 1]

    def read(self) -> torch.Tensor | None:
        if self._resident is not None:
            return None
        source = empty((self._size + ROW,), torch.int16)
        samples = source.numpy()
        samples[:ROW] = samples[-ROW:] = 0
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


Source = Excerpt | InPlace


def cpu_source(all_clips: Sequence[Clips]) -> Source:
    """The tape itself if these clips play only one that is small enough to map; else an excerpt."""
    played = {clips.tapes[number] for clips in all_clips for number in set(clips.table[:, TAPE].tolist())}
    tape = played.pop() if len(played) == 1 else None
    if isinstance(tape, PackedTape) and tape.samples.nbytes < LARGE_TAPE_BYTES:
        return InPlace(tape)
    return Excerpt(None)


def resident_offsets(tapes: Sequence[Tape]) -> dict[Tape, int]:
    """The place of each tape when they lie end to end on a device."""
    offsets: dict[Tape, int] = {}
    size = 0
    for tape in dict.fromkeys(tapes):
        if not isinstance(tape, PackedTape):
            raise ConfigError("resident: an index-only store has no audio to load; prepare a packed one")
        offsets[tape] = size
        size += len(tape.samples)
    return offsets


_LOADED: dict[tuple[tuple[PackedTape, ...], torch.device], torch.Tensor] = {}


def resident_samples(tapes: tuple[PackedTape, ...], device: torch.device) -> torch.Tensor:
    """int16 on `device`: the tapes end to end, loaded once per process."""
    if (tapes, device) not in _LOADED:
        samples = torch.empty(sum(len(tape.samples) for tape in tapes), dtype=torch.int16, device=device)
        for tape, target in zip(tapes, samples.split([len(tape.samples) for tape in tapes]), strict=True):
            for first in range(0, len(target), 2**26):
                target[first : first + 2**26] = torch.from_numpy(tape.samples[first : first + 2**26].copy())
        _LOADED[tapes, device] = samples
    return _LOADED[tapes, device]
