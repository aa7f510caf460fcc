"""The `channel` section of a config: two effects, a band limit and a codec, that come together."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Range, Settings
from onthefly_sim.effects.band_limit import NARROWEST_HZ, BandLimit


@dataclass(frozen=True)
class Channel(Settings):
    """The default is a telephone line, on half of the sessions."""

    prob: float = 0.5
    band_hz: Range | None = (300.0, 3400.0)
    codec: Literal["mulaw"] | None = "mulaw"

    def check(self) -> None:
        self.require("prob", 0, 1)
        self.require("band_hz", 0)
        if self.band_hz and self.band_hz[1] - self.band_hz[0] < NARROWEST_HZ:
            raise ConfigError(
                f"band_hz: {list(self.band_hz)} is too narrow; give [low, high], 300 Hz or more apart"
            )

    def taps(self, sample_rate: int) -> np.ndarray | None:
        """The band limit as a symmetric float32 filter of odd length, if there is one."""
        return _band_pass(*self.band_hz, sample_rate) if self.band_hz else None


@lru_cache(maxsize=64)
def _band_pass(low: float, high: float, sample_rate: int) -> np.ndarray:
    import torch

    return (
        BandLimit()
        .taps(torch.tensor([[low, high]], dtype=torch.float32, device="cpu"), sample_rate)[0]
        .numpy()
    )
