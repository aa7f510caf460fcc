"""A noise gate, as in headsets and calling software."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.base.settings import Range
from onthefly_sim.effects.gain import STEPS_PER_SECOND, Gain, level_db, moving_average

if TYPE_CHECKING:
    from torch import Tensor

MEASURED_STEPS, FADE_STEPS = 4, 6


@dataclass(frozen=True)
class Gate(Gain):
    """Turns the pauses down.

    Attributes:
        threshold_db: The level, against the signal's loudest 20 ms, under which it closes.
        depth_db: How far it turns down.
        hold: Seconds for which it stays open.
    """

    name = "gate"

    threshold_db: Range = (-42.0, -30.0)
    depth_db: Range = (10.0, 40.0)
    hold: float = 0.15

    def check(self) -> None:
        self.require("threshold_db", -120, 0)
        self.require("depth_db", 0, 140)
        self.require("hold", 0, 5)

    def draw(self, rng: np.random.Generator) -> list[float]:
        return [rng.uniform(*self.threshold_db), rng.uniform(*self.depth_db)]

    def gain_db(self, audio: Tensor, drawn: Tensor, seconds: Tensor, hop: int) -> Tensor:
        from torch.nn.functional import max_pool1d, pad

        # It opens a little early, so that the fade takes nothing from an onset.
        held, early = round(self.hold * STEPS_PER_SECOND), FADE_STEPS // 2
        level = pad(level_db(audio, hop, MEASURED_STEPS), (held, early), value=-1000.0)
        is_closed = max_pool1d(level, held + early + 1, 1) < drawn[:, :1]
        return moving_average(is_closed * -drawn[:, 1:], FADE_STEPS)
