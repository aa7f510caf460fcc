"""Microphone arrays: where each microphone sits and what it picks up from each direction."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Range, Settings

MAX_MICROPHONES = 64

Point = tuple[float, float, float]

# A first-order pattern is share + (1 - share) * cos(angle from the front).
_OMNI_SHARE = {"omni": 1.0, "subcardioid": 0.75, "cardioid": 0.5, "hypercardioid": 0.25, "figure_eight": 0.0}


@dataclass(frozen=True)
class Microphones(Settings):
    """One microphone or an array. Lengths are metres and angles degrees.

    Attributes:
        count: How many. With measured responses, the channels to take from each file.
        layout: A line along x, or a horizontal circle that starts on the x axis.
        spacing: Between neighbours on a line.
        radius: Of a circle.
        coordinates: [x, y, z] of each microphone from the array's origin, instead of a layout.
        directivity: The pattern of every microphone.
        facing: Each microphone's azimuth, from x towards y. None: outward on a circle, else along y.
        height: Of the array's origin above the floor.
        position: A fixed [x, y, z] for the origin, from a corner of the room, with the array not
            turned. None: a new place and turn in each room.
    """

    count: int | None = None
    layout: Literal["linear", "circular"] = "linear"
    spacing: float = 0.05
    radius: float = 0.1
    coordinates: tuple[Point, ...] | None = None
    directivity: Literal["omni", "subcardioid", "cardioid", "hypercardioid", "figure_eight"] = "omni"
    facing: tuple[float, ...] | None = None
    height: Range = (0.7, 1.5)
    position: Point | None = None

    def check(self) -> None:
        self.require("count", 1, MAX_MICROPHONES)
        for name in ("spacing", "radius", "height"):
            self.require(name, 0.001)
        if not 1 <= self.channels <= MAX_MICROPHONES:
            raise ConfigError(f"coordinates: {self.channels} points; give 1 to {MAX_MICROPHONES}")
        if self.count not in (None, self.channels):
            raise ConfigError(
                f"count: {self.count}, but there are {self.channels} coordinates; leave count out"
            )
        if self.facing is not None and len(self.facing) not in (1, self.channels):
            raise ConfigError(
                f"facing: {len(self.facing)} angles for {self.channels} microphones; give one, or one each"
            )

    @property
    def channels(self) -> int:
        return (self.count or 1) if self.coordinates is None else len(self.coordinates)

    def offsets(self) -> np.ndarray:
        """float64 [channels, 3]: metres from the array's origin, before the array is turned."""
        if self.coordinates is not None:
            return np.array(self.coordinates)
        if self._is_ring:
            return self.radius * horizontal(self._ring_angles)
        return np.outer(np.arange(self.channels) - (self.channels - 1) / 2, [self.spacing, 0, 0])

    @property
    def omni_share(self) -> float:
        return _OMNI_SHARE[self.directivity]

    def fronts(self, turn: float = 0.0) -> np.ndarray:
        """Where the microphones face, as unit vectors [channels, 3], with the array turned `turn` radians."""
        if self.facing is not None:
            azimuths = np.radians(self.facing)
        else:
            azimuths = self._ring_angles if self._is_ring else np.array([np.pi / 2])
        return horizontal(np.broadcast_to(azimuths + turn, self.channels))

    def pickup(self, directions: np.ndarray, turn: float) -> np.ndarray:
        """Gains [..., channels, n] for sound that comes from unit `directions` [..., channels, n, 3]."""
        return self.omni_share + (1 - self.omni_share) * (directions @ self.fronts(turn)[:, :, None])[..., 0]

    @property
    def _is_ring(self) -> bool:
        return self.layout == "circular" and self.coordinates is None and self.channels > 1

    @property
    def _ring_angles(self) -> np.ndarray:
        return np.linspace(0, 2 * np.pi, self.channels, endpoint=False)


def horizontal(azimuths: np.ndarray) -> np.ndarray:
    """Unit vectors [n, 3] for azimuths in radians."""
    return np.stack([np.cos(azimuths), np.sin(azimuths), np.zeros_like(azimuths)], axis=-1)
