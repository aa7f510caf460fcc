"""An input that is driven too hard."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.base.settings import Range
from onthefly_sim.effects.effect import Effect

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Clipping(Effect):
    """Cuts the signal off at `depth_db` under its own peak."""

    name = "clipping"

    depth_db: Range = (3.0, 15.0)

    def check(self) -> None:
        self.require("depth_db", 0, 60)

    def draw(self, rng: np.random.Generator) -> list[float]:
        return [10 ** (-rng.uniform(*self.depth_db) / 20)]

    def apply(self, audio: Tensor, drawn: Tensor, sample_rate: int) -> Tensor:
        limit = (audio.amax((1, 2)).maximum(-audio.amin((1, 2))) * drawn[:, 0])[:, None, None]
        return audio.clamp_(-limit, limit)
