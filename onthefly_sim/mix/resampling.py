"""Clips at another speed or sample rate, brought to the session's rate by one matrix product per ratio."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from onthefly_sim.base.tape import GUARD
from onthefly_sim.mix.memory import bucket, zeros
from onthefly_sim.mix.placement import ROW, Placement, placement, stretches

ZERO_CROSSINGS = 24
CUTOFF = 0.92
"""Of the lower Nyquist frequency. With the window below, the stop band begins at Nyquist, 70 dB down."""


def reach(steps: np.ndarray, period: int) -> np.ndarray:
    """The tape samples that the filter reads on each side of a clip; none where nothing is resampled."""
    return np.minimum(ZERO_CROSSINGS * np.maximum(steps, period) // period, GUARD - 8) * (steps != period)


def tape_span(lengths: np.ndarray, steps: np.ndarray, period: int) -> np.ndarray:
    """The tape samples that clips of these session lengths read, `reach` included."""
    return -(-lengths * steps // period) + 2 * reach(steps, period)


@dataclass(frozen=True)
class Group:
    """The clips of one ratio, lined up in frames of `advance` tape samples.

    `kernel` is float32 [advance + 2 * reach, session samples per frame], or None for ratio 1.
    """

    line_up: Placement
    kernel: torch.Tensor | None
    advance: int
    first: int
    frames: int


@dataclass(frozen=True)
class Resampling:
    groups: list[Group]
    size: int

    def apply(self, source: torch.Tensor) -> torch.Tensor:
        """float32 [size]: a new source that holds every clip at the session's rate."""
        out = zeros(self.size) if source.is_cpu else source.new_zeros(self.size, dtype=torch.float32)
        for group in self.groups:
            if group.kernel is None:
                group.line_up.add(source, out[group.first : group.first + group.frames])
                continue
            window, outputs = group.kernel.shape
            frames = group.line_up.add(source).unfold(0, window, group.advance)
            target = out[group.first : group.first + group.frames * outputs].view(-1, outputs)
            with _full_precision():
                torch.mm(frames.contiguous(), group.kernel, out=target)
        return out


def plan_resampling(
    sources: np.ndarray, lengths: np.ndarray, steps: np.ndarray, period: int, portable: bool
) -> tuple[Resampling, np.ndarray]:
    """The resampling of clips that start at `sources`, and where each starts in its result."""
    groups, starts, first = [], np.empty_like(sources), ROW
    for step in np.unique(steps).tolist():
        rows = np.flatnonzero(steps == step)
        half = int(reach(steps[rows[0]], period))
        kernel = None if step == period else _kernel(step, period, half)
        advance, outputs = (1, 1) if kernel is None else (len(kernel) - 2 * half, kernel.shape[1])
        spans = tape_span(lengths[rows], steps[rows], period)
        counts = -(-spans // advance)
        offsets, frames = (
            np.cumsum(counts) - counts,
            bucket(int(counts.sum())) if portable else int(counts.sum()),
        )
        table = stretches(sources[rows] - half, offsets * advance, spans)
        groups.append(
            Group(
                placement(table, 1.0, frames * advance + 2 * half, portable), kernel, advance, first, frames
            )
        )
        starts[rows] = first + offsets * outputs
        first += frames * outputs
    return Resampling(groups, first + ROW), starts


@lru_cache(maxsize=64)
def _kernel(step: int, period: int, half: int) -> torch.Tensor:
    common = math.gcd(step, period)
    repeats = -(-32 * common // period)
    advance, outputs = step // common * repeats, period // common * repeats
    distance = np.arange(-half, advance + half)[:, None] - np.arange(outputs) * step / period
    band = CUTOFF * min(1.0, period / step)
    window = np.i0(7.0 * np.sqrt(np.maximum(1 - (distance / half) ** 2, 0))) * (np.abs(distance) < half)
    kernel = np.sinc(band * distance) * window
    return torch.from_numpy((kernel / kernel.sum(axis=0)).astype(np.float32))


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
