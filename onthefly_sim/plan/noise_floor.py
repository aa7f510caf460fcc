"""The steady background under a whole session."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onthefly_sim.base.settings import Range

# A source's background is continued up to this far under the speech; louder ones are noise, not room tone.
LOUDEST_ROOM_TONE = 10 ** (-18 / 10)
# Fresh random samples for a whole session would cost more than its mix. Each session gets one loop
# of its own spectrum, played in pieces that start anywhere in it and cross-fade.
LOOP, CROSSFADE = 2**15, 256


@dataclass(frozen=True, eq=False)
class Floor:
    """White noise at a drawn level, raised wherever the speakers' own recordings have more background.

    Without the second part, each source's hiss would come and go with its speaker and mark the turns.

    Attributes:
        power: Mean square of the white part, with full scale at 1.
        room_tone: float64 [bands] of power between `store.layout.BACKGROUND_EDGES_HZ`, or None.
        points: float64 [channels, pieces] in [0, 1): each piece's sign and place in the loop.
    """

    power: float
    room_tone: np.ndarray | None
    points: np.ndarray


def draw_floor(
    rng: np.random.Generator, level_db: Range, tone: np.ndarray | None, length: int, channels: int
) -> Floor:
    power = 10 ** (rng.uniform(*level_db) / 10)
    return Floor(power, tone, rng.random((channels, -(-length // (LOOP - CROSSFADE)))))


def room_tone(backgrounds: np.ndarray, columns: np.ndarray, weights: np.ndarray, level: float) -> np.ndarray:
    """Per band, the background of the speaker who brings the most of it.

    `backgrounds` is [clips, bands] of power as played, `columns` says whose clip each is, `weights`
    how long it is, and `level` is the RMS of the session's speech.
    """
    share = (columns == np.arange(columns.max() + 1)[:, None]) * (weights * backgrounds.any(axis=1))
    tone = (share @ backgrounds / np.maximum(share.sum(axis=1, keepdims=True), 1)).max(axis=0)
    return tone * min(1.0, LOUDEST_ROOM_TONE * level**2 / max(tone.sum(), 1e-30))
