"""Batches in one order for any number of workers and ranks, resumable from two integers."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import VALIDATION_EPOCH
from onthefly_sim.data import trainer as lightning
from onthefly_sim.data.batch import Batch
from onthefly_sim.data.dataset import SessionDataset, default_device
from onthefly_sim.data.ranks import Rank, current_rank
from onthefly_sim.data.workers import Job, Workers, make_batch
from onthefly_sim.simulator import whole_number

STATE_VERSION = 1


class SessionLoader:
    """Iterates over a `SessionDataset` in batches. Each pass is a new epoch.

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
        # The position is the epoch and the sessions of it that all ranks together have been given.
        self._epoch = self._given = self._pass_start = self._unused_epoch = 0
        self._is_restored = self._is_in_use = False
        self._pinned_epoch: int | None = None
        self._trainer: weakref.ref[Any] | None = None
        # Validation may interrupt a training pass, so each has its own workers and newest pass.
        self._workers: dict[bool, Workers] = {}
        self._newest_pass: dict[bool, object] = {}

    def set_epoch(self, epoch: int | None) -> None:
        """Make every pass of this loader from now on this epoch. None counts on from there."""
        if epoch is None and self._pinned_epoch is not None:
            self._unused_epoch = max(self._unused_epoch, self._pinned_epoch + 1)
        self._pinned_epoch = epoch if epoch is None else whole_number("epoch", epoch, VALIDATION_EPOCH)

    def close(self) -> None:
        """Let persistent workers go. A later pass starts new ones."""
        for workers in self._workers.values():
            workers.close()
        self._workers, self._newest_pass = {}, {}

    def __len__(self) -> int:
        """Batches in an epoch; the same on every rank."""
        return -(-len(self.dataset) // self.batch_size)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        # A pass begins with its first batch, because Lightning makes iterators that it never uses.
        trainer, rank = lightning.calling_trainer(), current_rank()
        pinned = self._pinned_epoch if self._pinned_epoch is not None else self.dataset.pinned_epoch
        if trainer is not None and pinned is None:
            pinned = lightning.epoch_to_pin(trainer)
        if not (is_validation := pinned == VALIDATION_EPOCH):
            if trainer is not None and trainer.training and self in lightning.training_loaders(trainer):
                self._follow(trainer)
                if self._is_restored and lightning.is_epoch_over(trainer):
                    # Resumed with max_steps, Lightning would tack one more batch onto the finished epoch.
                    return
            self._choose_position(pinned, is_followed=trainer is not None)
        device = self.device or (trainer.strategy.root_device if trainer else None) or default_device()
        position = (VALIDATION_EPOCH, 0) if is_validation else (self._epoch, self._given)
        this_pass = self._newest_pass[is_validation] = object()
        for batch in self._batches(self._jobs(*position, rank, device), device, is_validation):
            if not is_validation:
                self._is_in_use |= self._given > 0
                self._given += self.batch_size * rank.world_size
                self._is_restored = False
            yield batch.to(self.device) if self.device else batch
            if self._newest_pass.get(is_validation) is not this_pass:
                raise RuntimeError("this SessionLoader was closed or began a newer pass; iterate anew")
        if not is_validation:
            self._is_restored, self._is_in_use = False, True

    def _batches(self, jobs: Iterator[Job], device: torch.device, is_validation: bool) -> Iterator[Batch]:
        if not self.num_workers:
            yield from (make_batch(self.dataset, job) for job in jobs)
            return
        if is_validation not in self._workers or not self._is_persistent:
            pin_memory = self._pin_memory and device.type == "cuda"
            self._workers[is_validation] = Workers(
                self, self.dataset, self.num_workers, pin_memory=pin_memory, **self._options
            )
        workers = self._workers[is_validation]
        try:
            yield from workers.run(jobs)
        finally:
            if not self._is_persistent:
                workers.close()

    def _choose_position(self, pinned: int | None, is_followed: bool) -> None:
        is_finished = self._given >= (self.dataset.sessions_per_epoch or math.inf)
        if pinned is not None:
            if not (self._is_restored and pinned == self._epoch):
                self._epoch, self._given = pinned, 0
        elif is_finished or not self._is_restored:
            self._epoch, self._given = max(self._unused_epoch, self.dataset.first_free_epoch), 0
            if self._epoch == 0 and not is_followed:
                self.dataset.note_loader_start()
        self._pass_start, self._unused_epoch = self._given, max(self._unused_epoch, self._epoch + 1)

    def _follow(self, trainer: Any) -> None:
        self._trainer = weakref.ref(trainer)
        if (
            self.dataset.simulator.counts_steps
            and not self.dataset.sessions_per_epoch
            and lightning.cuts_epochs(trainer)
        ):
            raise ConfigError(
                "a curriculum by step cannot count across cut epochs; set sessions_per_epoch instead"
            )
        if (state := lightning.take_withheld_state(trainer, self)) is not None:
            self.load_state_dict(state)
        elif not (self._is_in_use or self._is_restored):
            # A look at one batch does not count, and a loader made anew for each epoch must not start over.
            self._unused_epoch = trainer.current_epoch
        self._is_in_use = True
        if self._is_restored and self._given:
            step, total = self.batch_size * trainer.world_size, self.dataset.sessions_per_epoch
            done = len(self) - len(range(self._given, total, step)) if total else self._given // step
            lightning.set_batches_done(trainer, done)

    def _jobs(self, epoch: int, first: int, rank: Rank, device: torch.device) -> Iterator[Job]:
        step, total = self.batch_size * rank.world_size, self.dataset.sessions_per_epoch
        for start in range(first, total, step) if total else itertools.count(first, step):
            own = start + rank.number * self.batch_size
            yield Job(epoch, range(own, own + self.batch_size), device)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch given, in plain values. It is the same on every rank."""
        epoch, given = self._epoch, self._given
        trainer = self._trainer() if self._trainer else None
        if trainer is not None:
            step = self.batch_size * trainer.world_size
            given = max(self._pass_start, given - step * lightning.batches_not_trained(trainer))
            if given and lightning.is_epoch_over(trainer):
                epoch, given = epoch + 1, 0
        fingerprints = self.dataset.simulator.fingerprints()
        return {"version": STATE_VERSION, "epoch": epoch, "sessions": given, "fingerprints": fingerprints}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from `state`, in constant time, with any workers, ranks and batch size."""
        if state.get("version") != STATE_VERSION:
            raise ConfigError(
                f"the loader state has version {state.get('version')} and this onthefly_sim reads version "
                f"{STATE_VERSION}; pass what state_dict() returned, or upgrade onthefly_sim"
            )
        fingerprints = self.dataset.simulator.fingerprints()
        changed = [name for name, value in fingerprints.items() if state["fingerprints"].get(name) != value]
        if changed and self.strict:
            raise ConfigError(
                f"the {' and '.join(changed)} changed since this state was saved, so the run would not go on "
                "as it was; restore the original, or pass strict=False to go on from the same position"
            )
        self._epoch, self._is_restored = int(state["epoch"]), True
        self._given = self._pass_start = int(state["sessions"])
        self._unused_epoch = self._epoch + 1

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": {}, "_trainer": None}
