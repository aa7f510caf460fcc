"""Mixing in the calling process, with numba loops and work that fits the CPU's cache."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch

from onthefly_sim.base.kernels import kernel
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.memory import empty
from onthefly_sim.render.spans import DST, FADE_IN, FADE_OUT, HEAD, LEN, SRC, TAIL, Operation


@dataclass(frozen=True)
class CpuBackend(Backend):
    is_local = True
    tile_samples = 2**19

    def round_up(self, count: int) -> int:
        return count

    def _add_spans(self, table: np.ndarray, gains: np.ndarray, size: int) -> Operation:
        return Spans(table, gains, size)

    def filter_and_sum(
        self, spectra: torch.Tensor, filters: torch.Tensor, tracks: torch.Tensor, groups: torch.Tensor
    ) -> torch.Tensor:
        sums = empty((len(groups), *filters.shape[1:]), torch.complex64)
        _multiply_add(sums.numpy(), spectra.numpy(), filters.numpy(), tracks.numpy(), groups.numpy())
        return sums


CPU = CpuBackend()


@dataclass(frozen=True)
class Spans:
    table: np.ndarray
    gain: np.ndarray
    size: int

    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        out = empty((self.size,)) if onto is None else onto
        _add_spans(out.numpy(), source.numpy(), self.table, self.gain, 0 if onto is None else self.size)
        return out


@kernel(fastmath={"contract", "nnan", "ninf", "nsz"}, error_model="numpy", nogil=True)
def _add_spans(out: np.ndarray, source: np.ndarray, table: np.ndarray, gains: np.ndarray, ready: int) -> None:
    """`out` past `ready` counts as zero. It is cleared as the spans reach it, while it is in the cache."""
    f = np.float32
    for row in range(len(table)):
        src, dst, length, gain = table[row, SRC], table[row, DST], table[row, LEN], gains[row]
        fade_in, fade_out, head, tail = (
            table[row, FADE_IN],
            table[row, FADE_OUT],
            table[row, HEAD],
            table[row, TAIL],
        )
        if src < 0 or dst < 0 or src + length > len(source) or dst + length > len(out):
            raise IndexError("a span lies outside its source or its output")
        out[ready : dst + length] = 0
        ready = max(ready, dst + length)
        body = min(max(fade_in - head, 0), length)
        fall = max(length - max(fade_out - tail, 0), body)
        samples, sums = source[src + body : src + fall], out[dst + body : dst + fall]
        for at in range(len(sums)):
            sums[at] += gain * f(samples[at])
        rise_rate, fall_rate = f(1 / max(fade_in, 0.5)), f(1 / max(fade_out, 0.5))
        for first, stop in ((0, body), (fall, length)):
            samples, sums = source[src + first : src + stop], out[dst + first : dst + stop]
            before, after = f(head + first + 0.5), f(tail + length - first - 0.5)
            for at in range(len(sums)):
                step = f(np.int32(at))
                x = min(min((before + step) * rise_rate, (after - step) * fall_rate), f(1)) * f(math.pi / 2)
                # The sine's series, which unlike a call to sin() runs on whole vectors.
                y = x * x
                series = f(1 / 120) - y * (f(1 / 5040) - y * (f(1 / 362880) - y * f(1 / 39916800)))
                sums[at] += gain * f(samples[at]) * x * (f(1) - y * (f(1 / 6) - y * series))
    out[ready:] = 0


@kernel(nogil=True)
def _multiply_add(
    sums: np.ndarray, spectra: np.ndarray, filters: np.ndarray, tracks: np.ndarray, groups: np.ndarray
) -> None:
    for group in range(len(groups)):
        for channel in range(sums.shape[1]):
            total = sums[group, channel]
            for block in range(groups[group], groups[group + 1] if group + 1 < len(groups) else len(spectra)):
                spectrum, rir = spectra[block], filters[tracks[block], channel]
                if block == groups[group]:
                    for at in range(len(total)):
                        total[at] = spectrum[at] * rir[at]
                else:
                    for at in range(len(total)):
                        total[at] += spectrum[at] * rir[at]
