"""One source of noise in a cached buffer, and the spans of it that fill a session."""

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

MIN_CLIP_SECONDS = 2 * MAX_CROSSFADE
"""A shorter recording is looped to this length, which leaves room for a crossfade at each end."""
SPREAD_SECONDS = 0.5
"""Each clip runs on by this much, so that further microphones can read ahead of the first."""
_LOOP_FADE_SECONDS = 0.01


@dataclass(frozen=True, eq=False)
class NoiseClip:
    """A recording as it lies in the buffer: int16 `samples`, of which the first `natural` are not looped."""

    samples: np.ndarray
    natural: int
    rms: float

    @classmethod
    def from_audio(cls, audio: np.ndarray, sample_rate: int) -> NoiseClip:
        """`audio` is float32 [samples], not silent. It is brought to full scale, to keep its resolution."""
        length = max(len(audio), math.ceil(MIN_CLIP_SECONDS * sample_rate) + 1)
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


def write_clips(folder: Path, clips: Iterable[NoiseClip], sample_rate: int) -> dict[str, Any]:
    """Write the buffer, and return its index, which still lacks the `fingerprint`."""
    padding = np.zeros(PADDING, np.int16)
    index: dict[str, Any] = {"sample_rate": sample_rate, "natural": [], "rms": []}

    def items() -> Iterator[np.ndarray]:
        yield padding
        for clip in clips:
            index["natural"].append(clip.natural)
            index["rms"].append(clip.rms)
            yield from (clip.samples, padding)

    write_items(folder, items(), "<i2")
    return index


@dataclass(frozen=True)
class NoiseSet:
    """Clips of noise in a cached folder. With `loops`, a session stays on the clip that it starts on."""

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

    def without(self, speakers: np.ndarray) -> np.ndarray | None:
        """The clips in which none of these speakers of the corpus talks. None for a set without talk."""
        talkers = self._arrays.index.get("speaker")
        return None if talkers is None else np.flatnonzero((talkers != speakers[:, None]).all(axis=0))

    def chain(
        self, draws: list[float], length: int, fade: int, among: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Spans that fill `length` samples when neighbours overlap by `fade`, from three uniform `draws`.

        Returns their first samples in the buffer, their lengths, and gains that give each an RMS of 1.
        No clip comes back before all the others have played. `among` names the clips that may play.
        """
        running = self._running_length if among is None else self._lengths[among].cumsum()
        count, first = len(running), int(running.searchsorted(draws[0] * running[-1], side="right"))
        stride = 0 if self.loops else 1 + int(draws[1] * (count - 1))
        while stride and math.gcd(stride, count) > 1:
            stride += 1
        clips = (first + stride * np.arange(length // (self._shortest - fade) + 2)) % count
        clips = clips if among is None else among[clips]
        sources, lengths = self._starts[clips], self._lengths[clips]
        available = int(lengths[0])
        # A recording that can fill the session alone does so, without a join.
        skipped = int(draws[2] * (available - (length if available >= length else fade) + 1))
        sources[0] += skipped
        lengths[0] -= skipped
        ends = (lengths - fade).cumsum() + fade
        used = int(ends.searchsorted(length)) + 1
        lengths[used - 1] -= ends[used - 1] - length
        return sources[:used], lengths[:used], 1 / self._arrays.index["rms"][clips[:used]]

    def excerpts(
        self, draws: np.ndarray, lengths: np.ndarray, among: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `chain`, for separate spans of at most `lengths`, from uniform `draws` [2, spans]."""
        clips = (draws[0] * len(self._starts if among is None else among)).astype(np.int64)
        clips = clips if among is None else among[clips]
        natural = self._arrays.index["natural"][clips]
        lengths = np.minimum(lengths, natural)
        sources = self._starts[clips] + (draws[1] * (natural - lengths + 1)).astype(np.int64)
        return sources, lengths, 1 / self._arrays.index["rms"][clips]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.loops)
