"""The interface of turn models."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.named import Named
from onthefly_sim.base.randomness import Key
from onthefly_sim.turns.draft import (
    MOST_TURNS_PER_SECOND,
    SHORTEST_TURN_SECONDS,
    Draft,
    DraftBudget,
    Scene,
    cost_of,
    turns_at,
)
from onthefly_sim.turns.pool import WordPool

if TYPE_CHECKING:
    from onthefly_sim.corpus.utterances import SourceUtterance

# Named utterances get shorter where their pauses are cut, so more are taken than would fill the scene.
SPARE_FOR_UTTERANCES = 2.0


class Turn(NamedTuple):
    """One unbroken stretch of one speaker's speech.

    Attributes:
        speaker: From 0 to `scene.speakers - 1`.
        gap: Seconds from the latest end of all earlier turns to this start; negative to overlap.
        duration: Seconds.
        utterance: What is said, in place of a duration. Its speaker takes the number `speaker`.
    """

    speaker: int
    gap: float
    duration: float = 0.0
    utterance: SourceUtterance | None = None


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
        """Yield turns in order of start, using no randomness but `rng`. Only named utterances may run out."""
        raise NotImplementedError(f"{type(self).__name__} needs a propose(scene, rng) method")

    def set_scene(self, scene: Scene, key: Key) -> Scene:
        """The scene to draft. A model with ratios of its own fills in those that the config leaves open."""
        return scene

    def draft(self, scene: Scene, pool: WordPool, rng: np.random.Generator) -> Draft:
        """As many proposed turns as fill the scene."""
        budget, used = DraftBudget.of(scene), 0.0
        rows: list[tuple[int, int, int]] = []
        utterances: dict[int, SourceUtterance] = {}
        shortest = scene.samples(SHORTEST_TURN_SECONDS)
        latest_end, last_end, tail = 0, None, 0
        for speaker, gap, duration, utterance in map(partial(self._checked, scene), self.propose(scene, rng)):
            start, length = latest_end + scene.samples(gap), max(scene.samples(duration), shortest)
            if utterance is not None and not utterances:
                budget = budget._replace(seconds=SPARE_FOR_UTTERANCES * budget.seconds)
            cost, end = cost_of(budget, gap, duration), start + length
            if last_end is None and used + cost >= budget.seconds:
                kept = duration - (utterance is None) * (used + cost - budget.seconds)
                if kept < SHORTEST_TURN_SECONDS and rows:
                    tail, last_end = scene.samples(budget.seconds - used), latest_end
                    break
                length = max(scene.samples(kept), shortest)
                last_end = max(latest_end, start + length)
            elif last_end is not None:
                # The scene is full, but turns that start during its last one belong to it.
                length = min(end, last_end) - start
                if length < shortest:
                    break
            if utterance is not None:
                utterances[len(rows)] = utterance
            rows.append((speaker, start, length))
            used, latest_end = used + cost, max(latest_end, end)
            if len(rows) > MOST_TURNS_PER_SECOND * (scene.duration + 1):
                break
        if last_end is None and not utterances:
            raise ConfigError(
                f"the turns of the model {self.name} did not fill {scene.duration:g} s; "
                "keep yielding turns that move the conversation on"
            )
        return Draft(turns_at(*zip(*rows, strict=True)), tail, utterances=utterances)

    def _checked(self, scene: Scene, proposed: Turn) -> Turn:
        speaker, gap, duration, utterance = Turn(*proposed)
        if utterance is not None and not hasattr(utterance, "first_word"):
            raise ConfigError(
                f"the turn model {self.name} named the utterance {utterance!r}; take one from "
                "scene.corpus.utterances(speaker) or scene.corpus.dialogue(name)"
            )
        duration = duration if utterance is None else utterance.duration
        if speaker not in range(scene.speakers) or not duration > 0 or not abs(gap + duration) < np.inf:
            raise ConfigError(
                f"the turn model {self.name} proposed {Turn(*proposed)}; it needs a speaker "
                f"from 0 to {scene.speakers - 1}, a finite gap and a positive duration"
            )
        return Turn(speaker, float(gap), float(duration), utterance)
