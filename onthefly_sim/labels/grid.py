"""The one place where time becomes frames."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from onthefly_sim.timeline import Timeline

FrameCount = Literal["up", "nearest", "whole"]
Rule = Literal["share", "centre", "any"]
Rounding = Literal["down", "nearest"]

# Seconds times a rate can miss a whole number by this much.
_SLACK = 1e-6


@dataclass(frozen=True)
class Grid:
    """Frame i sees `frame_length` seconds from `i * frame_shift - padding` on. See `Targets`.

    Attributes:
        stretches_last: The last frame also takes whatever audio lies after it.
        chunk: The model pads its input with silence to a multiple of these seconds.
        width: The size of the speaker axis in `activity`.
    """

    frame_shift: float
    frame_length: float
    padding: float = 0.0
    frame_count: FrameCount = "up"
    rule: Rule = "share"
    resolution: float | None = None
    rounding: Rounding = "nearest"
    soft: bool = False
    threshold: float = 0.5
    stretches_last: bool = False
    chunk: float | None = None
    width: int = 1

    def padded(self, length: int, sample_rate: int) -> int:
        """The samples that the model sees of a session of `length`."""
        chunk = round(self.chunk * sample_rate) if self.chunk else 1
        return -(-length // chunk) * chunk

    def count(self, length: int, sample_rate: int) -> int:
        """The frames of a session of `length` samples."""
        length, hop = self.padded(length, sample_rate), self.frame_shift * sample_rate
        if self.frame_count == "up":
            return math.ceil((length - 0.5) / hop)
        if self.frame_count == "nearest":
            return math.floor((length + _SLACK) / hop + 0.5)
        spare = length + (2 * self.padding - self.frame_length) * sample_rate
        return max(math.floor((spare + _SLACK) / hop) + 1, 0)

    def centres(self, count: int) -> np.ndarray:
        """float64 [count]: the second in the middle of each frame."""
        return np.arange(count) * self.frame_shift + (self.frame_length / 2 - self.padding)

    def activity(self, timeline: Timeline, session: Any) -> np.ndarray:
        """float32 [frames, speakers]: any timeline in the samples of `session`, labelled like its targets."""
        width = max(self.width, int(timeline.speaker.max(initial=0)) + 1)
        return self.frames([timeline], [session.length], session.sample_rate, width)[0][0]

    def frames(
        self, timelines: Sequence[Timeline], lengths: Sequence[int], sample_rate: int, width: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """float32 targets [batch, frames, width] and VAD [batch, frames], and int64 frame counts."""
        windows = [_windows(self, length, sample_rate) for length in lengths]
        counts = np.array([len(lows) for lows, _ in windows], np.int64)
        speakers = np.zeros((len(timelines), counts.max(), width), np.float32)
        vad = np.zeros((len(timelines), counts.max(), 1), np.float32)
        for row, (timeline, length, (lows, highs)) in enumerate(
            zip(timelines, lengths, windows, strict=True)
        ):
            if self.resolution or self.rule != "share":
                timeline = self._in_window_units(timeline, length, sample_rate)
            timeline.add_coverage(lows, highs, speakers[row])
            timeline.union().add_coverage(lows, highs, vad[row])
        for shares in (speakers, vad):
            shares[:] = np.minimum(shares, 1) if self.soft else shares >= self.threshold
        return speakers, vad[..., 0], counts

    def _in_window_units(self, timeline: Timeline, length: int, sample_rate: int) -> Timeline:
        """The timeline in steps of `resolution`, or in frames for a rule that has no shares.

        It goes through float seconds as the toolkits do when they read RTTM, so that a time that
        lies exactly on a boundary falls to the same side here as there.
        """
        timeline = Timeline(timeline.rows.copy())
        starts, ends = timeline.start / sample_rate, timeline.end / sample_rate
        if self.resolution:
            is_last = timeline.end == length
            timeline.start[:], timeline.end[:] = self._snap(starts), self._snap(ends)
            if self.rounding == "nearest":
                timeline.end[is_last] = self._steps(length, sample_rate)
            starts, ends = timeline.start * self.resolution, timeline.end * self.resolution
        elif self.rule == "centre":
            ends = starts + timeline.length / sample_rate
        if self.rule != "share":
            centres = self.centres(self.count(length, sample_rate))
            margin = self.frame_shift / 2 - _SLACK / sample_rate if self.rule == "any" else 0.0
            timeline.start[:] = np.searchsorted(centres + margin, starts, "left")
            timeline.end[:] = np.searchsorted(centres - margin, ends, "right")
        return timeline

    def _snap(self, seconds: np.ndarray) -> np.ndarray:
        assert self.resolution
        if self.rounding == "down":
            return np.floor(seconds * (1 / self.resolution))
        return np.rint(seconds / self.resolution)

    def _steps(self, length: int, sample_rate: int) -> int:
        """A session's length in steps of `resolution`, or in samples without one."""
        if not self.resolution:
            return length
        if self.frame_count == "nearest":
            return math.floor((length + _SLACK) / (self.resolution * sample_rate) + 0.5)
        return round(length / sample_rate * (1 / self.resolution))


@lru_cache(maxsize=8)
def _windows(grid: Grid, length: int, sample_rate: int) -> tuple[np.ndarray, np.ndarray]:
    """int64 [frames] twice: where each frame starts and ends, in the units of `_in_window_units`."""
    frames = np.arange(grid.count(length, sample_rate))
    if grid.rule != "share":
        return frames, frames + 1
    per_second = 1 / grid.resolution if grid.resolution else sample_rate
    hop, before = grid.frame_shift * per_second, grid.padding * per_second
    end = grid._steps(grid.padded(length, sample_rate), sample_rate)
    edges = (frames + np.array([[0], [grid.frame_length / grid.frame_shift]])) * hop - before
    lows, highs = np.minimum(np.maximum(np.rint(edges).astype(np.int64), 0), end)
    if grid.stretches_last:
        highs[-1:] = end
    return lows, np.maximum(highs, lows + 1)
