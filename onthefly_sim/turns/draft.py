"""What a turn model is asked for, and the table of turns that it hands to the controller."""

import math
from dataclasses import dataclass

import numpy as np

# Columns of `Draft.turns`. GAP counts from the latest end of all earlier turns, and is negative
# for an overlap. FIRST and COUNT are rows of the script; COUNT is 0 until words are chosen.
SPEAKER, GAP, LENGTH, FIRST, COUNT = range(5)
COLUMNS = 5


@dataclass(frozen=True)
class Scene:
    """The conversation to be drafted.

    Attributes:
        length: Samples, exactly.
        speakers: How many; they are numbered from 0.
        silence: The session's silence target, or None when it is not steered.
        overlap: The session's overlap target, or None when it is not steered.
        max_simultaneous: The most speakers that may talk at once.
        bridge: Samples. A speaker's shorter pauses count as speech.
    """

    length: int
    sample_rate: int
    speakers: int
    silence: float | None
    overlap: float | None
    max_simultaneous: int
    bridge: int

    @property
    def duration(self) -> float:
        """Seconds."""
        return self.length / self.sample_rate

    @property
    def own_gap(self) -> int:
        """The least samples between one speaker's turns: clear of the bridge, also when rounded."""
        return self.bridge + self.samples(0.002)

    def samples(self, seconds: float) -> int:
        return round(seconds * self.sample_rate)


@dataclass
class Draft:
    """A conversation that is roughly right.

    Attributes:
        turns: int64 [turns, COLUMNS] in order of start, in samples. A turn is one unbroken stretch
            of activity. The first one's GAP is the silence that opens the session.
        tail: Samples of silence that close the session.
        stagger: The least seconds between the starts of two turns.
        pause_bounds: Seconds that every pause between turns stays within.
        overlap_bounds: Seconds that a turn may start early by.
        longest_inside: Seconds. A longer turn never lies wholly inside another.
        overlap_leeway: A miss of the overlap ratio that is better left than closed by turning pauses
            into overlaps, or the reverse. With one, a larger miss first goes to the backchannels.
    """

    turns: np.ndarray
    tail: int = 0
    stagger: float = 0.03
    pause_bounds: tuple[float, float] = (0.0, math.inf)
    overlap_bounds: tuple[float, float] = (0.0, math.inf)
    longest_inside: float = math.inf
    overlap_leeway: float = 0.0
