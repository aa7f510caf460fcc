"""Conversations cut into windows of the training length, and what is measured in each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.config.config import LONGEST_SECONDS
from onthefly_sim.timeline import Timeline
from onthefly_sim.turns.labels import TICKS, RecordingLabels
from onthefly_sim.turns.profile import Profile, measure

SHORTEST_WINDOW_SECONDS, USUAL_WINDOW_SECONDS = 1, 90
DURATIONS = ("pause", "overlap", "segment")


@dataclass(frozen=True, eq=False)
class Window:
    """The stretch from `start` to `end`, in ticks, of the recording with the number `source`.

    Attributes:
        timeline: What is said in it, with times counted from `start`.
    """

    source: int
    start: int
    end: int
    timeline: Timeline

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / TICKS

    @cached_property
    def shares(self) -> np.ndarray:
        """Of the talk, for each speaker who is heard, largest first."""
        talk = np.bincount(self.timeline.speaker, self.timeline.length)
        return np.sort(talk[talk > 0])[::-1] / talk.sum()

    @cached_property
    def durations(self) -> dict[str, np.ndarray]:
        """Seconds of each pause (nobody talks), overlap (two or more do) and segment."""
        timeline = self.timeline
        parts = timeline.gaps(0, self.end - self.start), timeline.active(2), timeline
        return {name: part.length / TICKS for name, part in zip(DURATIONS, parts, strict=True)}

    @cached_property
    def profile(self) -> Profile:
        timeline, speakers = self.timeline.in_arrival_order()
        found = np.empty(len(Profile._fields))
        measure(
            timeline.rows / (1, TICKS, TICKS), 0.0, self.seconds, (0.0, 0.0), found, np.empty(len(speakers))
        )
        return Profile._make(found.tolist())


def window_seconds(conversations: Sequence[RecordingLabels], asked: float | None) -> float:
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


def cut_windows(conversations: Sequence[RecordingLabels], seconds: float) -> Iterator[Window]:
    """Back-to-back windows that hold speech, wholly inside the labelled regions.

    A recording without regions runs from 0 to its last turn's end, and for at least one window.
    """
    size = round(seconds * TICKS)
    for source, conversation in enumerate(conversations):
        timeline = conversation.timeline
        starts, latest_end = timeline.start.copy(), np.maximum.accumulate(timeline.end)
        for start, end in conversation.spans:
            end = max(end, size) if conversation.regions is None else end
            while (first := latest_end.searchsorted(start, "right")) < len(timeline):
                start += max(0, int(starts[first]) - start) // size * size
                if start + size > end:
                    break
                heard = timeline[first : starts.searchsorted(start + size)].crop(start, start + size)
                if len(heard):
                    yield Window(source, start, start + size, heard)
                start += size
