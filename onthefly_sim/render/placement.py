"""The mixer's one primitive: add stretches of a flat source into a flat output, with gains and fades.

Speech, noise, the floor, resampler input and overlap-add all go through it. On the CPU one fused loop
does it. On a GPU a Triton kernel does, or else a fixed handful of torch calls, in rows. Neither needs
atomics or a host sync.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from onthefly_sim.base.kernels import kernel
from onthefly_sim.render import fused
from onthefly_sim.render.memory import bucket, zeros

# Columns of a stretch. HEAD and TAIL are the samples of its clip that lie before and after it, so
# that the parts of a split clip carry on one fade.
SRC, DST, LEN, FADE_IN, FADE_OUT, HEAD, TAIL = range(7)
ROW = 256
"""Samples in a row. A source needs this many spare samples at both ends."""


def stretches(
    source: np.ndarray, destination: np.ndarray, length: np.ndarray, fades: np.ndarray | int = 0
) -> np.ndarray:
    """int64 [stretches, 7] of whole clips. `fades` is [stretches, 2] of samples, in and out."""
    table = np.zeros((len(source), 7), np.int64)
    table[:, SRC], table[:, DST], table[:, LEN], table[:, FADE_IN:HEAD] = source, destination, length, fades
    return table


@dataclass(frozen=True)
class Stretches:
    """A placement for the CPU: int64 [stretches, 7] and float32 gains, into `size` samples."""

    table: np.ndarray
    gain: np.ndarray
    size: int

    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        """float32 [size]: `onto`, or zeros, with stretches of int16 or float32 `source` added in place."""
        out = zeros(self.size) if onto is None else onto
        _add_stretches(out.numpy(), source.numpy(), self.table, self.gain)
        return out


@dataclass(frozen=True)
class Rows:
    """The same placement for any device, as runs of rows on the output's grid.

    Attributes:
        runs: int64 [runs, 9]. Row i of all rows goes to output row i + runs[0] and is read from
            runs[1] samples further on; the rest is its stretch. Runs that need an envelope come first.
        ends: int64 [runs]: the running count of rows.
        reached: int64 [stretches]: the furthest end so far. The first runs are each stretch once, by DST.
    """

    runs: torch.Tensor
    ends: torch.Tensor
    reached: torch.Tensor
    gain: torch.Tensor
    edge_rows: int
    rows: int
    size: int

    @classmethod
    def of(cls, table: np.ndarray, gain: np.ndarray, size: int) -> Rows:
        order = np.argsort(table[:, DST], kind="stable")
        table, gain = table[order], gain[order]
        start, stop = table[:, DST], table[:, DST] + table[:, LEN]
        first, last = start // ROW, -(-stop // ROW)
        body = np.minimum(-(-(start + np.maximum(table[:, FADE_IN] - table[:, HEAD], 0)) // ROW), last)
        tail = np.maximum((stop - np.maximum(table[:, FADE_OUT] - table[:, TAIL], 0)) // ROW, body)
        counts = np.concatenate([body - first, last - tail, tail - body, [0]])
        # A last, silent run fills the rows up to a bucket.
        rows = bucket(int(counts.sum()) + 1)
        counts[-1] = rows - counts.sum()
        ends = np.cumsum(counts)
        runs = np.zeros((len(counts), 9), np.int64)
        runs[:-1, 2:] = np.tile(table, (3, 1))
        runs[:, 0] = np.concatenate([first, tail, body, [0]]) - (ends - counts)
        runs[:, 1] = runs[:, 2 + SRC] - runs[:, 2 + DST]
        gains = np.concatenate([gain, gain, gain, [0]], dtype=np.float32)
        edge_rows = min(bucket(int(counts[: 2 * len(table)].sum())), rows)
        reached = torch.from_numpy(np.maximum.accumulate(stop))
        return cls(
            torch.from_numpy(runs),
            torch.from_numpy(ends),
            reached,
            torch.from_numpy(gains),
            edge_rows,
            rows,
            size,
        )

    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        """As `Stretches.add`."""
        if kernels := fused.kernels_for(source.device):
            out = source.new_empty(self.size, dtype=torch.float32) if onto is None else onto
            kernels.add_stretches(out, source, self.runs[:, 2:], self.gain, self.reached, onto is None)
            return out
        out_rows = -(-self.size // ROW)
        count = torch.arange(max(self.rows, out_rows), device=source.device)
        run = torch.searchsorted(self.ends, count[: self.rows], right=True)
        runs = self.runs[run]
        destination = (count[: self.rows] + runs[:, 0]).clamp_(max=out_rows - 1)
        position = destination * ROW
        rows = source.unfold(0, ROW, 1)[(position + runs[:, 1]).clamp_(0, len(source) - ROW)].float()
        rows[: self.edge_rows] *= _envelopes(runs[: self.edge_rows, 2:], position[: self.edge_rows])
        destination, order = destination.sort(stable=True)
        bags = torch.searchsorted(destination, count[:out_rows])
        out = embedding_bag(order, rows, bags, mode="sum", per_sample_weights=self.gain[run[order]])
        return out.view(-1)[: self.size] if onto is None else onto.add_(out.view(-1)[: self.size])


Placement = Stretches | Rows


def placement(table: np.ndarray, gain: np.ndarray | float, size: int, portable: bool) -> Placement:
    """A placement that runs on any device if `portable`, and otherwise fastest on the CPU."""
    gains = np.empty(len(table), np.float32)
    gains[:] = gain
    return Rows.of(table, gains, size) if portable else Stretches(table, gains, size)


def _envelopes(table: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
    """float32 [rows, ROW]: the fades of each row's stretch, and 0 outside it."""
    _, start, length, fade_in, fade_out, head, tail = table[:, :, None].unbind(1)
    elapsed = (position[:, None] - start).int() + torch.arange(ROW, dtype=torch.int32, device=table.device)
    left = length.int() - 1 - elapsed
    rising = (elapsed + (head.float() + 0.5)) / fade_in.float().clamp(min=0.5)
    falling = (left + (tail.float() + 0.5)) / fade_out.float().clamp(min=0.5)
    ramp = torch.minimum(rising, falling).clamp_(max=1).mul_(math.pi / 2).sin_()
    return ramp.mul_(torch.minimum(elapsed, left) >= 0)


@kernel(fastmath={"contract", "nnan", "ninf", "nsz"}, error_model="numpy", nogil=True)
def _add_stretches(out: np.ndarray, source: np.ndarray, table: np.ndarray, gains: np.ndarray) -> None:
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
            raise IndexError("a stretch lies outside its source or its output")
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
