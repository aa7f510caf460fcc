"""The Markov turn model of Polok et al. 2026 (arXiv 2605.15442)."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.kernels import kernel
from onthefly_sim.base.settings import Range
from onthefly_sim.turns.draft import (
    MOST_TURNS_PER_SECOND,
    SHORTEST_TURN_SECONDS,
    TURN,
    Draft,
    DraftBudget,
    Scene,
    as_int64,
    cost_of,
    write_turn,
)
from onthefly_sim.turns.model import TurnModel
from onthefly_sim.turns.pool import WordPool
from onthefly_sim.turns.rotation import rotate
from onthefly_sim.turns.transitions import (
    BACKCHANNEL,
    HOLD,
    INTERRUPTION,
    SWITCH,
    Transitions,
    as_matrix,
    parse_transitions,
)

# Seconds kept between edges whose order decides a transition; whole words miss a length by less.
MARGIN = 0.08
MOST_BACKCHANNELS_IN_A_TURN = 12
# Seconds of overlap too little or too much that interruptions make up for before the transitions change.
TOLERATED_DEFICIT = 1.0


@dataclass(frozen=True)
class Markov(TurnModel):
    """Each turn is a hold, a switch, an interruption or a backchannel. Times are seconds.

    Attributes:
        transitions: Their weights, alone or after each transition, or the name of a published set.
        boost: Multiplies the weights of interruptions and backchannels.
        hold_pause, switch_pause: Means of exponential pauses.
        interruption_scale: Of the exponential share of a turn that an interruption covers.
        interruption_bounds: Where that exponential is truncated.
        turn_median, turn_sigma: Of the log-normal length of a turn that takes the floor.
        backchannel: The uniform length of a backchannel.
    """

    name: ClassVar[str] = "markov"

    transitions: Transitions = field(
        default_factory=lambda: parse_transitions("callhome"), metadata={"parse": parse_transitions}
    )
    boost: float = 1.0
    hold_pause: float = 0.57
    switch_pause: float = 0.40
    interruption_scale: float = 0.44
    interruption_bounds: Range = (0.03, 0.97)
    turn_median: float = 2.5
    turn_sigma: float = 0.7
    backchannel: Range = (0.2, 0.8)

    def check(self) -> None:
        self.require("boost", 0, 1000)
        self.require("hold_pause", 0, 3600)
        self.require("switch_pause", 0, 3600)
        self.require("interruption_scale", 1e-3, 1000)
        self.require("interruption_bounds", 0, 1)
        self.require("turn_median", 0.1, 3600)
        self.require("turn_sigma", 0, 3)
        self.require("backchannel", 0.05, 10)
        if self._parameters.matrix[BACKCHANNEL, BACKCHANNEL] == 1 and self.boost:
            raise ConfigError("transitions: backchannels alone never end a turn; give another a weight")

    @cached_property
    def _parameters(self) -> _Parameters:
        numbers = (
            self.boost,
            self.hold_pause,
            self.switch_pause,
            self.interruption_scale,
            self.turn_median,
            self.turn_sigma,
        )
        return _Parameters(as_matrix(self.transitions), self.interruption_bounds, self.backchannel, *numbers)

    def draft(self, scene: Scene, pool: WordPool, rng: np.random.Generator) -> Draft:
        rate, overlap = scene.sample_rate, scene.overlap
        may_overlap = overlap != 0 and scene.max_simultaneous > 1
        setting = _Setting(
            scene.speakers, rate, scene.own_gap / rate, 2 * scene.padding / rate, float(overlap or 0),
            may_overlap, scene.max_simultaneous > 2,
        )  # fmt: skip
        turns = np.empty(int(MOST_TURNS_PER_SECOND * (scene.duration + 1)), TURN)
        count, tail = _converse(turns, self._parameters, setting, DraftBudget.of(scene), rng)
        turns = turns[:count]
        if scene.silence is not None:
            # The pauses take their final size first, or too few sessions would open in one.
            _scale_pauses(turns, scene.silence * scene.length)
            turns, tail = rotate(turns, pool, rng.random())
        return Draft(turns, tail, longest_inside=self.backchannel[1] + MARGIN + setting.padding)


class _Parameters(NamedTuple):
    """The model's fields in a form that kernels take."""

    matrix: np.ndarray
    interruption_bounds: Range
    backchannel: Range
    boost: float
    hold_pause: float
    switch_pause: float
    interruption_scale: float
    turn_median: float
    turn_sigma: float


class _Setting(NamedTuple):
    """What the kernels need of a scene, in seconds. `padding` is that of both edges; `overlap` may be 0."""

    speakers: int
    sample_rate: int
    own_gap: float
    padding: float
    overlap: float
    may_overlap: bool
    allows_three: bool


@kernel
def _converse(
    turns: np.ndarray, model: _Parameters, scene: _Setting, budget: DraftBudget, rng: np.random.Generator
) -> tuple[int, int]:
    """Write `turns` until they fill the budget. Returns their number, and the samples of silence after them.

    What happens during a turn is drawn before its length is final, and the turn grows to hold it.
    Dropping what does not fit would change the probabilities.
    """
    rest, ends = scene.own_gap + MARGIN, np.full(scene.speakers, -np.inf)
    inside = np.empty(MOST_BACKCHANNELS_IN_A_TURN)
    speaker, transition = int(rng.integers(0, scene.speakers)), as_int64(SWITCH)
    start, latest_end, deficit = rng.exponential(model.switch_pause), 0.0, 0.0
    count, used, tail = as_int64(0), 0.0, -1
    while count + len(inside) < len(turns):
        length = model.turn_median * math.exp(model.turn_sigma * rng.standard_normal())
        alone, backchannels, inside_seconds = max(start, latest_end), 0, 0.0
        transition = _follow(transition, model, scene, deficit, rng)
        while transition == BACKCHANNEL:
            inside[backchannels] = rng.uniform(*model.backchannel) + scene.padding
            inside_seconds, backchannels = inside_seconds + inside[backchannels], backchannels + 1
            transition = (
                SWITCH if backchannels == len(inside) else _follow(transition, model, scene, deficit, rng)
            )
        needed = inside_seconds + rest * (backchannels + 1) + MARGIN * (transition == INTERRUPTION)
        end = ends[speaker] = max(start + length, alone + needed)
        count, used, tail = _add(turns, count, used, budget, scene, speaker, start - latest_end, end - start)
        if tail >= 0:
            break
        deficit += scene.overlap * (end - alone) - (alone - start) - inside_seconds

        early = 0.0
        if transition == INTERRUPTION:
            early = max(MARGIN, _covered_share(model, scene, deficit, rng.random()) * (end - start))
        spare, latest_start = max(0.0, end - alone - needed - early), start
        for seconds in inside[:backchannels]:
            wait = spare * rng.random() * 2 / (backchannels + 1)
            other, latest_start, spare = (
                _other(speaker, scene, rng.random()),
                alone + rest + wait,
                spare - wait,
            )
            count, used, tail = _add(turns, count, used, budget, scene, other, latest_start - end, seconds)
            if tail >= 0:
                return count, tail
            alone = ends[other] = latest_start + seconds

        latest_end = end
        if transition == HOLD:
            least = rest - MARGIN
            start = end + least + rng.exponential(max(model.hold_pause - least, 0.0))
            continue
        speaker = _other(speaker, scene, rng.random())
        if transition == SWITCH:
            start = end + rng.exponential(model.switch_pause)
        else:
            start = max(
                end - early, (latest_start if scene.allows_three else alone) + MARGIN, ends[speaker] + rest
            )
    return count, max(tail, 0)


@kernel
def _add(
    turns: np.ndarray,
    count: int,
    used: float,
    budget: DraftBudget,
    scene: _Setting,
    speaker: int,
    gap: float,
    duration: float,
) -> tuple[int, float, int]:
    """Add as much of a turn as the budget holds.

    Returns the new `count` and `used` seconds, and the samples of silence at the end, or -1 to go on.
    """
    cost, rate = cost_of(budget, gap, duration), scene.sample_rate
    duration -= max(0.0, used + cost - budget.seconds)
    if duration < SHORTEST_TURN_SECONDS and used + cost > budget.seconds and count:
        return count, used, round((budget.seconds - used) * rate)
    write_turn(turns[count], speaker, round(gap * rate), round(max(duration, SHORTEST_TURN_SECONDS) * rate))
    return count + 1, used + cost, 0 if used + cost >= budget.seconds else -1


@kernel
def _follow(last: int, model: _Parameters, scene: _Setting, deficit: float, rng: np.random.Generator) -> int:
    """The next transition. With an overlap target, a `deficit` of overlap in seconds acts as a boost."""
    if scene.speakers == 1:
        return HOLD
    row, boost = model.matrix[last], model.boost * scene.may_overlap
    if scene.overlap:
        boost *= math.exp(math.copysign(min(max(abs(deficit) - TOLERATED_DEFICIT, 0.0), 6.0), deficit))
    weights = row[HOLD], row[SWITCH], boost * row[INTERRUPTION], boost * row[BACKCHANNEL]
    total, chosen = weights[0] + weights[1] + weights[2] + weights[3], SWITCH
    remaining = rng.random() * total if total else -1.0
    for transition in range(len(weights)):
        if remaining >= 0 and weights[transition] > 0:
            remaining, chosen = remaining - weights[transition], transition
    return chosen


@kernel
def _covered_share(model: _Parameters, scene: _Setting, deficit: float, draw: float) -> float:
    (low, high), scale = model.interruption_bounds, model.interruption_scale
    if scene.overlap:
        draw **= math.exp(-min(max(deficit, -3.0), 3.0))
    return low - scale * math.log1p(min(draw, 1 - 1e-12) * math.expm1((low - high) / scale))


@kernel
def _other(speaker: int, scene: _Setting, draw: float) -> int:
    return (speaker + 1 + int(draw * (scene.speakers - 1))) % scene.speakers


@kernel
def _scale_pauses(turns: np.ndarray, samples: float) -> None:
    """Make the pauses add up to `samples`."""
    total = 0
    for turn in turns:
        total += max(turn.gap, 0)
    for turn in turns:
        if turn.gap > 0:
            turn.gap = int(turn.gap * (samples / total))
