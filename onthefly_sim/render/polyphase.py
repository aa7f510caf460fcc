"""The resampling filter: `down` samples in for every `up` samples out.

Output sample i lies at input position margin + i * down / up. The pattern repeats in frames, so the
whole filter is one matrix, of which only a band is not zero.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from onthefly_sim.io.audio_buffer import PADDING

ZERO_CROSSINGS = 24
CUTOFF = 0.92
"""Of the lower Nyquist frequency. With the window below, the stop band begins at Nyquist, 70 dB down."""
BLOCK_OUTPUTS = 32


def margin(down: np.ndarray | int, up: np.ndarray | int) -> np.ndarray:
    """The input samples that the filter reads on each side; none where nothing is resampled."""
    return np.minimum(ZERO_CROSSINGS * np.maximum(down, up) // up, PADDING - 8) * (down != up)


@dataclass(frozen=True)
class Polyphase:
    """A frame takes `inputs` samples and `margin` on each side, and gives `outputs`.

    Attributes:
        blocks: float32 [blocks, taps, BLOCK_OUTPUTS]: the band of the matrix, column by column.
        first_taps: The input sample of a frame at which each block begins.
    """

    inputs: int
    outputs: int
    margin: int
    blocks: torch.Tensor
    first_taps: list[int]

    def apply(self, source: torch.Tensor, out: torch.Tensor) -> None:
        """Fill flat `out`, of whole frames, from flat float32 `source`, of as many and both margins."""
        frames = source.unfold(0, self.inputs + 2 * self.margin, self.inputs)
        columns = out.view(len(frames), self.outputs).split(BLOCK_OUTPUTS, 1)
        with _full_precision():
            for block, first, part in zip(self.blocks, self.first_taps, columns, strict=True):
                part.addmm_(frames[:, first : first + len(block)], block[:, : part.shape[1]], beta=0)


@lru_cache(maxsize=128)
def polyphase(down: int, up: int) -> Polyphase:
    half, common = int(margin(down, up)), math.gcd(down, up)
    taps = 2 * half + -(-(BLOCK_OUTPUTS - 1) * down // up)
    # With frames at least as long as a block, BLAS reads the windows where they lie.
    least = -(-taps * common // down)
    repeats = min(range(least, 2 * least), key=lambda count: (-count * up // common % BLOCK_OUTPUTS) / count)
    inputs, outputs = repeats * down // common, repeats * up // common
    distance = np.arange(-half, inputs + half)[:, None] - np.arange(outputs) * down / up
    window = np.i0(7.0 * np.sqrt(np.maximum(1 - (distance / half) ** 2, 0))) * (np.abs(distance) < half)
    weights = np.sinc(CUTOFF * min(1.0, up / down) * distance) * window
    weights = np.pad(weights / weights.sum(axis=0), ((0, 0), (0, BLOCK_OUTPUTS))).astype(np.float32)
    columns = range(0, outputs, BLOCK_OUTPUTS)
    firsts = [min(column * down // up + 1, len(weights) - taps) for column in columns]
    blocks = [
        weights[row:, column:][:taps, :BLOCK_OUTPUTS] for row, column in zip(firsts, columns, strict=True)
    ]
    return Polyphase(inputs, outputs, half, torch.from_numpy(np.array(blocks)), firsts)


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
        with torch.autocast("cpu", enabled=False):
            yield
    finally:
        for backend, precision in lowered:
            backend.fp32_precision = precision
