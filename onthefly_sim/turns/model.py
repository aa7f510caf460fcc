"""The interface of turn models."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.named import Named
from onthefly_sim.base.randomness import Key
from onthefly_sim.turns.draft import TURN, Draft, Scene
from onthefly_sim.turns.pool import WordPool

SHORTEST_TURN_SECONDS = 0.05


class Turn(NamedTuple):
    """One unbroken stretch of one speaker's speech.

    Attributes:
        speaker: From 0 to `scene.speakers - 1`.
        gap: Seconds from the latest end of all earlier turns to this start; negative to overlap.
        duration: Seconds.
    """

    speaker: int
    gap: float
    duration: float


@dataclass(frozen=True)
class TurnModel(Named):
    """Subclass this and write `propose`. The controller finds the words and keeps every rule.

    A subclass that is a frozen dataclass has its fields checked, saved and loaded with the config.
    """

    name_key = "model"
    default_name = "closed_loop"

    @property
    def fingerprint(self) -> str | None:
        """Names the content of any files that the model reads, so that a resumed run notices a change."""
        return None

    def speakers_in(self, seconds: float) -> int | None:
        """The most speakers in a session of this length, if the model and not the config decides that."""
        return None

    def propose(self, scene: Scene, rng: np.random.Generator) -> Iterable[Turn]:
        """Yield turns in order of start, without end, using no randomness but `rng`."""
        raise NotImplementedError(f"{type(self).__name__} needs a propose(scene, rng) method")

    def set_scene(self, scene: Scene, key: Key) -> Scene:
        """The scene to draft. A model with ratios of its own fills in those that the config leaves open."""
        return scene

    def draft(self, scene: Scene, pool: WordPool, rng: np.random.Generator) -> Draft:
        """As many proposed turns as fill the scene."""
        rows: list[tuple[int, ...]] = []
        used, budget = 0.0, scene.duration
        if scene.silence is not None:
            budget *= (1 - scene.silence) * (1 + (scene.overlap or 0))
        for speaker, gap, duration in self.propose(scene, rng):
            if speaker not in range(scene.speakers) or not duration > 0 or not abs(gap + duration) < np.inf:
                raise ConfigError(
                    f"the turn model {self.name} proposed {Turn(speaker, gap, duration)}; it needs a speaker "
                    f"from 0 to {scene.speakers - 1}, a finite gap and a positive duration"
                )
            if scene.silence is None:
                cost = max(0, gap + duration)
            else:
                cost = duration if scene.overlap is not None else max(0, min(gap, 0) + duration)
            duration -= max(0, used + cost - budget)
            if duration < SHORTEST_TURN_SECONDS and used + cost > budget and rows:
                return Draft(np.array(rows, TURN), scene.samples(budget - used))
            length = scene.samples(max(duration, SHORTEST_TURN_SECONDS))
            rows.append((speaker, scene.samples(gap), length, 0, 0, 0, 0))
            used += cost
            if used >= budget:
                return Draft(np.array(rows, TURN))
            if len(rows) > 100 * (scene.duration + 1):
                break
        raise ConfigError(
            f"the turns of the model {self.name} did not fill {scene.duration:g} s; "
            "keep yielding turns that move the conversation on"
        )
