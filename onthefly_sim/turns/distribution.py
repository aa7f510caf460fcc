"""A distribution of any shape, written as a few quantiles."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Settings

OUTERMOST_SCORE = 2.5
TABLE_SIZE = 512
LARGEST = 1e6


@dataclass(frozen=True)
class Distribution(Settings):
    """Values that are 0 with the chance `zero`, and otherwise follow `quantiles`.

    The quantiles stand at evenly spaced normal scores from -2.5 to 2.5, and their logarithms are
    joined by straight lines. Without zeros, the list alone will do, and one number is a constant.
    """

    quantiles: tuple[float, ...]
    zero: float = 0.0

    def check(self) -> None:
        self.require("zero", 0, 1)
        self.require("quantiles", 1e-9, LARGEST)
        if not self.quantiles or list(self.quantiles) != sorted(self.quantiles):
            raise ConfigError(f"quantiles: {list(self.quantiles)} do not rise; give the smallest first")

    @classmethod
    def from_dict(cls, values: Any) -> Distribution:
        if isinstance(values, int | float) and values == 0:
            return ALWAYS_ZERO
        return super().from_dict(values if isinstance(values, Mapping) else {"quantiles": values})

    def to_dict(self) -> Any:
        if self == ALWAYS_ZERO:
            return 0
        return super().to_dict() if self.zero else list(self.quantiles)

    @cached_property
    def table(self) -> np.ndarray:
        """float64 [TABLE_SIZE]: equally likely values, rising."""
        from scipy.special import ndtri

        draws = (np.arange(TABLE_SIZE) + 0.5) / TABLE_SIZE
        is_positive = draws > self.zero
        scores = ndtri((draws[is_positive] - self.zero) / (1 - self.zero))
        knots = np.linspace(-OUTERMOST_SCORE, OUTERMOST_SCORE, len(self.quantiles))
        table = np.zeros(TABLE_SIZE)
        table[is_positive] = np.exp(np.interp(scores, knots, np.log(self.quantiles)))
        return table

    def quantile(self, draw: float) -> float:
        """The value that a share `draw` of the draws stays under."""
        place = min(max(draw * TABLE_SIZE - 0.5, 0.0), TABLE_SIZE - 1.0)
        below = min(int(place), TABLE_SIZE - 2)
        low, high = self.table[below : below + 2].tolist()
        return low and low + (place - below) * (high - low)

    def share_under(self, value: float) -> float:
        """The inverse of `quantile`, kept inside (0, 1)."""
        rank = (self.table.searchsorted(value) + self.table.searchsorted(value, "right")) / 2
        return (float(rank) + 0.5) / (TABLE_SIZE + 1)


ALWAYS_ZERO = Distribution((1.0,), zero=1.0)
