"""Speech for a session with a higher rate than its stores: mixed at their rate, then upsampled.

Such speech has nothing above the stores' band, so the extra samples would only make its rooms dearer.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from onthefly_sim.io.audio_buffer import LENGTH, START, Clips
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.memory import empty_on, zeros
from onthefly_sim.render.polyphase import Polyphase, polyphase
from onthefly_sim.render.routing import Indices, Rirs, Router
from onthefly_sim.render.spans import DST, ROW, Operation, add_all, spans


def at_lower_rate(clips: Clips, low: int, high: int) -> Clips:
    """The clips with their times rounded to `low` samples for every `high`."""
    if low == high:
        return clips
    table = clips.table.copy()
    table[:, START:] = (table[:, START:] * low + high // 2) // high
    table[:, LENGTH] = np.maximum(table[:, LENGTH], 1)
    return replace(clips, table=table)


@dataclass(frozen=True)
class Upsampling:
    """Operations at the lower rate into rows of `frames` in all, the filter, and the add of its rows."""

    operations: list[Operation]
    frames: int
    filter: Polyphase
    into_output: Operation

    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        size = self.frames * self.filter.inputs
        low = empty_on(source.device, size + 2 * self.filter.margin).zero_()
        add_all(self.operations, source, low[:size])
        high = empty_on(source.device, self.frames * self.filter.outputs + 2 * ROW)
        high[:ROW] = high[-ROW:] = 0
        self.filter.apply(low, high[ROW:-ROW])
        return self.into_output.add(high, onto)


class UpsamplingRouter(Router):
    """For spans and RIRs that have `low` samples for every `high` of the output."""

    def __init__(self, rows: int, channels: int, samples: int, backend: Backend, low: int, high: int) -> None:
        self._low, self._high, self._filter = low, high, polyphase(low, high)
        self._high_shape = rows, channels, samples
        self._lengths = np.zeros(rows, np.int64)
        super().__init__(rows, channels, self._frames(samples) * self._filter.inputs, backend)

    def _frames(self, length: int) -> int:
        """That hold `length` samples of the output and both margins."""
        return -(-length // self._filter.outputs) - (-2 * self._filter.margin // self._filter.inputs)

    def at_own_rate(self, rirs: Rirs) -> Rirs:
        """With the filter's ringing at both ends."""
        taps, chosen, delay = rirs
        resampler, common = polyphase(self._high, self._low), math.gcd(self._low, self._high)
        # Whole periods of the ratio before the direct path put it on a sample of both rates.
        periods = -(-(delay + resampler.margin) * common // self._high)
        first = resampler.margin + periods * self._high // common - delay
        count, frames = taps[..., 0].size, -(-(first + taps.shape[2]) // resampler.inputs)
        high = zeros(count * frames * resampler.inputs + 2 * resampler.margin)
        high.numpy()[: -2 * resampler.margin].reshape(*taps.shape[:2], -1)[
            ..., first : first + taps.shape[2]
        ] = taps
        low = zeros(count * frames * resampler.outputs)
        resampler.apply(high, low)
        kept = -(-(first + taps.shape[2]) * self._low // self._high)
        lowered = low.numpy().reshape(*taps.shape[:2], -1)[..., :kept] * np.float32(self._high / self._low)
        return Rirs(lowered, chosen, periods * self._low // common)

    def send(self, table: np.ndarray, gain: np.ndarray, row: Indices, rirs: Rirs | None, length: int) -> None:
        table = table.copy()
        table[:, DST] += self._filter.margin
        self._lengths[row] = length
        super().send(table, gain, row, rirs, self._frames(length) * self._filter.inputs)

    def operations(self) -> list[Operation]:
        rows, channels, samples = self._high_shape
        lengths, frames = self._lengths.repeat(channels), self._frames(samples)
        used = np.flatnonzero(lengths)
        table = spans(ROW + used * frames * self._filter.outputs, used * samples, lengths[used])
        into_output = self._backend.add_spans(table, 1.0, rows * channels * samples)
        return [Upsampling(super().operations(), len(lengths) * frames, self._filter, into_output)]
