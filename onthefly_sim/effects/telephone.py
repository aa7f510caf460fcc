"""A telephone line inside a session of any sample rate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.base.settings import Range
from onthefly_sim.effects.band_limit import BandLimit
from onthefly_sim.effects.effect import Effect, constant
from onthefly_sim.effects.mulaw import Mulaw

if TYPE_CHECKING:
    from torch import Tensor

LINE_RATE = 8000


@dataclass(frozen=True)
class Telephone(Effect):
    """A band limit, mu-law at 8 kHz, and the way back up, so that nothing lies above 4 kHz.

    Where the session's rate is no multiple of 8 kHz, the line's is the next whole fraction of it above.
    """

    name = "telephone"

    low_hz: Range = (100.0, 300.0)
    high_hz: Range = (3400.0, 3800.0)

    def check(self) -> None:
        self.require("low_hz", 0, 1000)
        self.require("high_hz", 1500, 3800)

    def draw(self, rng: np.random.Generator) -> list[float]:
        return [rng.uniform(*self.low_hz), rng.uniform(*self.high_hz)]

    def apply(self, audio: Tensor, drawn: Tensor, sample_rate: int) -> Tensor:
        factor = sample_rate // LINE_RATE
        line = Mulaw().apply(BandLimit().apply(audio, drawn, sample_rate)[..., ::factor], drawn, LINE_RATE)
        if factor == 1:
            return line
        audio.zero_()[..., ::factor] = line * factor
        return BandLimit().apply(audio, constant(_line_band, audio.device), sample_rate)


def _line_band() -> np.ndarray:
    return np.array([[0, 3900]])
