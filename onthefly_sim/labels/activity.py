"""Arithmetic on a timeline: int64 [segments, 3] of column, start and end, in order of start."""

import numpy as np
from numba import njit


def union(timeline: np.ndarray) -> np.ndarray:
    """A timeline in column 0 that covers each instant with somebody active exactly once."""
    merged = np.zeros_like(timeline)
    merged[:, 2] = np.maximum.accumulate(timeline[:, 2])
    merged[:, 1] = timeline[:, 1]
    np.maximum(merged[1:, 1], merged[:-1, 2], out=merged[1:, 1])
    return merged


def ratios(timeline: np.ndarray, length: int) -> tuple[float, float]:
    """Silence over `length`, and overlap over the time with speech."""
    speech, overlap = _speech_and_overlap(timeline)
    return 1 - speech / length, overlap / max(speech, 1)


@njit(cache=True)
def _speech_and_overlap(timeline: np.ndarray) -> tuple[int, int]:
    speech = overlap = latest = second = 0
    for row in range(len(timeline)):
        start, end = timeline[row, 1], timeline[row, 2]
        speech += max(0, end - max(start, latest))
        overlap += max(0, min(end, latest) - max(start, second))
        latest, second = max(end, latest), max(second, min(end, latest))
    return speech, overlap


@njit(cache=True)
def add_coverage(timeline: np.ndarray, lows: np.ndarray, highs: np.ndarray, out: np.ndarray) -> None:
    """Add to float32 `out` [frames, columns] the share of each window [low, high) that a column is active in.

    Both `lows` and `highs` rise. Windows may overlap or leave gaps.
    """
    first = 0
    for row in range(len(timeline)):
        column, start, end = timeline[row, 0], timeline[row, 1], timeline[row, 2]
        while first < len(highs) and highs[first] <= start:
            first += 1
        frame = first
        while frame < len(lows) and lows[frame] < end:
            covered = min(end, highs[frame]) - max(start, lows[frame])
            out[frame, column] += covered / (highs[frame] - lows[frame])
            frame += 1
