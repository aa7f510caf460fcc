"""Draws a room's size and RT60, and where its microphones and speakers stand."""

from dataclasses import dataclass

import numpy as np

from onthefly_sim.acoustics.microphones import horizontal
from onthefly_sim.acoustics.room_settings import WALL_CLEARANCE, Reverb, is_inside, shortest_rt60
from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import plain

_ATTEMPTS = 2000
_CANDIDATES = 512
_NEAREST_MICROPHONE = 0.02


@dataclass(frozen=True, eq=False)
class Layout:
    """One room to simulate. Points are metres from a corner; `turn` is the array's, in radians."""

    size: np.ndarray
    rt60: float
    turn: float
    microphones: np.ndarray
    speakers: np.ndarray


def draw_layout(reverb: Reverb, positions: int, rng: np.random.Generator) -> Layout:
    """A room that meets every range of `reverb`, or a `ConfigError` that names what does not fit."""
    array_fitted = False
    for _ in range(_ATTEMPTS):
        size, rt60 = _draw_shell(reverb, rng)
        origin, turn, microphones = _draw_array(reverb, size, rng)
        if 2 * reverb.wall_margin >= size[:2].min() or not is_inside(microphones, size):
            continue
        array_fitted = True
        speakers = _draw_speakers(reverb, size, origin, microphones, positions, rng)
        if len(speakers) == positions:
            nearby = [_draw_nearby(reverb, size, microphones, speakers, rng) for _ in range(reverb.spots - 1)]
            return Layout(size, rt60, turn, microphones, np.concatenate([speakers, *nearby]))
    rooms = f"rooms that can have rt60 {plain(reverb.rt60)}, with wall_margin {reverb.wall_margin}"
    if not array_fitted:
        raise ConfigError(
            f"reverb: the microphones lie outside the {rooms}; shrink or move the array, or enlarge the room"
        )
    raise ConfigError(
        f"reverb: {positions} positions at distance {plain(reverb.distance)}, speaker_height "
        f"{plain(reverb.speaker_height)} and speaker_spacing {reverb.speaker_spacing} do not fit the "
        f"{rooms}; widen distance, lower speaker_spacing or enlarge the room"
    )


def _draw_nearby(
    reverb: Reverb, size: np.ndarray, microphones: np.ndarray, speakers: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A point within half of `move_distance` of each speaker, so that any two are within all of it."""
    assert reverb.move_distance
    reach = reverb.move_distance / 2 * np.sqrt(rng.random((len(speakers), 1)))
    margin = _margins(reverb)
    points = np.clip(
        speakers + reach * horizontal(rng.uniform(0, 2 * np.pi, len(speakers))), margin, size - margin
    )
    return np.where(_is_clear(points, microphones)[:, None], points, speakers)


def _margins(reverb: Reverb) -> np.ndarray:
    return np.maximum([reverb.wall_margin, reverb.wall_margin, 0], WALL_CLEARANCE)


def _is_clear(points: np.ndarray, microphones: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[:, None] - microphones, axis=-1).min(axis=1) >= _NEAREST_MICROPHONE


def _draw_shell(reverb: Reverb, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """RT60 comes first and the size yields to it, so that RT60 stays uniform over its range."""
    smallest, largest = reverb.sizes
    rt60 = rng.uniform(max(reverb.rt60[0], shortest_rt60(smallest)), reverb.rt60[1])
    extra = rng.uniform(0, largest - smallest)
    while shortest_rt60(smallest + extra) > rt60:
        extra *= 0.8
    return smallest + extra, rt60


def _draw_array(
    reverb: Reverb, size: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float, np.ndarray]:
    array = reverb.microphones
    place, turn = rng.random(3), rng.uniform(0, 2 * np.pi)
    if array.position is not None:
        origin, turn = np.array(array.position), 0.0
    else:
        low = np.array([reverb.wall_margin, reverb.wall_margin, array.height[0]])
        high = np.array([*(size[:2] - reverb.wall_margin), array.height[1]])
        origin = low + place * (high - low)
    axes = np.vstack([horizontal(np.array([turn, turn + np.pi / 2])), [0, 0, 1]])
    return origin, turn, origin + array.offsets() @ axes


def _draw_speakers(
    reverb: Reverb,
    size: np.ndarray,
    origin: np.ndarray,
    microphones: np.ndarray,
    positions: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Up to `positions` points [n, 3]: as many as fit."""
    distance = rng.uniform(*reverb.distance, _CANDIDATES)
    rise = rng.uniform(*reverb.speaker_height, _CANDIDATES) - origin[2]
    reach = np.sqrt(np.maximum(distance**2 - rise**2, 0))
    points = origin + reach[:, None] * horizontal(rng.uniform(0, 2 * np.pi, _CANDIDATES))
    points[:, 2] += rise
    margin = _margins(reverb)
    points = points[(distance >= abs(rise)) & np.all((points >= margin) & (points <= size - margin), axis=1)]
    points = points[_is_clear(points, microphones)]
    chosen: list[np.ndarray] = []
    while len(points) and len(chosen) < positions:
        chosen.append(points[0])
        points = points[1:][np.linalg.norm(points[1:] - points[0], axis=1) >= reverb.speaker_spacing]
    return np.array(chosen)
