"""What a turn model is asked for, and the table of turns that it hands to the controller."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel

if TYPE_CHECKING:
    from onthefly_sim.corpus.corpus import Corpus
    from onthefly_sim.corpus.utterances import SourceUtterance

TurnUnit = Literal["word", "phrase", "utterance"]
as_int64: Any = np.int64
"""For a constant that one kernel passes to another, which numba would otherwise compile for that value."""
SHORTEST_TURN_SECONDS = 0.05
MOST_TURNS_PER_SECOND = 100

TURN = np.dtype(
    [(name, np.int64) for name in ("speaker", "gap", "length", "start", "first", "count", "is_fixed")]
)
"""One unbroken stretch of a speaker's activity, in samples. `gap` counts from the latest end of all
earlier turns and is negative for an overlap; the layout turns it into `start`. The turn says `count`
words of the word pool from `first` on, and `count` is 0 until they are chosen. The controller
keeps the words of a turn that `is_fixed`."""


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
        padding: Samples by which a turn reaches past its first and its last word.
        turn_unit: What turns are made of.
        corpus: What the session is drawn from, for a model that names utterances.
    """

    length: int
    sample_rate: int
    speakers: int
    silence: float | None
    overlap: float | None
    max_simultaneous: int
    bridge: int
    _: KW_ONLY
    padding: int = 0
    turn_unit: TurnUnit = "word"
    corpus: Corpus = field(default=None, repr=False)  # type: ignore[assignment]

    @property
    def duration(self) -> float:
        """Seconds."""
        return self.length / self.sample_rate

    @property
    def own_gap(self) -> int:
        """The least samples between one speaker's turns: clear of the bridge, also when rounded."""
        return self.bridge - 2 * self.padding + self.samples(0.002)

    def samples(self, seconds: float) -> int:
        return round(seconds * self.sample_rate)


@dataclass
class Draft:
    """A conversation that is roughly right.

    Attributes:
        turns: `TURN` records in order of start. The first one's gap is the silence that opens the session.
        tail: Samples of silence that close the session.
        stagger: The least seconds between the starts of two turns.
        pause_bounds: Seconds that every pause between turns stays within.
        overlap_bounds: Seconds that a turn may start early by.
        longest_inside: Seconds. A longer turn never lies wholly inside another.
        overlap_leeway: A miss of the overlap ratio that is better left than closed by turning pauses
            into overlaps, or the reverse. With one, a larger miss first goes to the backchannels.
        tolerance: Seconds of speech that may be missed; by default 0.004, or more in long sessions.
        keeps_timing: Nothing is steered: each turn keeps its start, and ends as near to its drafted end
            as words allow. Speakers without a turn stay unheard.
        length: Samples after which the session ends, if that is before the scene does.
        utterances: By their place in `turns`, what the turns say that name an utterance.
    """

    turns: np.ndarray
    tail: int = 0
    stagger: float = 0.03
    pause_bounds: tuple[float, float] = (0.0, math.inf)
    overlap_bounds: tuple[float, float] = (0.0, math.inf)
    longest_inside: float = math.inf
    overlap_leeway: float = 0.0
    tolerance: float | None = None
    keeps_timing: bool = False
    length: int | None = None
    utterances: dict[int, SourceUtterance] = field(default_factory=dict)


class DraftBudget(NamedTuple):
    """The seconds that proposed turns must fill: of the session, of its speech, or of all talk."""

    seconds: float
    counts_pauses: bool
    counts_overlaps: bool

    @classmethod
    def of(cls, scene: Scene) -> DraftBudget:
        if scene.silence is None:
            return cls(scene.duration, True, False)
        seconds = scene.duration * ((1 - scene.silence) * (1 + (scene.overlap or 0)))
        return cls(seconds, False, scene.overlap is not None)


@kernel
def cost_of(budget: DraftBudget, gap: float, duration: float) -> float:
    """The seconds of the budget that a turn takes."""
    if budget.counts_overlaps:
        return duration
    return max(0.0, (gap if budget.counts_pauses else min(gap, 0.0)) + duration)


def turns_at(speaker: Any, start: Any, length: Any) -> np.ndarray:
    """`TURN` records without words, from columns in samples and in order of start."""
    turns = np.zeros(len(start), TURN)
    turns["speaker"], turns["start"], turns["length"] = speaker, start, length
    set_gaps(turns)
    return turns


@kernel(inline="always")
def write_turn(turn: Any, speaker: int, gap: int, length: int) -> None:
    """Set all fields of a `TURN` record, for a turn without words."""
    turn.speaker, turn.gap, turn.length = speaker, gap, length
    turn.start = turn.first = turn.count = turn.is_fixed = 0


@kernel
def set_starts(turns: np.ndarray) -> int:
    """Compute the starts from the gaps, and return the latest end."""
    latest_end = 0
    for turn in turns:
        turn.start = latest_end + turn.gap
        latest_end = max(latest_end, turn.start + turn.length)
    return latest_end


@kernel
def set_gaps(turns: np.ndarray) -> int:
    """Compute the gaps from the starts, and return the latest end."""
    latest_end = 0
    for turn in turns:
        turn.gap = turn.start - latest_end
        latest_end = max(latest_end, turn.start + turn.length)
    return latest_end


@kernel
def total_talk(turns: np.ndarray) -> int:
    talk = 0
    for turn in turns:
        talk += turn.length
    return talk


@kernel
def without_empty(turns: np.ndarray) -> np.ndarray:
    """Close up `turns` over those of length 0, and return the part in use."""
    count = 0
    for at in range(len(turns)):
        if turns[at].length:
            turns[count] = turns[at]
            count += 1
    return turns[:count]
