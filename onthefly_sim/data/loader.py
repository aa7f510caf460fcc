"""Batches in one order for any number of workers and ranks, resumable from two integers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import VALIDATION_EPOCH
from onthefly_sim.data.batch import Batch, PackedBatch
from onthefly_sim.data.dataset import SessionDataset, checked_epoch, default_device
from onthefly_sim.data.position import PassOptions, StreamPosition
from onthefly_sim.data.trainers import lightning_run
from onthefly_sim.data.workers import BatchOrder, WorkerPool
from onthefly_sim.simulator import whole_number


class SessionLoader:
    """Iterates over a `SessionDataset` in batches. Each training pass is the dataset's next epoch.

    Step s of an epoch holds sessions s * G to (s + 1) * G - 1 for the global batch size G, and each
    rank takes its consecutive part of them.

    Args:
        batch_size: Per rank. An epoch is rounded up to whole global batches.
        device: Where batches are delivered, mixed. Without it, call `batch.to(device)`; Lightning does.
        strict: Refuse a state that was saved with another corpus, config or seed.
        prefetch_factor: As for a DataLoader, like the other arguments.

    Example:
        >>> for batch in SessionLoader(dataset, batch_size=16, num_workers=4, device="cuda"):
        ...     loss = model(batch.audio, batch.targets)
    """

    def __init__(
        self,
        dataset: SessionDataset,
        batch_size: int = 1,
        num_workers: int = 0,
        device: torch.device | str | None = None,
        *,
        strict: bool = True,
        persistent_workers: bool = True,
        prefetch_factor: int = 2,
        pin_memory: bool = True,
        multiprocessing_context: Any = None,
        timeout: float = 0,
    ) -> None:
        self.dataset, self.strict = dataset, strict
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.num_workers = whole_number("num_workers", num_workers, 0)
        self.device = None if device is None else torch.device(device)
        if self.device and self.device.type == "cuda" and not torch.cuda.is_available():
            raise ConfigError(f"device: {device} is asked for and torch finds no GPU; use device='cpu'")
        self._pin_memory, self._is_persistent = pin_memory, persistent_workers
        self._options = {
            "prefetch_factor": whole_number("prefetch_factor", prefetch_factor, 1),
            "multiprocessing_context": multiprocessing_context,
            "timeout": timeout,
        }
        self._pinned_epoch: int | None = None
        # Validation may interrupt a training pass, so each has its own workers and newest pass.
        self._workers: dict[bool, WorkerPool] = {}
        self._newest_pass: dict[bool, object] = {}

    def set_epoch(self, epoch: int | None) -> None:
        """Make every pass of this loader from now on this epoch. None counts on from there."""
        if epoch is None and self._pinned_epoch is not None:
            self.dataset.counter.skip_to(self._pinned_epoch + 1, self.dataset.rank)
        self._pinned_epoch = checked_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The dataset's position after the last batch given. It is the same on every rank."""
        return self.dataset.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from `state`, in constant time, with any workers, ranks and batch size."""
        self.dataset.load_state_dict(state, self.strict)

    def close(self) -> None:
        """Let persistent workers go. A later pass starts new ones."""
        for workers in self._workers.values():
            workers.close()
        self._workers, self._newest_pass = {}, {}

    def __len__(self) -> int:
        """Batches in an epoch; the same on every rank."""
        sessions = self.dataset.sessions_per_epoch or len(self.dataset)
        return -(-sessions // (self.batch_size * self.dataset.rank.world_size))

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        # A pass begins with its first batch, because Lightning makes iterators that it never uses.
        run, counter, rank = lightning_run(), self.dataset.counter, self.dataset.rank
        if run and not run.admit(self):
            return
        options = run.options(self.dataset, self) if run else PassOptions()
        if self._pinned_epoch is not None:
            options = options._replace(pinned=self._pinned_epoch)
        size, step = self.batch_size, self.batch_size * rank.world_size
        epoch, first, stop, *_ = counter.begin(options._replace(batch_size=size), rank)
        device = self.device or (run.device if run else default_device())
        starts = itertools.count(first, step) if stop is None else range(first, stop, step)
        own = rank.number * size
        orders = (BatchOrder(epoch, range(start + own, start + own + size), device) for start in starts)
        is_validation = epoch == VALIDATION_EPOCH
        this_pass = self._newest_pass[is_validation] = object()
        for given, batch in enumerate(self._batches(orders, device, is_validation), 1):
            counter.reach(StreamPosition(epoch, first + given * step), rank)
            yield batch.to(self.device) if self.device else batch
            if self._newest_pass.get(is_validation) is not this_pass:
                raise RuntimeError("this SessionLoader was closed or began a newer pass; iterate anew")

    def _batches(
        self, orders: Iterator[BatchOrder], device: torch.device, is_validation: bool
    ) -> Iterator[Batch | PackedBatch]:
        if not self.num_workers:
            yield from (order.make(self.dataset) for order in orders)
            return
        if is_validation not in self._workers or not self._is_persistent:
            pin_memory = self._pin_memory and device.type == "cuda"
            self._workers[is_validation] = WorkerPool(
                self, self.dataset, num_workers=self.num_workers, pin_memory=pin_memory, **self._options
            )
        workers = self._workers[is_validation]
        try:
            yield from workers.run(orders)
        finally:
            if not self._is_persistent:
                workers.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": {}}
