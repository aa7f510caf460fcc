"""The `reverb` section of a config."""

from dataclasses import dataclass, field

import numpy as np

from onthefly_sim.acoustics.microphones import Microphones
from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Range, Settings, plain

SPEED_OF_SOUND = 343.0
MAX_POSITIONS = 64
WALL_CLEARANCE = 0.01
"""Metres that every microphone keeps from the walls, the floor and the ceiling."""


@dataclass(frozen=True)
class Reverb(Settings):
    """A room per session, with a position per speaker. Lengths are metres.

    Attributes:
        prob: The share of sessions with reverb.
        rt60: Seconds for sound to decay by 60 dB.
        source: A folder or lhotse manifest of measured responses, instead of simulated rooms.
        move_prob: The chance that a speaker has moved since their last turn.
        move_distance: The furthest that a move goes; None for any free position in the room.
        microphones: One microphone or an array.
        length, width, height: The room along x, y and z.
        wall_margin: How far speakers and the array's origin keep from the four walls.
        distance: From a speaker to the array's origin.
        speaker_height: Of a mouth above the floor.
        speaker_spacing: The least distance between two positions.
        rooms: How many rooms the bank holds.
        positions: Positions per room; raised to two more than the largest number of speakers.
        seed: Of the bank. The dataset's seed decides which room a session gets.
    """

    prob: float = 0.5
    rt60: Range = (0.2, 0.7)
    source: str | None = field(default=None, metadata={"path": True})
    move_prob: float = 0.0
    move_distance: float | None = None
    microphones: Microphones = field(default_factory=Microphones)
    length: Range = (3.0, 10.0)
    width: Range = (3.0, 10.0)
    height: Range = (2.5, 4.0)
    wall_margin: float = 0.5
    distance: Range = (0.5, 4.0)
    speaker_height: Range = (1.1, 1.8)
    speaker_spacing: float = 0.3
    rooms: int = 256
    positions: int = 8
    seed: int = 0

    def check(self) -> None:
        self.require("prob", 0, 1)
        self.require("move_prob", 0, 1)
        self.require("move_distance", 0.01)
        if self.move_distance and self.source is not None:
            raise ConfigError("move_distance: measured responses have no known places; leave it out")
        self.require("rt60", 0.01, 10)
        for name in ("length", "width", "height"):
            self.require(name, 0.5, 200)
        for name in ("wall_margin", "speaker_spacing", "seed"):
            self.require(name, 0)
        self.require("distance", 0.05)
        self.require("speaker_height", 0.05)
        self.require("rooms", 1, 100_000)
        self.require("positions", 1, MAX_POSITIONS)
        if self.source is None:
            self._check_decay()
            self._check_array()
            self._check_speakers()
        elif not self.source.strip():
            raise ConfigError("source: is empty; name a folder or manifest, or use null for simulated rooms")

    @property
    def spots(self) -> int:
        """Responses per position: with `move_distance`, a speaker shifts among a few close to each other."""
        return 3 if self.move_distance else 1

    @property
    def sizes(self) -> np.ndarray:
        """float64 [2, 3]: the smallest and the largest room."""
        return np.array([self.length, self.width, self.height]).T

    def _check_decay(self) -> None:
        shortest = shortest_rt60(self.sizes[0])
        if shortest > self.rt60[1]:
            raise ConfigError(
                f"rt60: no room can meet {plain(self.rt60)}: even the smallest, {_spell(self.sizes[0])}, "
                f"rings for {shortest:.3f} s; raise rt60, or lower length, width and height"
            )

    def _check_array(self) -> None:
        array, largest = self.microphones, self.sizes[1]
        offsets = array.offsets()
        if array.position is not None:
            fits = is_inside(offsets + array.position, largest)
        else:
            heights = offsets[:, 2]
            span = np.linalg.norm(offsets[:, None, :2] - offsets[:, :2], axis=-1).max()
            lowest = max(array.height[0], -heights.min())
            fits = span < np.hypot(*largest[:2]) and lowest <= min(
                array.height[1], largest[2] - heights.max()
            )
        if not fits:
            raise ConfigError(
                f"microphones: the array lies outside even the largest room, {_spell(largest)}; check its "
                "position, height, spacing, radius or coordinates (all in metres), or enlarge the room"
            )

    def _check_speakers(self) -> None:
        largest = self.sizes[1]
        if 2 * self.wall_margin >= largest[:2].min():
            raise ConfigError(
                f"wall_margin: {self.wall_margin} leaves no floor in a room of {_spell(largest)}; lower it"
            )
        if self.speaker_height[0] >= largest[2]:
            raise ConfigError(
                f"speaker_height: {plain(self.speaker_height)} is above every ceiling; lower it"
            )
        if self.distance[0] >= np.linalg.norm(largest):
            raise ConfigError(
                f"distance: {plain(self.distance)} does not fit a room of {_spell(largest)}; lower it"
            )


def shortest_rt60(size: np.ndarray) -> float:
    """Sabine's reverberation time, in seconds, of a box whose walls absorb everything."""
    volume_per_surface = 0.5 / np.sum(1 / size)
    return float(24 * np.log(10) / SPEED_OF_SOUND * volume_per_surface)


def is_inside(points: np.ndarray, size: np.ndarray) -> bool:
    """Whether all `points` [n, 3] lie in a room of `size`."""
    return bool(np.all((points >= WALL_CLEARANCE) & (points <= size - WALL_CLEARANCE)))


def _spell(size: np.ndarray) -> str:
    return " x ".join(f"{side:g}" for side in size) + " m"
