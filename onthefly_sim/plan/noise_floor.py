"""The steady background under a whole session."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onthefly_sim.base.settings import Range

# Fresh random samples for a whole session would cost more than its mix. Each session gets one loop
# of its own spectrum, played in pieces that start anywhere in it and cross-fade.
LOOP, CROSSFADE = 2**13, 128


@dataclass(frozen=True, eq=False)
class NoiseFloor:
    """White noise at a drawn level, raised wherever a random recording of the corpus has more background.

    That recording is not one of the session's own, or the pauses would tell who speaks.

    Attributes:
        power: Mean square of the white part, with full scale at 1.
        room_tone: float64 [bands] of power between `store.layout.BACKGROUND_EDGES_HZ`, or None.
        draws: float64 [channels, pieces] in [0, 1): each piece's sign and place in the loop.
    """

    power: float
    room_tone: np.ndarray | None
    draws: np.ndarray


def draw_noise_floor(
    rng: np.random.Generator,
    level_db: Range,
    room_tones: tuple[np.ndarray, np.ndarray] | None,
    speech_level: float | None,
    length: int,
    channels: int,
) -> NoiseFloor:
    """`room_tones` are as in `CorpusSample`. Without a `speech_level`, they stay as they were recorded."""
    power = 10 ** (rng.uniform(*level_db) / 10)
    draws, tone = rng.random((channels, -(-length // (LOOP - CROSSFADE)))), None
    if room_tones:
        row = int(rng.random() * len(room_tones[0]))
        tone = room_tones[0][row] * (speech_level or room_tones[1][row]) ** 2
    return NoiseFloor(power, tone, draws)
