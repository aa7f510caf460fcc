"""A level that wanders, as when a speaker turns their head or trails off."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.base.settings import Range
from onthefly_sim.effects.gain import Gain

if TYPE_CHECKING:
    from torch import Tensor

WAVES = 4


@dataclass(frozen=True)
class Drift(Gain):
    """A sum of slow waves, with a standard deviation of `depth_db` and rates within `hz`."""

    name = "drift"

    depth_db: Range = (1.0, 4.0)
    hz: Range = (0.05, 0.7)

    def check(self) -> None:
        self.require("depth_db", 0, 24)
        self.require("hz", 0, 20)

    def draw(self, rng: np.random.Generator) -> list[float]:
        amplitude = rng.uniform(*self.depth_db) * math.sqrt(2 / WAVES)
        return [amplitude, *rng.uniform(*self.hz, WAVES), *rng.random(WAVES)]

    def gain_db(self, audio: Tensor, drawn: Tensor, seconds: Tensor, hop: int) -> Tensor:
        amplitude, hz, phase = drawn[:, :, None].split([1, WAVES, WAVES], 1)
        return (hz * seconds + phase).mul_(2 * math.pi).sin_().sum(1) * amplitude[:, 0]
