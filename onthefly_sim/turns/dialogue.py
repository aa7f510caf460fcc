"""The turn model that plays the dialogues of a corpus in their own order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.corpus.words import PHRASE_PAUSE_SECONDS
from onthefly_sim.turns.draft import Scene
from onthefly_sim.turns.model import Turn, TurnModel

if TYPE_CHECKING:
    from onthefly_sim.corpus.utterances import SourceUtterance

# An interruption covers at most this share of the shorter of the two turns.
MOST_COVERED = 0.8


@dataclass(frozen=True)
class Dialogue(TurnModel):
    """A stretch of one dialogue with new timing. Times are the means of exponentials, in seconds.

    Attributes:
        hold_pause: Between two phrases of one speaker, beyond the bridge.
        switch_pause: Before another speaker's phrase.
        interruption_prob: The chance that another speaker starts early instead.
        interruption: By how much.
    """

    name: ClassVar[str] = "dialogue"

    hold_pause: float = 0.2
    switch_pause: float = 0.4
    interruption_prob: float = 0.3
    interruption: float = 0.5

    def check(self) -> None:
        for name in ("hold_pause", "switch_pause", "interruption"):
            self.require(name, 0, 3600)
        self.require("interruption_prob", 0, 1)

    def propose(self, scene: Scene, rng: np.random.Generator) -> Iterator[Turn]:
        numbers: dict[str, int] = {}
        holder, own_gap = None, scene.own_gap / scene.sample_rate
        for line in _draw_lines(scene, rng):
            if holder is None:
                gap = rng.exponential(self.switch_pause)
            elif line.speaker == holder.speaker:
                gap = own_gap + rng.exponential(self.hold_pause)
            elif line.time is not None and holder.time is not None and _end(line) <= _end(holder):
                gap = line.time - _end(holder)  # A backchannel stays with the words that it answers.
            elif rng.random() < self.interruption_prob:
                gap = -min(
                    rng.exponential(self.interruption), MOST_COVERED * min(holder.duration, line.duration)
                )
            else:
                gap = rng.exponential(self.switch_pause)
            yield Turn(numbers.setdefault(line.speaker, len(numbers)), gap, utterance=line)
            holder = line if holder is None or gap + line.duration > 0 else holder


def _end(line: SourceUtterance) -> float:
    return (line.time or 0) + line.duration


def _draw_lines(scene: Scene, rng: np.random.Generator) -> list[SourceUtterance]:
    """The phrases of a dialogue: all if they may fit the scene, and otherwise from a random one on."""
    corpus = scene.corpus
    by_size = corpus.dialogues_by_size
    size = max((size for size in by_size if size <= scene.speakers), default=None)
    if size is None:
        raise ConfigError(
            f"speakers: {scene.speakers} is too few for the corpus's dialogues, which have "
            f"{', '.join(map(str, by_size))} speakers; use those counts"
        )
    names, running_seconds = by_size[size]
    name = names[running_seconds.searchsorted(rng.random() * running_seconds[-1], "right")]
    lines = corpus.dialogue(name, max(PHRASE_PAUSE_SECONDS, scene.bridge / scene.sample_rate))
    talk = scene.duration * (1 - (scene.silence or 0)) * (1 + (scene.overlap or 0))
    to_the_end = np.cumsum([line.duration for line in reversed(lines)])
    return lines[rng.integers(max(1, int(np.sum(to_the_end >= talk)))) :]
