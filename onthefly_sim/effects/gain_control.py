"""Automatic gain control, which lifts soft speech and the background in the pauses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.base.settings import Range
from onthefly_sim.effects.gain import STEPS_PER_SECOND, Gain, level_db

if TYPE_CHECKING:
    from torch import Tensor

# Speech lies about this far under its loudest moment, and keeps its level.
UNCHANGED_DB = -6.0


@dataclass(frozen=True)
class GainControl(Gain):
    """Evens out the level.

    Attributes:
        strength: The share of each difference in level that it takes away.
        max_gain_db: The highest gain.
        seconds: Over which it measures the level.
    """

    name = "gain_control"

    strength: Range = (0.3, 0.8)
    max_gain_db: Range = (6.0, 18.0)
    seconds: float = 0.5

    def check(self) -> None:
        self.require("strength", 0, 1)
        self.require("max_gain_db", 0, 60)
        self.require("seconds", 0.01, 10)

    def draw(self, rng: np.random.Generator) -> list[float]:
        return [rng.uniform(*self.strength), rng.uniform(*self.max_gain_db)]

    def gain_db(self, audio: Tensor, drawn: Tensor, seconds: Tensor, hop: int) -> Tensor:
        level = level_db(audio, hop, round(self.seconds * STEPS_PER_SECOND))
        return ((UNCHANGED_DB - level) * drawn[:, :1]).minimum(drawn[:, 1:])
