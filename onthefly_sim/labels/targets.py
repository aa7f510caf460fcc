"""Frame targets: their settings, and the one place where time becomes frames."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from onthefly_sim.base.settings import Settings
from onthefly_sim.labels.activity import add_coverage, union


@dataclass(frozen=True)
class Targets(Settings):
    """Frame i covers [i, i + 1) * `frame_shift` seconds.

    A soft target is the share of the frame in which the speaker is active, and a hard one is 1 where
    that share is at least a half. `width` fixes the size of the speaker axis.
    """

    frame_shift: float = 0.08
    soft: bool = False
    width: int | None = None

    def check(self) -> None:
        self.require("frame_shift", 1 / 48_000)
        self.require("width", 1, 256)

    def frames(
        self, timelines: Sequence[np.ndarray], lengths: Sequence[int], sample_rate: int, width: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """float32 targets [batch, frames, width] and VAD [batch, frames], and int64 frame counts."""
        windows = [_windows(length, self.frame_shift * sample_rate) for length in lengths]
        counts = np.array([len(lows) for lows, _ in windows], np.int64)
        speakers = np.zeros((len(timelines), counts.max(), width), np.float32)
        vad = np.zeros((len(timelines), counts.max(), 1), np.float32)
        for row, (timeline, (lows, highs)) in enumerate(zip(timelines, windows, strict=True)):
            add_coverage(timeline, lows, highs, speakers[row])
            add_coverage(union(timeline), lows, highs, vad[row])
        for shares in (speakers, vad):
            shares[:] = np.minimum(shares, 1) if self.soft else shares >= 0.5
        return speakers, vad[..., 0], counts


@lru_cache(maxsize=8)
def _windows(length: int, hop: float) -> tuple[np.ndarray, np.ndarray]:
    edges = np.minimum(np.rint(np.arange(math.ceil((length - 0.5) / hop) + 1) * hop), length).astype(np.int64)
    return edges[:-1], np.maximum(edges[1:], edges[:-1] + 1)
