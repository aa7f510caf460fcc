"""Clips at another speed or sample rate, brought to the rate at which they are mixed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from onthefly_sim.render.memory import bucket, zeros
from onthefly_sim.render.placement import ROW, Placement, placement, stretches
from onthefly_sim.render.polyphase import Polyphase, frame, polyphase, reach


def buffer_span(lengths: np.ndarray, steps: np.ndarray, period: np.ndarray | int) -> np.ndarray:
    """The buffer samples that are read for clips of these resampled lengths, `reach` included."""
    return -(-lengths * steps // period) + 2 * reach(steps, period)


@dataclass(frozen=True)
class Group:
    """The clips of one ratio, lined up in frames, and their part of the result. Ratio 1 has no filter."""

    line_up: Placement
    filter: Polyphase | None
    part: slice


@dataclass(frozen=True)
class Resampling:
    groups: list[Group]
    size: int

    def apply(self, source: torch.Tensor) -> torch.Tensor:
        """float32 [size]: a new source that holds every clip resampled."""
        out = zeros(self.size) if source.is_cpu else source.new_zeros(self.size, dtype=torch.float32)
        for group in self.groups:
            if group.filter is None:
                group.line_up.add(source, out[group.part])
            else:
                group.filter.add(group.line_up.add(source)[None], out[None, group.part])
        return out


def plan_resampling(
    sources: np.ndarray, lengths: np.ndarray, steps: np.ndarray, periods: np.ndarray, portable: bool
) -> tuple[Resampling, np.ndarray]:
    """The resampling of clips that start at `sources`, and where each starts in its result."""
    groups, starts, first = [], np.empty_like(sources), ROW
    for step, period in sorted(set(zip(steps.tolist(), periods.tolist(), strict=True))):
        rows = np.flatnonzero((steps == step) & (periods == period))
        half = int(reach(step, period))
        advance, outputs = frame(step, period) if half else (1, 1)
        spans = buffer_span(lengths[rows], steps[rows], period)
        counts = -(-spans // advance)
        offsets = np.cumsum(counts) - counts
        frames = bucket(int(counts.sum())) if portable else int(counts.sum())
        table = stretches(sources[rows] - half, offsets * advance, spans)
        groups.append(
            Group(
                placement(table, 1.0, frames * advance + 2 * half, portable),
                polyphase(step, period, portable) if half else None,
                slice(first, first + frames * outputs),
            )
        )
        starts[rows] = first + offsets * outputs
        first += frames * outputs
    return Resampling(groups, first + ROW), starts
