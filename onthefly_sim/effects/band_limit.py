"""A band-pass filter with steep edges."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Range
from onthefly_sim.effects.effect import constant
from onthefly_sim.effects.filter import Filter, tap_times

if TYPE_CHECKING:
    from torch import Tensor

NARROWEST_HZ = 300


@dataclass(frozen=True)
class BandLimit(Filter):
    """Passes what lies between two edges, at which it is 6 dB down."""

    name = "band_limit"
    at_any_rate = True

    low_hz: Range = (0.0, 300.0)
    high_hz: Range = (3400.0, 7600.0)

    def check(self) -> None:
        self.require("low_hz", 0)
        if self.high_hz[0] - self.low_hz[1] < NARROWEST_HZ:
            raise ConfigError(f"high_hz: {self.high_hz[0]:g} is too low; keep {NARROWEST_HZ} Hz above low_hz")

    def draw(self, rng: np.random.Generator) -> list[float]:
        return [rng.uniform(*self.low_hz), rng.uniform(*self.high_hz)]

    def taps(self, drawn: Tensor, sample_rate: int) -> Tensor:
        edges = (drawn[:, :, None] * (2 / sample_rate)).clamp_(max=1)
        low_passes = edges * (edges * constant(tap_times, drawn.device, sample_rate)).sinc_()
        return low_passes.diff(dim=1)[:, 0] * constant(_window, drawn.device, sample_rate)


def _window(sample_rate: int) -> np.ndarray:
    return np.kaiser(len(tap_times(sample_rate)), 7.0)
