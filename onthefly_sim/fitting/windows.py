"""Conversations cut into windows of the training length, and what is measured in each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.config.config import LONGEST_SECONDS
from onthefly_sim.fitting.labels import TICKS, Conversation
from onthefly_sim.turns.profile import Profile, measure

SHORTEST_WINDOW_SECONDS, USUAL_WINDOW_SECONDS = 1, 90


@dataclass(frozen=True, eq=False)
class Window:
    """The stretch from `start` to `end`, in ticks, of the conversation with the number `source`.

    Attributes:
        timeline: As in `Conversation`, cut at both ends.
    """

    source: int
    start: int
    end: int
    timeline: np.ndarray

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / TICKS

    @cached_property
    def shares(self) -> np.ndarray:
        """Of the talk, for each speaker who is heard, largest first."""
        talk = np.bincount(self.timeline[:, 0], self.timeline[:, 2] - self.timeline[:, 1])
        return np.sort(talk[talk > 0])[::-1] / talk.sum()

    @cached_property
    def durations(self) -> dict[str, np.ndarray]:
        """Seconds of each pause (nobody talks), overlap (two or more do) and segment."""
        starts, ends = np.sort(self.timeline[:, 1]), np.sort(self.timeline[:, 2])
        edges = np.unique(np.concatenate([[self.start, self.end], starts, ends]))
        talking = starts.searchsorted(edges[:-1], "right") - ends.searchsorted(edges[:-1], "right")

        def runs(holds: np.ndarray) -> np.ndarray:
            changes = edges[np.diff(holds, prepend=False, append=False)]
            return (changes[1::2] - changes[::2]) / TICKS

        segments = (self.timeline[:, 2] - self.timeline[:, 1]) / TICKS
        return {"pause": runs(talking == 0), "overlap": runs(talking > 1), "segment": segments}

    @cached_property
    def profile(self) -> Profile:
        heard, speakers = np.unique(self.timeline[:, 0], return_inverse=True)
        turns = np.column_stack([speakers, (self.timeline[:, 1:] - self.start) / TICKS])
        found = np.empty(len(Profile._fields))
        measure(turns, 0.0, self.seconds, (0.0, 0.0), found, np.empty(len(heard)))
        return Profile._make(found.tolist())


def window_seconds(conversations: Sequence[Conversation], asked: float | None) -> float:
    """The length `asked` for. Without one: that of a default session, or less for short recordings."""
    if asked is None:
        longest = [max((end - start for start, end in one.spans), default=0) for one in conversations]
        usual = float(np.quantile(longest or [0], 0.25, method="lower")) / TICKS
        is_labelled = any(one.regions is not None for one in conversations)
        return min(
            USUAL_WINDOW_SECONDS,
            max(SHORTEST_WINDOW_SECONDS, (math.floor if is_labelled else math.ceil)(usual)),
        )
    if not SHORTEST_WINDOW_SECONDS <= asked <= LONGEST_SECONDS:
        raise ConfigError(
            f"window: {asked} is out of range; use {SHORTEST_WINDOW_SECONDS} to {LONGEST_SECONDS} s"
        )
    return asked


def cut_windows(conversations: Sequence[Conversation], seconds: float) -> Iterator[Window]:
    """Back-to-back windows that hold speech, wholly inside the labelled regions.

    A recording without regions runs from 0 to its last turn's end, and for at least one window.
    """
    size = round(seconds * TICKS)
    for source, conversation in enumerate(conversations):
        timeline = conversation.timeline
        starts, frontier = timeline[:, 1].copy(), np.maximum.accumulate(timeline[:, 2])
        for start, end in conversation.spans:
            end = max(end, size) if conversation.regions is None else end
            while (first := frontier.searchsorted(start, "right")) < len(timeline):
                start += max(0, int(starts[first]) - start) // size * size
                if start + size > end:
                    break
                rows = timeline[first : starts.searchsorted(start + size)]
                rows = rows[rows[:, 2] > start]
                rows[:, 1:] = np.clip(rows[:, 1:], start, start + size)
                if len(rows):
                    yield Window(source, start, start + size, rows)
                start += size
