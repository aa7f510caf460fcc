"""Clips at another speed or sample rate, brought to the rate at which they are mixed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.memory import empty_on
from onthefly_sim.render.polyphase import Polyphase, margin, polyphase
from onthefly_sim.render.spans import ROW, Operation, spans


def samples_read(lengths: np.ndarray, down: np.ndarray, up: np.ndarray | int) -> np.ndarray:
    """Of the buffer, for clips of these resampled lengths, both margins included."""
    return -(-lengths * down // up) + 2 * margin(down, up)


@dataclass(frozen=True)
class RatioGroup:
    """The clips of one ratio, lined up in frames, and their part of the result. Ratio 1 has no filter."""

    line_up: Operation
    filter: Polyphase | None
    part: slice


@dataclass(frozen=True)
class Resampling:
    groups: list[RatioGroup]
    size: int

    def apply(self, source: torch.Tensor) -> torch.Tensor:
        """float32 [size]: a new source that holds every clip resampled."""
        out = empty_on(source.device, self.size)
        out[:ROW] = out[-ROW:] = 0
        for group in self.groups:
            if group.filter is None:
                group.line_up.add(source, out[group.part].zero_())
            else:
                group.filter.apply(group.line_up.add(source), out[group.part])
        return out


def pack_resampling(
    sources: np.ndarray, lengths: np.ndarray, downs: np.ndarray, ups: np.ndarray, backend: Backend
) -> tuple[Resampling, np.ndarray]:
    """The resampling of clips that start at `sources`, and where each starts in its result."""
    groups, starts, first = [], np.empty_like(sources), ROW
    read = samples_read(lengths, downs, ups)
    for down, up in sorted(set(zip(downs.tolist(), ups.tolist(), strict=True))):
        rows = np.flatnonzero((downs == down) & (ups == up))
        resampler = None if down == up else polyphase(down, up)
        inputs, outputs, half = (
            (resampler.inputs, resampler.outputs, resampler.margin) if resampler else (1, 1, 0)
        )
        counts = -(-read[rows] // inputs)
        ends = counts.cumsum()
        frames = backend.round_up(int(ends[-1]))
        table = spans(sources[rows] - half, (ends - counts) * inputs, read[rows])
        line_up = backend.add_spans(table, 1.0, frames * inputs + 2 * half)
        groups.append(RatioGroup(line_up, resampler, slice(first, first + frames * outputs)))
        starts[rows] = first + (ends - counts) * outputs
        first += frames * outputs
    return Resampling(groups, first + ROW), starts
