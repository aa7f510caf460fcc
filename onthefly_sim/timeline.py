"""Who speaks when, and all arithmetic on intervals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel


class Segment(NamedTuple):
    """A stretch in which one speaker, given by name, is active. Seconds."""

    speaker: str
    start: float
    end: float


@dataclass(frozen=True, eq=False)
class Timeline:
    """Segments in order of start. Methods return a new timeline and leave this one as it is.

    Attributes:
        rows: int64 [segments, 3] of speaker number, start and end. A session counts in samples.

    Example:
        >>> timeline = Timeline.of(speaker=[0, 1], start=[0, 30], end=[50, 80])
        >>> timeline.active(2).tolist(), timeline.gaps(0, 100).tolist()
        ([[0, 30, 50]], [[0, 80, 100]])
    """

    rows: np.ndarray

    @classmethod
    def of(cls, speaker: Any, start: Any, end: Any) -> Timeline:
        """From columns in any order. Of segments that start together, the longest comes first."""
        rows = np.empty((len(start), 3), np.int64)
        rows[:, 0], rows[:, 1], rows[:, 2] = speaker, start, end
        return cls(rows[np.lexsort((-rows[:, 2], rows[:, 1]))])

    @property
    def speaker(self) -> np.ndarray:
        return self.rows[:, 0]

    @property
    def start(self) -> np.ndarray:
        return self.rows[:, 1]

    @property
    def end(self) -> np.ndarray:
        return self.rows[:, 2]

    @property
    def length(self) -> np.ndarray:
        """Of each segment."""
        return self.end - self.start

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self.tolist())

    def __getitem__(self, key: Any) -> Any:
        """Indexes `rows`. A slice, mask or list of segments gives a timeline."""
        return self.rows[key] if isinstance(key, tuple | int | np.integer) else Timeline(self.rows[key])

    def tolist(self) -> list[list[int]]:
        return self.rows.tolist()

    def intersects(self, start: int, end: int) -> np.ndarray:
        """bool [segments]: which have a part between `start` and `end`."""
        return (self.end > start) & (self.start < end)

    def crop(self, start: int, end: int) -> Timeline:
        """The parts between `start` and `end`, with times counted from `start`."""
        rows = self.rows[self.intersects(start, end)]
        rows[:, 1:] = np.minimum(np.maximum(rows[:, 1:] - start, 0), end - start)
        return Timeline(rows)

    def rescaled(self, old_rate: int, new_rate: int) -> Timeline:
        """With times counted at `new_rate` a second, rounded down."""
        return Timeline(self.rows * (old_rate, new_rate, new_rate) // old_rate)

    def in_arrival_order(self) -> tuple[Timeline, list[int]]:
        """With the speakers numbered as they first speak, and the old number of each."""
        arrivals = list(dict.fromkeys(self.speaker.tolist()))
        numbers = np.zeros(max(arrivals, default=0) + 1, np.int64)
        numbers[arrivals] = range(len(arrivals))
        rows = self.rows.copy()
        rows[:, 0] = numbers[self.speaker]
        return Timeline(rows), arrivals

    def bridged(self, pause: int = 1) -> Timeline:
        """With each speaker's segments merged where less than `pause` lies between them."""
        return Timeline.of(*_bridge(self.rows, pause).T)

    def padded(self, before: int, after: int) -> Timeline:
        """With every segment reaching further, and those of one speaker that then meet merged."""
        return Timeline(self.rows + np.array([0, -before, after])).bridged()

    def union(self) -> Timeline:
        """Where anybody is active, as speaker 0."""
        return Timeline(_bridge(self.rows * np.array([0, 1, 1]), 1))

    def active(self, least: int) -> Timeline:
        """Where at least this many segments run at once, as speaker 0."""
        times, place = np.unique(self.rows[:, 1:].ravel(), return_inverse=True)
        count = np.bincount(place, np.resize([1, -1], len(place))).cumsum()
        changes = times[np.flatnonzero(np.diff(count >= least, prepend=False))]
        return Timeline.of(0, changes[::2], changes[1::2])

    def gaps(self, start: int, end: int) -> Timeline:
        """Where nobody is active between `start` and `end`, as speaker 0."""
        edges = np.r_[start, np.clip(self.union().rows[:, 1:].ravel(), start, end), end]
        gaps = Timeline.of(0, edges[::2], edges[1::2])
        return gaps[gaps.length > 0]

    def own_pauses(self) -> np.ndarray:
        """int64: the time from each segment to its speaker's next, speaker by speaker."""
        own = self[np.argsort(self.speaker, kind="stable")]
        return (own.start[1:] - own.end[:-1])[own.speaker[1:] == own.speaker[:-1]]

    def most_at_once(self) -> int:
        """The largest number of segments that run together."""
        ended = np.sort(self.end).searchsorted(self.start, "right")
        return int((np.arange(1, len(self) + 1) - ended).max(initial=0))

    def ratios(self, length: int) -> tuple[float, float]:
        """Silence over `length`, and overlap over the time with speech."""
        speech, overlap = _speech_and_overlap(self.rows)
        return 1 - speech / length, overlap / max(speech, 1)

    def add_coverage(self, lows: np.ndarray, highs: np.ndarray, out: np.ndarray) -> None:
        """Add to float32 `out` [windows, speakers] the share of each window that each speaker is active in.

        Window i is [lows[i], highs[i]). Both rise, and windows may overlap or leave gaps.
        """
        _add_coverage(self.rows, lows, highs, out)


@kernel
def _bridge(rows: np.ndarray, pause: int) -> np.ndarray:
    merged, count = np.empty((len(rows), 3), np.int64), 0
    speakers = 0
    for row in range(len(rows)):
        speakers = max(speakers, rows[row, 0] + 1)
    latest = np.full(speakers, -1)
    for row in range(len(rows)):
        speaker, start, end = rows[row, 0], rows[row, 1], rows[row, 2]
        last = latest[speaker]
        if last >= 0 and start - merged[last, 2] < pause:
            merged[last, 2] = max(merged[last, 2], end)
        else:
            merged[count, 0], merged[count, 1], merged[count, 2] = speaker, start, end
            latest[speaker], count = count, count + 1
    return merged[:count]


@kernel
def _speech_and_overlap(rows: np.ndarray) -> tuple[int, int]:
    speech = overlap = latest = second = 0
    for row in range(len(rows)):
        start, end = rows[row, 1], rows[row, 2]
        speech += max(0, end - max(start, latest))
        overlap += max(0, min(end, latest) - max(start, second))
        latest, second = max(end, latest), max(second, min(end, latest))
    return speech, overlap


@kernel
def _add_coverage(rows: np.ndarray, lows: np.ndarray, highs: np.ndarray, out: np.ndarray) -> None:
    first = 0
    for row in range(len(rows)):
        speaker, start, end = rows[row, 0], rows[row, 1], rows[row, 2]
        while first < len(highs) and highs[first] <= start:
            first += 1
        window = first
        while window < len(lows) and lows[window] < end:
            covered = min(end, highs[window]) - max(start, lows[window])
            out[window, speaker] += covered / (highs[window] - lows[window])
            window += 1
