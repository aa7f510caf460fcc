"""The turn model of separation corpora such as LibriMix: one whole utterance from each speaker."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Key
from onthefly_sim.turns.draft import Draft, Scene, turns_at
from onthefly_sim.turns.model import TurnModel
from onthefly_sim.turns.pool import WordPool, phrase_end, usual_length


@dataclass(frozen=True)
class Mixture(TurnModel):
    """The utterances decide the session's length, up to the config's duration. Nothing is steered.

    Attributes:
        length: The session ends with the last utterance ("max") or with the first to end ("min").
        delay: None starts all together. Otherwise each starts at least these seconds after the one
            before, and if that allows, before the latest end.
    """

    name: ClassVar[str] = "mixture"

    length: Literal["max", "min"] = "max"
    delay: float | None = None

    def check(self) -> None:
        self.require("delay", 0, 3600)

    def set_scene(self, scene: Scene, key: Key) -> Scene:
        if scene.max_simultaneous < scene.speakers:
            raise ConfigError("max_simultaneous: all utterances of a mixture may overlap; set it to null")
        if scene.samples((self.delay or 0) * (scene.speakers - 1)) + 2 * scene.padding >= scene.length:
            raise ConfigError(
                f"duration: the last of {scene.speakers} speakers would start after {scene.duration:g} s; "
                "use longer sessions or a shorter delay"
            )
        return replace(scene, silence=None, overlap=None, turn_unit="utterance")

    def draft(self, scene: Scene, pool: WordPool, rng: np.random.Generator) -> Draft:
        firsts, lasts = np.array([_draw_utterance(pool, speaker, rng) for speaker in range(scene.speakers)]).T
        lengths = np.array([usual_length(pool, *span) for span in zip(firsts, lasts, strict=True)])
        starts = np.zeros(scene.speakers, np.int64)
        for at in range(1, scene.speakers if self.delay is not None else 0):
            earliest = starts[at - 1] + scene.samples(self.delay or 0)
            # The last speaker must still be heard.
            latest = min(
                (starts + lengths)[:at].max(), (scene.length - 2 * scene.padding) * at // scene.speakers
            )
            starts[at] = earliest + rng.random() * max(latest - earliest, 0)
        turns = turns_at(range(scene.speakers), starts, lengths)
        turns["first"], turns["count"], turns["is_fixed"] = firsts, lasts + 1 - firsts, True
        ends = starts + lengths
        end = ends.max() if self.length == "max" else ends[ends > starts[-1] + 2 * scene.padding].min()
        return Draft(turns, keeps_timing=True, length=int(end))


def _draw_utterance(pool: WordPool, speaker: int, rng: np.random.Generator) -> tuple[int, int]:
    """Its first and last word in the pool."""
    first, stop = pool.runs[speaker]["first"], pool.runs[speaker]["stop"]
    ends = first + np.flatnonzero(pool.words["ends_utterance"][first:stop])
    first = int(np.r_[first, ends + 1][rng.integers(len(ends))])
    return first, phrase_end(pool.words, first)
