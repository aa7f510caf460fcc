"""The resampling filter: `step` samples in for every `period` samples out.

Output sample i lies at input position reach + i * step / period. The pattern repeats in frames, so the
whole filter is one matrix. A GPU multiplies by it; the CPU visits only the band of it that is not zero.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from onthefly_sim.base.kernels import kernel
from onthefly_sim.io.audio_buffer import PADDING
from onthefly_sim.render.simd import LANES, WINDOWS, products

ZERO_CROSSINGS = 24
CUTOFF = 0.92
"""Of the lower Nyquist frequency. With the window below, the stop band begins at Nyquist, 70 dB down."""
LEAST_OUTPUTS = 2 * LANES


def reach(step: np.ndarray | int, period: np.ndarray | int) -> np.ndarray:
    """The input samples that the filter reads on each side; none where nothing is resampled."""
    return np.minimum(ZERO_CROSSINGS * np.maximum(step, period) // period, PADDING - 8) * (step != period)


@lru_cache
def frame(step: int, period: int) -> tuple[int, int]:
    """The samples in and out of one frame. Short frames are repeated to fill whole vectors."""
    common = math.gcd(step, period)
    advance, outputs = step // common, period // common
    least = -(-LEAST_OUTPUTS // outputs)
    repeats = min(range(least, 2 * least), key=lambda count: (-count * outputs % LANES) / count)
    return advance * repeats, outputs * repeats


@dataclass(frozen=True)
class Matrix:
    """The filter for any device. `weights` is float32 [advance + 2 * reach, outputs]."""

    weights: torch.Tensor
    advance: int

    def add(self, rows: torch.Tensor, onto: torch.Tensor) -> None:
        """Add float32 `rows` [n, whole frames + 2 * reach], resampled, to as much of `onto` [n, samples]."""
        frames = rows.unfold(1, len(self.weights), self.advance)
        with _full_precision():
            onto += (frames.flatten(0, 1).contiguous() @ self.weights).view(len(rows), -1)[:, : onto.shape[1]]


@dataclass(frozen=True)
class Bands:
    """The same filter for the CPU, where a sample's rounding does not depend on its place.

    Attributes:
        weights: float32 [bands, taps, LANES]: blocks of the matrix that together hold all of it.
        corners: int64 [bands, 2]: the row and column at which each begins.
    """

    weights: np.ndarray
    corners: np.ndarray
    advance: int
    outputs: int

    def add(self, rows: torch.Tensor, onto: torch.Tensor) -> None:
        """As `Matrix.add`. Rows of any length are read as if zeros followed."""
        for samples, sums in zip(rows.numpy(), onto.numpy(), strict=True):
            _add_resampled(sums, samples, self.weights, self.corners, self.advance, self.outputs)


Polyphase = Matrix | Bands


@lru_cache(maxsize=128)
def polyphase(step: int, period: int, portable: bool) -> Polyphase:
    """A filter that runs on any device if `portable`, and otherwise fastest on the CPU."""
    (advance, outputs), half = frame(step, period), int(reach(step, period))
    distance = np.arange(-half, advance + half)[:, None] - np.arange(outputs) * step / period
    window = np.i0(7.0 * np.sqrt(np.maximum(1 - (distance / half) ** 2, 0))) * (np.abs(distance) < half)
    weights = np.sinc(CUTOFF * min(1.0, period / step) * distance) * window
    weights = (weights / weights.sum(axis=0)).astype(np.float32)
    if portable:
        return Matrix(torch.from_numpy(weights), advance)
    taps = min(2 * half + -(-(LANES - 1) * step // period), len(weights))
    bands, corners = [], []
    for first in range(0, outputs, LANES):
        # The last band moves back to end with the frame.
        column = min(first, outputs - LANES)
        row = min(column * step // period + 1, len(weights) - taps)
        bands.append(weights[row : row + taps, column : column + LANES])
        corners.append((row, column))
    # torch aligns its memory to cache lines, which the vector loads need for their full speed.
    return Bands(
        torch.tensor(np.array(bands), device="cpu").numpy(), np.array(corners, np.int64), advance, outputs
    )


@kernel(nogil=True)
def _add_resampled(
    sums: np.ndarray,
    samples: np.ndarray,
    weights: np.ndarray,
    corners: np.ndarray,
    advance: int,
    outputs: int,
) -> None:
    reads, writes = (WINDOWS - 1) * advance + corners[-1, 0] + weights.shape[1], WINDOWS * outputs
    # Bands jump about, so they are summed in the cache. The vector code checks no bounds, hence `end`.
    total, end = np.empty(writes, np.float32), np.zeros(reads, np.float32)
    for block in range(-(-len(sums) // writes)):
        source, target = samples[block * WINDOWS * advance :][:reads], sums[block * writes :][:writes]
        if len(source) < reads:
            for at in range(reads):
                end[at] = source[at] if at < len(source) else 0
            source = end
        for band in range(len(weights)):
            products(total, corners[band, 1], outputs, source, corners[band, 0], advance, weights[band])
        for at in range(len(target)):
            target[at] += total[at]


@contextmanager
def _full_precision() -> Iterator[None]:
    """Training scripts often allow TF32 or bfloat16 products, whose error would be audible."""
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    lowered = [
        (backend, backend.fp32_precision)
        for backend in backends
        if backend.fp32_precision not in ("ieee", "none")
    ]
    for backend, _ in lowered:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in lowered:
            backend.fp32_precision = precision
