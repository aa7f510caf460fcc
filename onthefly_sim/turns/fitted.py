"""The turn model that `fit` writes: a mixture of kinds of window."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Dimension, Key, pick
from onthefly_sim.turns.draft import Draft, Scene, turns_at
from onthefly_sim.turns.kinds import Kind
from onthefly_sim.turns.model import TurnModel
from onthefly_sim.turns.pool import WordPool
from onthefly_sim.turns.profile import Profile
from onthefly_sim.turns.search import SHORTEST_TURN, TurnStatistics, find_conversation
from onthefly_sim.turns.transitions import (
    BACKCHANNEL,
    HOLD,
    SWITCH,
    Transitions,
    as_matrix,
    parse_transitions,
)

# How many observations of the whole domain's transitions are added to each row of a kind's own.
PRIOR_COUNT = 2.0
# Longer sessions are searched in parts of about this many steps.
STEPS_PER_PART = 120
RUN_UP_STEPS = 6
# Closing a smaller miss would take a pause or an overlap of a few milliseconds, which people never make.
OVERLAP_LEEWAY = 0.0015
LEAST_SPEECH_SECONDS = 0.25
SHARE_TOLERANCE = 0.2
MOST_RATIO = 0.999
SILENCE_BANDS = 64


@dataclass(frozen=True)
class FittedScene(Scene):
    """A scene with the kind and the profile that were drawn for it."""

    kind: int
    profile: Profile


@dataclass(frozen=True)
class Fitted(TurnModel):
    """Draws a kind of window and a profile for each session, then a conversation that has it.

    Attributes:
        transitions: Of the whole domain. They fill in for those that a kind has seldom seen.
        shares: By speaker count, the mean shares of the talk, largest first.
        window: Seconds of the windows that were measured.
        resolution: Seconds between the instants that the labels use. Lengths are multiples of it.
        kinds: See `Kind`.
    """

    name: ClassVar[str] = "fitted"

    transitions: Transitions = field(metadata={"parse": parse_transitions})
    shares: dict[int, tuple[float, ...]]
    window: float
    resolution: float
    kinds: tuple[Kind, ...] = field(repr=False)

    def check(self) -> None:
        self.require("window", 1)
        self.require("resolution", 1e-6, 10)
        if not self.kinds:
            raise ConfigError("kinds: there are none; write this model with `onthefly-sim fit`")
        for count, shares in self.shares.items():
            if count < 1 or len(shares) != count or min(shares) <= 0:
                raise ConfigError(
                    f"shares: got {list(shares)} for {count} speakers; give each a share above 0"
                )

    def set_scene(self, scene: Scene, key: Key) -> Scene:
        overlap = 0.0 if scene.max_simultaneous == 1 else scene.overlap
        kind, draws = self._choose_kind(scene, overlap if scene.speakers > 1 else None, key)
        draws += key.stream("scene").random(len(self.kinds[kind].fields) + 1 - len(draws)).tolist()
        profile = self.kinds[kind].draw_profile(draws, scene.speakers, scene.silence, overlap)
        silence = scene.silence
        if silence is None:
            most = 1 - LEAST_SPEECH_SECONDS * scene.speakers / scene.duration
            silence = min(self._on_grid(profile.silence, scene.duration), most)
        if overlap is None:
            overlap = self._on_grid(profile.overlap, scene.duration * (1 - silence))
        targets = {"silence": silence, "overlap": overlap}
        profile = profile._replace(**targets)
        return FittedScene(**{**vars(scene), **targets}, kind=kind, profile=profile)

    def _on_grid(self, ratio: float, seconds: float) -> float:
        """The nearest ratio of `seconds` that pauses or overlaps of the labels' resolution can add up to."""
        return min(float(on_grid(ratio * seconds, self.resolution)) / seconds, MOST_RATIO)

    def _choose_kind(self, scene: Scene, overlap: float | None, key: Key) -> tuple[int, list[float]]:
        """A kind, and the draws of the session's silence and overlap within it.

        One low-discrepancy draw picks a band of silence over all kinds, and the other a kind in that
        band. Each ratio then rises with its own draw, which keeps its mean tight over few sessions.
        """
        weights = np.array([kind.weight(scene.speakers, scene.silence, overlap) for kind in self.kinds])
        draw, below, widths = (
            key.low_discrepancy[Dimension.SILENCE],
            np.zeros(len(weights)),
            np.ones(len(weights)),
        )
        if scene.silence is None:
            band, draw = _pick_and_reuse(np.diff(self._bands, axis=0) @ weights, draw)
            below, widths = self._bands[band], self._bands[band + 1] - self._bands[band]
        kind, overlap_draw = _pick_and_reuse(weights * widths, key.low_discrepancy[Dimension.OVERLAP])
        return kind, [below[kind] + draw * widths[kind], overlap_draw]

    @cached_property
    def _bands(self) -> np.ndarray:
        """float64 [bands + 1, kinds]: the share of each kind under each edge of a band of silence."""
        tables = [kind.profile["silence"].table for kind in self.kinds]
        edges = np.r_[np.quantile(tables, np.arange(SILENCE_BANDS) / SILENCE_BANDS), np.inf]
        return np.array([table.searchsorted(edges) / len(table) for table in tables]).T

    def draft(self, scene: Scene, pool: WordPool, rng: np.random.Generator) -> Draft:
        assert isinstance(scene, FittedScene)
        kind, profile = self.kinds[scene.kind], scene.profile
        allowed = HOLD if scene.speakers == 1 else BACKCHANNEL if profile.overlap else SWITCH
        transitions, step_seconds = self._chains[scene.kind][allowed]
        rate = (profile.pauses + profile.overlaps + profile.cut_ins) / 60
        steps = scene.duration * max(1 / step_seconds, rate)
        parts = max(1, round(scene.duration / self.window), round(steps / STEPS_PER_PART))
        part_seconds = scene.duration / parts
        goal = _feasible(profile, part_seconds, parts == 1)
        opening, closing = (share * goal.silence * scene.duration for share in (goal.opening, goal.closing))
        alone, lengths = self._tables[scene.kind]
        statistics = TurnStatistics(
            transitions,
            alone,
            lengths,
            self._shares_for(scene.speakers, profile),
            scene.own_gap / scene.sample_rate,
            (opening, closing),
            0.0 if opening else RUN_UP_STEPS * step_seconds,
            scene.max_simultaneous > 2,
        )
        tolerances = (*_tolerances(goal, part_seconds, parts == 1, kind), *[SHARE_TOLERANCE] * scene.speakers)
        aims = np.concatenate([goal, statistics.shares]), np.array(tolerances)
        draws = np.empty((int(3 * steps / parts) + 50, 4))
        found = np.empty((len(draws) * parts + 1, 3))
        found = found[: find_conversation(statistics, *aims, scene.duration, parts, draws, found, rng)]
        np.clip(found[:, 1:], opening, scene.duration - closing, out=found[:, 1:])
        if not kind.is_of_release_1:
            found = _stretched(found, scene)
        turns, tail = _cut_to_session(found, scene)
        longest_inside = 1.1 * kind.lengths["backchannel"].quantiles[-1]
        # With no pause to take up the last milliseconds, they would close the session as one.
        tolerance = 0.001 if not (scene.silence or kind.is_of_release_1) else None
        return Draft(
            turns,
            tail,
            0.0,
            longest_inside=longest_inside,
            overlap_leeway=OVERLAP_LEEWAY,
            tolerance=tolerance,
        )

    @cached_property
    def _tables(self) -> list[list[np.ndarray]]:
        return [[on_grid(table, self.resolution) for table in kind.tables] for kind in self.kinds]

    @cached_property
    def _chains(self) -> list[list[tuple[np.ndarray, float]]]:
        """By kind and by the last transition allowed: the added-up matrix, and the mean seconds of a step."""
        chains: list[list[tuple[np.ndarray, float]]] = []
        for kind in self.kinds:
            # The small constant lets a domain of monologues be asked for a conversation.
            counts = np.array(kind.counts) + PRIOR_COUNT * as_matrix(self.transitions) + 1e-3
            alone, lengths = (table.mean(-1) for table in kind.tables)
            chains.append([])
            for allowed in range(len(counts)):
                weights = counts * (np.arange(len(counts)) <= allowed)
                step_seconds = float(np.average(alone + lengths, weights=weights))
                chains[-1].append((weights.cumsum(1) / weights.sum(1, keepdims=True), max(step_seconds, 0.1)))
        return chains

    def _shares_for(self, speakers: int, profile: Profile) -> np.ndarray:
        """The usual shares of the talk, moved toward equal ones or toward a monologue as the profile says."""
        usual = np.array(self.shares.get(speakers) or [1 / (rank + 1) for rank in range(speakers)])
        usual /= usual.sum()
        first = (1 - profile.balance * (1 - 1 / speakers)) / (1 + profile.overlap * (1 + profile.crowding))
        first = max(min(first, 0.998), 1 / speakers)
        limit = np.eye(speakers)[0] if first > usual[0] else np.full(speakers, 1 / speakers)
        return usual + (limit - usual) * (first - usual[0]) / (limit[0] - usual[0] or 1)


def on_grid(seconds: float | np.ndarray, resolution: float) -> np.ndarray:
    """The nearest multiples of `resolution`. Only 0 becomes 0."""
    return np.maximum(np.rint(seconds / resolution), seconds > 0) * resolution


def _pick_and_reuse(weights: np.ndarray, draw: float) -> tuple[int, float]:
    """The index that `draw` selects, and where in that index's weight it falls: a new uniform draw."""
    values = weights.tolist()
    index = pick(values, draw)
    return index, (draw * sum(values) - sum(values[:index])) / values[index]


def _feasible(profile: Profile, seconds: float, has_edges: bool) -> Profile:
    """`profile` with whole counts in this many seconds, and without contradictions among its fields."""
    once = 60 / seconds
    pauses = profile.silence and max(round(profile.pauses / once), 1)
    overlaps = profile.overlap and max(round(profile.overlaps / once), 1)
    opening, closing = (share * has_edges * (pauses > 0) for share in (profile.opening, profile.closing))
    if opening + closing > 1 or 0 < pauses <= (opening > 0) + (closing > 0):
        opening, closing = opening / (opening + closing), closing / (opening + closing)
    return profile._replace(
        opening=opening,
        closing=closing,
        pauses=pauses * once,
        overlaps=overlaps * once,
        cut_ins=round(profile.cut_ins / once) * once,
        pause_variety=profile.pause_variety * (pauses > 1),
        overlap_variety=profile.overlap_variety * (overlaps > 1),
    )


def _tolerances(goal: Profile, seconds: float, has_edges: bool, kind: Kind) -> Profile:
    """For each field, a miss that hardly matters."""
    once, speech = 60 / seconds, max(seconds * (1 - goal.silence), 0.1)
    overlap = goal.overlap if kind.is_of_release_1 else min(goal.overlap, 1 - goal.overlap)
    skew = np.inf if kind.is_of_release_1 else 0.07
    return Profile(
        silence=0.12 / seconds + 0.1 * min(goal.silence, 1 - goal.silence),
        overlap=0.12 / speech + 0.12 * overlap,
        balance=0.01 + 0.15 * goal.balance,
        crowding=0.1 / (goal.overlap * speech + 0.01) + 0.1 * goal.crowding,
        opening=0.1 if has_edges else np.inf,
        closing=0.1 if has_edges else np.inf,
        pauses=0.5 * once + 0.04 * goal.pauses,
        overlaps=0.5 * once + 0.04 * goal.overlaps,
        cut_ins=0.6 * once + 0.1 * goal.cut_ins,
        pause_variety=0.05 + 0.15 * goal.pause_variety,
        overlap_variety=0.05 + 0.15 * goal.overlap_variety,
        turn_variety=0.05 + 0.15 * goal.turn_variety,
        pause_skew=skew if goal.pauses > 2.5 * once else np.inf,
        overlap_skew=skew if goal.overlaps > 2.5 * once else np.inf,
        turn_skew=skew,
    )


def _stretched(found: np.ndarray, scene: Scene) -> np.ndarray:
    """Rows of speaker, start and end with silence, lone speech and overlap each scaled to its target.

    Every pause and overlap survives this, while the controller would move turns past each other.
    """
    assert scene.silence is not None and scene.overlap is not None
    edges, places = np.unique(np.append(found[:, 1:], (0, scene.duration)), return_inverse=True)
    starts, ends = places[:-2:2], places[1:-2:2]
    talking = (np.bincount(starts, None, len(edges)) - np.bincount(ends, None, len(edges))).cumsum()
    voices, seconds = np.clip(talking[:-1], 0, 2), np.diff(edges)
    speech = 1 - scene.silence
    wanted = np.array([scene.silence, speech * (1 - scene.overlap), speech * scene.overlap])
    seconds *= (wanted / np.maximum(np.bincount(voices, seconds, 3), 1e-6))[voices]
    times = np.append(0, seconds.cumsum()) * scene.duration / (seconds.sum() or 1)
    return np.column_stack([found[:, 0], times[starts], times[ends]])


def _cut_to_session(found: np.ndarray, scene: Scene) -> tuple[np.ndarray, int]:
    """The turns and tail of a `Draft`, from rows of speaker, start and end in seconds."""
    times = np.rint(found[:, 1:] * scene.sample_rate).astype(np.int64)
    lengths = times[:, 1] - times[:, 0]
    order = np.lexsort((-lengths, times[:, 0]))
    order = order[lengths[order] >= scene.samples(SHORTEST_TURN) - 1]
    if not len(order):
        length = scene.samples(LEAST_SPEECH_SECONDS)
        return turns_at(0, [(scene.length - length) // 2], length), (scene.length - length) // 2
    turns = turns_at(found[order, 0], times[order, 0], lengths[order])
    return turns, scene.length - int(times[order, 1].max())
