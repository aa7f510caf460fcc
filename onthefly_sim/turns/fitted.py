"""The turn model that `fit` writes: a mixture of kinds of window."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Dimension, Key, Purpose, pick
from onthefly_sim.turns.draft import COLUMNS, GAP, LENGTH, SPEAKER, Draft, Scene
from onthefly_sim.turns.kinds import Kind, Profile
from onthefly_sim.turns.model import TurnModel
from onthefly_sim.turns.script import Script
from onthefly_sim.turns.search import SHORTEST_TURN, Habits, find_conversation
from onthefly_sim.turns.transitions import (
    BACKCHANNEL,
    HOLD,
    INTERRUPTION,
    Transitions,
    as_matrix,
    parse_transitions,
)

# How many observations of the whole domain's transitions are added to each row of a kind's own.
PRIOR_COUNT = 2.0
# Longer sessions are searched in parts of about this many steps.
STEPS_PER_PART = 100
# Closing a smaller miss would take a pause or an overlap of a few milliseconds, which people never make.
OVERLAP_LEEWAY = 0.0015
LEAST_SPEECH_SECONDS = 0.25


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
        kinds: See `Kind`.
    """

    name: ClassVar[str] = "fitted"

    transitions: Transitions = field(metadata={"parse": parse_transitions})
    shares: dict[int, tuple[float, ...]]
    kinds: tuple[Kind, ...] = field(repr=False)

    def check(self) -> None:
        if not self.kinds:
            raise ConfigError("kinds: there are none; write this model with `onthefly-sim fit`")
        for count, shares in self.shares.items():
            if count < 1 or len(shares) != count or min(shares) <= 0:
                raise ConfigError(
                    f"shares: got {list(shares)} for {count} speakers; give each a share above 0"
                )

    def set_scene(self, scene: Scene, key: Key) -> Scene:
        overlap = 0.0 if scene.max_simultaneous == 1 else scene.overlap
        asked = scene.speakers, scene.silence, overlap if scene.speakers > 1 else None
        kind = pick([kind.weight(*asked) for kind in self.kinds], key.even[Dimension.KIND])
        points = [key.even[Dimension.SILENCE], key.even[Dimension.OVERLAP]]
        points += key.stream(Purpose.SCENE).uniform(1e-9, 1 - 1e-9, len(Profile._fields) - 2).tolist()
        profile = self.kinds[kind].draw_profile(points, scene.silence, overlap)
        if scene.silence is None:
            most = 1 - LEAST_SPEECH_SECONDS * scene.speakers / scene.duration
            profile = profile._replace(silence=min(profile.silence, most))
        targets = {"silence": profile.silence, "overlap": profile.overlap}
        return FittedScene(**{**vars(scene), **targets}, kind=kind, profile=profile)

    def draft(self, scene: Scene, script: Script, rng: np.random.Generator) -> Draft:
        assert isinstance(scene, FittedScene)
        kind, profile = self.kinds[scene.kind], scene.profile
        allowed = HOLD if scene.speakers == 1 else BACKCHANNEL if profile.overlap else INTERRUPTION - 1
        transitions, step_seconds = self._chains[scene.kind][allowed]
        habits = Habits(
            transitions,
            *kind.tables,
            self._shares_with(scene.speakers, profile.dominance),
            scene.own_gap / scene.sample_rate,
            8 * step_seconds,
            scene.max_simultaneous > 2,
        )
        rates = [profile.pauses / 60 * (profile.silence > 0), profile.overlaps / 60 * (profile.overlap > 0)]
        goal = np.array([profile.silence, profile.overlap * (1 - profile.silence), *rates])
        steps = scene.duration * max(1 / step_seconds, sum(rates))
        parts = max(1, round(steps / STEPS_PER_PART))
        points = np.empty((int(3 * steps / parts) + 50, 4))
        found = np.empty((len(points) * parts + 1, 3))
        count = find_conversation(habits, goal, scene.duration, parts, points, found, rng)
        turns, tail = _cut_to_session(found[:count], scene)
        longest_inside = 1.1 * kind.lengths["backchannel"].quantiles[-1]
        return Draft(turns, tail, 0.0, longest_inside=longest_inside, overlap_leeway=OVERLAP_LEEWAY)

    @cached_property
    def _chains(self) -> list[list[tuple[np.ndarray, float]]]:
        """By kind and by the last transition allowed: the added-up matrix, and the mean seconds of a step."""
        chains = []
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

    def _shares_with(self, speakers: int, dominance: float) -> np.ndarray:
        """Shares in which the first speaker has this dominance and the others keep their usual proportions."""
        first = (1 + min(dominance, 0.995) * (speakers - 1)) / speakers
        others = (self.shares.get(speakers) or [1 / (rank + 1) for rank in range(speakers)])[1:]
        total = sum(others)
        return np.array([first, *((1 - first) * share / total for share in others)])


def _cut_to_session(found: np.ndarray, scene: Scene) -> tuple[np.ndarray, int]:
    """The turns and tail of a `Draft`, from rows of speaker, start and end in seconds."""
    times = np.clip(found[:, 1:] * scene.sample_rate, 0, scene.length).astype(np.int64)
    lengths = times[:, 1] - times[:, 0]
    order = np.lexsort((-lengths, times[:, 0]))
    order = order[lengths[order] >= scene.samples(SHORTEST_TURN) - 1]
    if not len(order):
        length = scene.samples(LEAST_SPEECH_SECONDS)
        return np.array([[0, (scene.length - length) // 2, length, 0, 0]]), (scene.length - length) // 2
    turns = np.zeros((len(order), COLUMNS), np.int64)
    turns[:, SPEAKER], turns[:, GAP], turns[:, LENGTH] = found[order, 0], times[order, 0], lengths[order]
    frontier = np.maximum.accumulate(times[order, 1])
    turns[1:, GAP] -= frontier[:-1]
    return turns, scene.length - int(frontier[-1])
