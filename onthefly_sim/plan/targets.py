"""The length and ratios that one session aims at."""

from __future__ import annotations

from dataclasses import dataclass

from onthefly_sim.base.randomness import Dimension, Key
from onthefly_sim.base.settings import between
from onthefly_sim.config.config import Config

# Between two stages, one stage's speakers may meet the other's length. With less, it is cropped instead.
ENOUGH_SECONDS_PER_SPEAKER = 1.0


@dataclass(frozen=True)
class SessionTargets:
    """Seconds before and after cropping, and the two ratios; None where a ratio is not steered."""

    duration: float
    crop: float | None
    silence: float | None
    overlap: float | None

    @classmethod
    def draw(cls, config: Config, key: Key) -> SessionTargets:
        draws = key.low_discrepancy
        crop_draw = draws[Dimension.DURATION]
        if isinstance(config.crop, tuple) and isinstance(config.duration, tuple):
            crop_draw = key.stream("crop length").random()
        return cls(
            between(config.duration, draws[Dimension.DURATION]),
            config.crop and between(config.crop, crop_draw),
            config.silence.quantile(draws[Dimension.SILENCE]) if config.silence else None,
            config.overlap.quantile(draws[Dimension.OVERLAP]) if config.overlap else None,
        )

    @property
    def delivered(self) -> float:
        """Seconds."""
        return self.crop or self.duration

    def toward(self, other: SessionTargets, share: float, speakers: int) -> SessionTargets:
        """The targets `share` of the way to `other`, for up to this many speakers."""

        def moved(own: float, theirs: float | None) -> float:
            return own if theirs is None else own + share * (theirs - own)

        least = min(self.duration, speakers * ENOUGH_SECONDS_PER_SPEAKER)
        duration = max(moved(self.duration, other.duration), least)
        delivered = moved(self.delivered, other.delivered)
        return SessionTargets(
            duration,
            delivered if delivered < duration else None,
            None if self.silence is None else moved(self.silence, other.silence),
            None if self.overlap is None else moved(self.overlap, other.overlap),
        )
