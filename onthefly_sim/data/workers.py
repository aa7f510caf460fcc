"""Makes batches in DataLoader workers, from session indices that the main process hands out in order.

The workers know no position of their own, so their number and their lifetime change nothing.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset

from onthefly_sim.data.batch import Batch, PackedBatch
from onthefly_sim.data.dataset import SessionDataset
from onthefly_sim.data.processes import exit_with_parent


class BatchOrder(NamedTuple):
    """The sessions of one batch, and the device that it is bound for."""

    epoch: int
    indices: range
    device: torch.device

    def make(self, dataset: SessionDataset) -> Batch | PackedBatch:
        return dataset.make_batch([dataset.session(index, self.epoch) for index in self.indices], self.device)


class _Batches(Dataset[Batch | PackedBatch]):
    def __init__(self, dataset: SessionDataset) -> None:
        self.dataset = dataset

    def __getitem__(self, order: BatchOrder) -> Batch | PackedBatch:
        exit_with_parent()
        return order.make(self.dataset)


class _OrderSampler:
    """The DataLoader asks its sampler for an iterator more than once, and only uses the last."""

    orders: Iterable[BatchOrder] = ()

    def __iter__(self) -> Iterator[BatchOrder]:
        return iter(self.orders)


def _unchanged(value: Any) -> Any:
    return value


class WorkerPool:
    """DataLoader workers with these `options`, alive until `close` or as long as `owner`."""

    def __init__(self, owner: object, dataset: SessionDataset, **options: Any) -> None:
        self._sampler = _OrderSampler()
        self._batches: Iterator[Any] = iter(())
        self._loader: Iterable[Any] = DataLoader(
            _Batches(dataset),
            batch_size=None,
            sampler=self._sampler,
            collate_fn=_unchanged,
            persistent_workers=True,
            # Without one of its own, each pass would draw from the random state of the model's dropout.
            generator=torch.Generator(),
            **options,
        )
        # This also keeps the DataLoader out of garbage cycles, in which it waits 5 s for each worker to end.
        self.close = weakref.finalize(owner, self._release, os.getpid())

    def run(self, orders: Iterable[BatchOrder]) -> Iterator[Batch | PackedBatch]:
        self._sampler.orders = orders
        self._batches = iter(self._loader)
        while (batch := next(self._batches, None)) is not None:
            yield batch

    def _release(self, parent: int) -> None:
        if os.getpid() == parent:
            self._batches, self._loader = iter(()), ()
        else:
            # A forked copy that ended the DataLoader would stop its parent's workers.
            _INHERITED.append(self)


_INHERITED: list[WorkerPool] = []
