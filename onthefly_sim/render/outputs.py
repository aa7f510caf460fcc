"""Which signals a batch holds."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Outputs:
    """What a batch holds besides the mix, and the sizes of its axes.

    Attributes:
        enrollment: Its speakers and samples, if there is any.
    """

    channels: int
    width: int
    stems: bool
    anechoic: bool
    enrollment: tuple[int, int] | None = None

    def shapes(self, batch: int, samples: int) -> dict[str, tuple[int, ...]]:
        """Of each signal. The channel axis exists only for arrays."""
        signal = (samples,) if self.channels == 1 else (self.channels, samples)
        found = {"audio": (batch, *signal)}
        if self.stems:
            found |= {"stems": (batch, self.width, *signal), "noise": (batch, *signal)}
        if self.anechoic:
            found["anechoic"] = (batch, self.width, *signal)
        if self.enrollment:
            found["enrollment"] = (batch, *self.enrollment)
        return found
