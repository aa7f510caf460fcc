"""One source of noise on a cached buffer, and the stretches of it that fill a session."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.acoustics.noise_settings import MAX_CROSSFADE
from onthefly_sim.io.audio_buffer import FULL_SCALE, PADDING, MappedBuffer
from onthefly_sim.io.ragged import SAMPLES, RaggedArray, write_items

MIN_PIECE_SECONDS = 2 * MAX_CROSSFADE
"""A shorter recording is looped to this length, which leaves room for a crossfade at each end."""
SPREAD_SECONDS = 0.5
"""Each piece runs on by this much, so that further microphones can read ahead of the first."""
_LOOP_FADE_SECONDS = 0.01


@dataclass(frozen=True, eq=False)
class Piece:
    """A recording as it lies on buffer: int16 `samples`, of which the first `natural` are not looped."""

    samples: np.ndarray
    natural: int
    rms: float

    @classmethod
    def from_audio(cls, audio: np.ndarray, sample_rate: int) -> Piece:
        """`audio` is float32 [samples], not silent. It is brought to full scale, to keep its resolution."""
        length = max(len(audio), math.ceil(MIN_PIECE_SECONDS * sample_rate) + 1)
        fade = min(round(_LOOP_FADE_SECONDS * sample_rate), len(audio) // 2)
        looped = _loop(audio, length + _spread(sample_rate), fade)
        looped *= (FULL_SCALE - 1) / np.abs(looped).max()
        rms = math.sqrt(np.square(looped[:length]).mean(dtype=np.float64)) / FULL_SCALE
        return cls(np.rint(looped).astype(np.int16), len(audio), rms)


def _loop(audio: np.ndarray, length: int, fade: int) -> np.ndarray:
    period = len(audio) - fade
    rise = np.sin(np.pi / 2 * (np.arange(fade, dtype=np.float32) + 0.5) / max(fade, 1))
    # Without random signs a short loop would buzz at its period.
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (-(-length // period), 1))
    signs[0] = 1
    repeats = signs[1:] * audio[: min(period, length - period)]
    repeats[:, :fade] = repeats[:, :fade] * rise + signs[:-1] * audio[period:] * rise[::-1]
    return np.concatenate([audio[:period], repeats.ravel()[: length - period]])


def _spread(sample_rate: int) -> int:
    return int(SPREAD_SECONDS * sample_rate)


def write_pieces(folder: Path, pieces: Iterable[Piece], sample_rate: int) -> dict[str, Any]:
    """Write the buffer, and return its index, which still lacks the `fingerprint`."""
    guard = np.zeros(PADDING, np.int16)
    index: dict[str, Any] = {"sample_rate": sample_rate, "natural": [], "rms": []}

    def items() -> Iterator[np.ndarray]:
        yield guard
        for piece in pieces:
            index["natural"].append(piece.natural)
            index["rms"].append(piece.rms)
            yield from (piece.samples, guard)

    write_items(folder, items(), "<i2")
    return index


@dataclass(frozen=True)
class NoiseSet:
    """Pieces of noise in a cached folder. With `loops`, a session stays on the piece that it starts on."""

    folder: Path
    loops: bool = False

    @cached_property
    def _arrays(self) -> RaggedArray:
        return RaggedArray.open(self.folder, "<i2")

    @cached_property
    def buffer(self) -> MappedBuffer:
        return MappedBuffer(self.folder / SAMPLES, int(self._arrays.index["sample_rate"]))

    @property
    def fingerprint(self) -> str:
        return str(self._arrays.index["fingerprint"])

    @cached_property
    def _starts(self) -> np.ndarray:
        return self._arrays.bounds[1:-1:2]

    @cached_property
    def _lengths(self) -> np.ndarray:
        return self._arrays.bounds[2::2] - self._starts - _spread(self.buffer.sample_rate)

    @cached_property
    def _running_length(self) -> np.ndarray:
        return np.cumsum(self._lengths)

    @cached_property
    def _shortest(self) -> int:
        return int(self._lengths.min())

    def chain(self, draws: list[float], length: int, fade: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Stretches that fill `length` samples when neighbours overlap by `fade`, from three uniform `draws`.

        Returns their first samples on the buffer, their lengths, and gains that give each an RMS of 1.
        No piece comes back before all the others have played.
        """
        count = len(self._starts)
        first = int(self._running_length.searchsorted(draws[0] * self._running_length[-1], side="right"))
        stride = 0 if self.loops else 1 + int(draws[1] * (count - 1))
        while stride and math.gcd(stride, count) > 1:
            stride += 1
        pieces = (first + stride * np.arange(length // (self._shortest - fade) + 2)) % count
        sources, lengths = self._starts[pieces], self._lengths[pieces]
        available = int(lengths[0])
        # A recording that can fill the session alone does so, without a join.
        skipped = int(draws[2] * (available - (length if available >= length else fade) + 1))
        sources[0] += skipped
        lengths[0] -= skipped
        ends = (lengths - fade).cumsum() + fade
        used = int(ends.searchsorted(length)) + 1
        lengths[used - 1] -= ends[used - 1] - length
        return sources[:used], lengths[:used], 1 / self._arrays.index["rms"][pieces[:used]]

    def excerpts(self, draws: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `chain`, for separate stretches of at most `lengths`, from uniform `draws` [2, stretches]."""
        pieces = (draws[0] * len(self._starts)).astype(np.int64)
        natural = self._arrays.index["natural"][pieces]
        lengths = np.minimum(lengths, natural)
        sources = self._starts[pieces] + (draws[1] * (natural - lengths + 1)).astype(np.int64)
        return sources, lengths, 1 / self._arrays.index["rms"][pieces]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.loops)
