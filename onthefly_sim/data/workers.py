"""Makes batches in DataLoader workers from jobs that the main process hands out in order.

The workers know no position of their own, so their number and their lifetime change nothing.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset

from onthefly_sim.data import mailbox
from onthefly_sim.data.batch import Batch
from onthefly_sim.data.dataset import SessionDataset


class Job(NamedTuple):
    epoch: int
    indices: range
    device: torch.device


def make_batch(dataset: SessionDataset, job: Job) -> Batch:
    return dataset.collate([dataset.session(index, job.epoch) for index in job.indices], job.device)


class _Maker(Dataset[Any]):
    def __init__(self, dataset: SessionDataset, slots: int) -> None:
        self.dataset = dataset
        self.mailbox = mailbox.Mailbox(slots) if mailbox.IS_AVAILABLE else None

    def __getitem__(self, numbered: tuple[int, Job]) -> Any:
        number, job = numbered
        batch = make_batch(self.dataset, job)
        return self.mailbox.post(batch, number) if self.mailbox else batch


class _Jobs:
    """The DataLoader's sampler. It is asked for an iterator more than once, and only the last is used."""

    jobs: Iterable[Job] = ()

    def __iter__(self) -> Iterator[tuple[int, Job]]:
        return enumerate(self.jobs)


def _unchanged(value: Any) -> Any:
    return value


class Workers:
    """A pool of DataLoader workers with these `options`, alive until `close` or as long as `owner`."""

    def __init__(
        self, owner: object, dataset: SessionDataset, num_workers: int, prefetch_factor: int, **options: Any
    ) -> None:
        self._jobs = _Jobs()
        self._items: Iterator[Any] = iter(())
        self._loader: Iterable[Any] = DataLoader(
            # The DataLoader hands out one more job before it returns a batch, hence the spare slot.
            _Maker(dataset, slots=num_workers * prefetch_factor + 1),
            batch_size=None,
            sampler=self._jobs,
            collate_fn=_unchanged,
            num_workers=num_workers,
            prefetch_factor=prefetch_factor,
            persistent_workers=True,
            # Without one of its own, each pass would draw from the random state of the model's dropout.
            generator=torch.Generator(),
            **options,
        )
        # This also keeps the DataLoader out of garbage cycles, in which it waits 5 s for each worker to end.
        self.close = weakref.finalize(owner, self._release, os.getpid())

    def run(self, jobs: Iterable[Job]) -> Iterator[Batch]:
        """The batches of `jobs`, in order."""
        self._jobs.jobs = jobs
        self._items = iter(self._loader)
        while (item := next(self._items, None)) is not None:
            yield item.collect() if isinstance(item, mailbox.Parcel) else item

    def _release(self, parent: int) -> None:
        if os.getpid() == parent:
            self._items, self._loader = iter(()), ()
        else:
            # A forked copy that ended the DataLoader would stop its parent's workers.
            _INHERITED.append(self)


_INHERITED: list[Workers] = []
