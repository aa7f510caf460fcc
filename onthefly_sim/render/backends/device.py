"""Mixing on any device from tables that a worker packed: in Triton kernels, or else in a few torch calls."""

from __future__ import annotations

import math
import sys
import warnings
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from types import ModuleType

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.memory import bucket
from onthefly_sim.render.spans import DST, FADE_IN, FADE_OUT, HEAD, LEN, ROW, SRC, TAIL, Operation, spans


@dataclass(frozen=True)
class DeviceBackend(Backend):
    is_local = False
    tile_samples = sys.maxsize

    def round_up(self, count: int) -> int:
        return bucket(count)

    def _add_spans(self, table: np.ndarray, gains: np.ndarray, size: int) -> Operation:
        return Rows.of(table, gains, size)

    def filter_and_sum(
        self, spectra: torch.Tensor, filters: torch.Tensor, tracks: torch.Tensor, groups: torch.Tensor
    ) -> torch.Tensor:
        kernels = triton_kernels(spectra.device)
        return (kernels.filter_and_sum if kernels else _filter_and_sum)(spectra, filters, tracks, groups)


DEVICE = DeviceBackend()


@dataclass(frozen=True)
class Rows:
    """Spans as runs of rows on the output's grid, which need neither atomics nor a host sync.

    Attributes:
        runs: int64 [runs, 9]. Row i of all rows goes to output row i + runs[0] and is read from
            runs[1] samples further on; the rest is its span. Runs that need an envelope come first.
        ends: int64 [runs]: the running count of rows.
        reached: int64 [spans]: the furthest end so far. The first runs are each span once, by DST.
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
        kernels = triton_kernels(source.device)
        return self.add_in_triton(kernels, source, onto) if kernels else self.add_in_torch(source, onto)

    def add_in_triton(
        self, kernels: ModuleType, source: torch.Tensor, onto: torch.Tensor | None
    ) -> torch.Tensor:
        out = source.new_empty(self.size, dtype=torch.float32) if onto is None else onto
        kernels.add_spans(out, source, self.runs[:, 2:], self.gain, self.reached, onto is None)
        return out

    def add_in_torch(self, source: torch.Tensor, onto: torch.Tensor | None) -> torch.Tensor:
        out_rows = -(-self.size // ROW)
        count = torch.arange(max(self.rows, out_rows), device=source.device)
        run = torch.searchsorted(self.ends, count[: self.rows], right=True)
        runs = self.runs[run]
        destination = (count[: self.rows] + runs[:, 0]).clamp_(max=out_rows - 1)
        position = destination * ROW
        rows = source.unfold(0, ROW, 1)[(position + runs[:, 1]).clamp_(0, len(source) - ROW)].float()
        rows[: self.edge_rows] *= _envelopes(runs[: self.edge_rows, 2:], position[: self.edge_rows])
        destination, order = destination.sort(stable=True)
        groups = torch.searchsorted(destination, count[:out_rows])
        out = embedding_bag(order, rows, groups, mode="sum", per_sample_weights=self.gain[run[order]])
        return out.view(-1)[: self.size] if onto is None else onto.add_(out.view(-1)[: self.size])


def _envelopes(table: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
    """float32 [rows, ROW]: the fades of each row's span, and 0 outside it."""
    _, start, length, fade_in, fade_out, head, tail = table[:, :, None].unbind(1)
    elapsed = (position[:, None] - start).int() + torch.arange(ROW, dtype=torch.int32, device=table.device)
    left = length.int() - 1 - elapsed
    rising = (elapsed + (head.float() + 0.5)) / fade_in.float().clamp(min=0.5)
    falling = (left + (tail.float() + 0.5)) / fade_out.float().clamp(min=0.5)
    ramp = torch.minimum(rising, falling).clamp_(max=1).mul_(math.pi / 2).sin_()
    return ramp.mul_(torch.minimum(elapsed, left) >= 0)


def _filter_and_sum(
    spectra: torch.Tensor, filters: torch.Tensor, tracks: torch.Tensor, groups: torch.Tensor
) -> torch.Tensor:
    products = torch.view_as_real(filters[tracks].mul_(spectra[:, None]))
    blocks = torch.arange(len(spectra), device=spectra.device)
    sums = embedding_bag(blocks, products.flatten(1), groups, mode="sum")
    return torch.view_as_complex(sums.view(-1, *products.shape[1:]))


@lru_cache
def triton_kernels(device: torch.device) -> ModuleType | None:
    """The kernels, if they run on `device` and are right there. Windows and slim images cannot build them."""
    if device.type != "cuda":
        return None
    try:
        kernels = import_module("onthefly_sim.render.backends.triton_kernels")
        compare_with_torch(kernels, device)
    except Exception as error:
        warnings.warn(f"mixing on the GPU is slower, because Triton does not run: {error}", stacklevel=2)
        return None
    return kernels


def compare_with_torch(kernels: ModuleType, device: torch.device) -> None:
    """Run each form of each kernel on random input, and raise if the torch calls give something else."""
    rng, size = np.random.default_rng(0), 9001

    def on_device(values: np.ndarray | torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(values, device="cpu").to(device)

    def random(*shape: int) -> torch.Tensor:
        return on_device(rng.standard_normal(shape, np.float32))

    sources, starts, lengths = rng.integers([ROW, 0, 1], [4000, 5000, 4000], (9, 3)).T
    table = spans(sources, starts, lengths, rng.integers(400, size=(9, 2)))
    table[:3, HEAD:] = 100
    packed = vars(Rows.of(table, rng.random(9, np.float32) / 100, size))
    rows = Rows(**{name: on_device(item) if torch.is_tensor(item) else item for name, item in packed.items()})  # type: ignore[arg-type]
    pairs = []
    for source in (100 * random(size), (100 * random(size)).short()):
        for onto in (None, random(size)):
            found = rows.add_in_triton(kernels, source, None if onto is None else onto.clone())
            pairs.append((found, rows.add_in_torch(source, onto)))
    spectra, filters = torch.view_as_complex(random(6, 1025, 2)), torch.view_as_complex(random(3, 2, 1025, 2))
    blocks = spectra, filters, on_device(rng.integers(3, size=6)), on_device(np.array([0, 0, 2, 3, 6]))
    pairs.append((kernels.filter_and_sum(*blocks), _filter_and_sum(*blocks)))
    if not all(torch.allclose(found, expected, rtol=0, atol=1e-4) for found, expected in pairs):
        raise ArithmeticError("its results differ from those of the torch calls")
