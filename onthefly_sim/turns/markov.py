"""The Markov turn model of Polok et al. 2026 (arXiv 2605.15442)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import pick
from onthefly_sim.base.settings import Range
from onthefly_sim.turns.draft import Draft, Scene
from onthefly_sim.turns.model import Turn, TurnModel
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
# Seconds of overlap owed or overspent that interruptions make up for before the transitions change.
TOLERATED_DEBT = 1.0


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
        if self._rows[BACKCHANNEL][BACKCHANNEL] == 1 and self.boost:
            raise ConfigError("transitions: backchannels alone never end a turn; give another a weight")

    @cached_property
    def _rows(self) -> list[list[float]]:
        return as_matrix(self.transitions).tolist()

    def draft(self, scene: Scene, pool: WordPool, rng: np.random.Generator) -> Draft:
        draft = super().draft(scene, pool, rng)
        draft.longest_inside = self.backchannel[1] + MARGIN + 2 * scene.padding / scene.sample_rate
        if scene.silence is not None:
            # The pauses take their final size first, or too few sessions would open in one.
            gaps = draft.turns["gap"]
            gaps[gaps > 0] = gaps[gaps > 0] * (scene.silence * scene.length / max(gaps[gaps > 0].sum(), 1))
            draft.turns, draft.tail = rotate(draft.turns, pool, rng.random())
        return draft

    def propose(self, scene: Scene, rng: np.random.Generator) -> Iterator[Turn]:
        # What happens during a turn is drawn before its length is final, and the turn grows to hold
        # it. Dropping what does not fit would change the probabilities.
        rest = scene.own_gap / scene.sample_rate + MARGIN
        ends = [-math.inf] * scene.speakers
        speaker, transition = int(rng.integers(scene.speakers)), SWITCH
        start, latest_end, debt = rng.exponential(self.switch_pause), 0.0, 0.0
        while True:
            length = self.turn_median * math.exp(self.turn_sigma * rng.standard_normal())
            alone = max(start, latest_end)
            inside: list[float] = []
            transition = self._follow(transition, scene, debt, rng)
            while transition == BACKCHANNEL:
                inside.append(rng.uniform(*self.backchannel) + 2 * scene.padding / scene.sample_rate)
                is_full = len(inside) == MOST_BACKCHANNELS_IN_A_TURN
                transition = SWITCH if is_full else self._follow(transition, scene, debt, rng)
            needed = sum(inside) + rest * (len(inside) + 1) + MARGIN * (transition == INTERRUPTION)
            end = max(start + length, alone + needed)
            yield Turn(speaker, start - latest_end, end - start)
            ends[speaker] = end
            debt += (scene.overlap or 0) * (end - alone) - (alone - start) - sum(inside)

            early = 0.0
            if transition == INTERRUPTION:
                early = max(MARGIN, self._covered_share(scene, debt, rng) * (end - start))
            spare, latest_start = max(0.0, end - alone - needed - early), start
            for seconds in inside:
                wait = spare * rng.random() * 2 / (len(inside) + 1)
                other, latest_start, spare = _other(speaker, scene, rng), alone + rest + wait, spare - wait
                yield Turn(other, latest_start - end, seconds)
                alone = ends[other] = latest_start + seconds

            latest_end = end
            if transition == HOLD:
                least = rest - MARGIN
                start = end + least + rng.exponential(max(self.hold_pause - least, 0))
                continue
            speaker = _other(speaker, scene, rng)
            if transition == SWITCH:
                start = end + rng.exponential(self.switch_pause)
            else:
                available = alone if scene.max_simultaneous < 3 else latest_start
                start = max(end - early, available + MARGIN, ends[speaker] + rest)

    def _follow(self, last: int, scene: Scene, debt: float, rng: np.random.Generator) -> int:
        """The next transition. With an overlap target, a `debt` of overlap in seconds acts as a boost."""
        if scene.speakers == 1:
            return HOLD
        hold, switch, interruption, backchannel = self._rows[last]
        boost = 0.0 if scene.overlap == 0 or scene.max_simultaneous == 1 else self.boost
        if scene.overlap:
            boost *= math.exp(math.copysign(min(max(abs(debt) - TOLERATED_DEBT, 0), 6), debt))
        weights = [hold, switch, boost * interruption, boost * backchannel]
        return pick(weights, rng.random()) if any(weights) else SWITCH

    def _covered_share(self, scene: Scene, debt: float, rng: np.random.Generator) -> float:
        (low, high), scale = self.interruption_bounds, self.interruption_scale
        draw = rng.random()
        if scene.overlap:
            draw **= math.exp(-min(max(debt, -3), 3))
        return low - scale * math.log1p(min(draw, 1 - 1e-12) * math.expm1((low - high) / scale))


def _other(speaker: int, scene: Scene, rng: np.random.Generator) -> int:
    return (speaker + 1 + int(rng.random() * (scene.speakers - 1))) % scene.speakers
