"""How a ratio varies between sessions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Settings, convert


@dataclass(frozen=True)
class Ratio(Settings):
    """A Beta distribution from `min` to `max`, by its mean and variance. A variance of 0 fixes the ratio."""

    mean: float
    var: float = 0.0
    min: float = 0.0
    max: float = 1.0

    def check(self) -> None:
        if not 0 <= self.mean <= 1:
            raise ConfigError(f"mean {self.mean:g} is not a possible ratio; use one from 0 to 1")
        self.require("min", 0, 1)
        self.require("max", self.min, 1)
        if self.var and self.max - self.min < 1 and not self.min < self.mean < self.max:
            raise ConfigError(
                f"mean {self.mean:g} is not between min {self.min:g} and max {self.max:g}; move it"
            )
        limit = max((self.mean - self.min) * (self.max - self.mean), 0)
        if self.var < 0 or 0 < self.var >= limit:
            formula = "mean * (1 - mean)" if self.max - self.min == 1 else "(mean - min) * (max - mean)"
            remedy = f"0, or a value between 0 and {formula} = {limit:.4g}" if limit else "0"
            raise ConfigError(f"var {self.var:g} is impossible for mean {self.mean:g}; use {remedy}")

    def quantile(self, share: float) -> float:
        """The ratio that this `share` of the sessions stays under."""
        if self.var == 0:
            return self.mean
        return self.min + (self.max - self.min) * float(self._beta_quantile(share))

    @cached_property
    def _beta_quantile(self) -> Callable[[float], float]:
        from scipy.special import betaincinv

        width = self.max - self.min
        mean, var = (self.mean - self.min) / width, self.var / width**2
        concentration = mean * (1 - mean) / var - 1
        return partial(betaincinv, mean * concentration, (1 - mean) * concentration)


def parse_ratio(value: Any) -> Ratio | None:
    """A `Ratio` from its keys, or from one number for a fixed ratio."""
    return convert({"mean": value} if isinstance(value, Real | str) else value, Ratio | None)
