"""Packets of a call that never arrive."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.base.settings import Range
from onthefly_sim.effects.gain import STEPS_PER_SECOND, Gain

if TYPE_CHECKING:
    from torch import Tensor

MUTED_DB = -100.0
PRIME = 2**31 - 1


@dataclass(frozen=True)
class PacketLoss(Gain):
    """Mutes a `share` of the packets, which last `seconds` each. The labels stay as they are."""

    name = "packet_loss"

    share: Range = (0.01, 0.08)
    seconds: Range = (0.02, 0.06)

    def check(self) -> None:
        self.require("share", 0, 1)
        self.require("seconds", 0.01, 1)

    def draw(self, rng: np.random.Generator) -> list[float]:
        steps = round(rng.uniform(*self.seconds) * STEPS_PER_SECOND)
        return [rng.uniform(*self.share), steps, float(rng.integers(2**24))]

    def gain_db(self, audio: Tensor, drawn: Tensor, seconds: Tensor, hop: int) -> Tensor:
        import torch

        share, steps, seed = drawn.split(1, 1)
        # A hash in whole numbers, so that every device loses the same packets.
        state = torch.arange(len(seconds), device=audio.device) // steps.long() + seed.long() * 127
        for _ in range(3):
            state = (state * state + 48271 * 16807) % PRIME
        return (state < (share * PRIME).long()).to(audio.dtype) * MUTED_DB
