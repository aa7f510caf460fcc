"""Where a dataset is in its stream of sessions, and which sessions its next pass gets.

A DataLoader copies the dataset into its workers, where changes would be lost or never arrive. So the
position lives in a little shared memory.
"""

from __future__ import annotations

import math
import multiprocessing
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple

from onthefly_sim.base.randomness import VALIDATION_EPOCH
from onthefly_sim.data.processes import Rank

# A pass whose workers have not all begun is remembered among this many.
OPEN_PASSES = 8
STATE_BYTES = 2**16
LOCK_TIMEOUT_SECONDS = 60


class StreamPosition(NamedTuple):
    """An epoch, and how many of its sessions all ranks together have been given."""

    epoch: int = 0
    sessions: int = 0

    @property
    def unused_epoch(self) -> StreamPosition:
        """The start of the first epoch of which nothing has been given."""
        return StreamPosition(self.epoch + bool(self.sessions))


class PassOptions(NamedTuple):
    """What a loader or a trainer needs of one pass over a dataset.

    Attributes:
        is_evaluation: A training dataset gives validation sessions.
        pinned: The epoch to give, even if it was given before.
        earliest: The pass starts here if the dataset has not come this far.
        is_full_length: A pass that starts in mid-epoch still has an epoch's length. The trainer ends it.
        batch_size: Sessions that a worker makes in a row, so that only the last batch is short.
        multiple: The pass is rounded up to a multiple of this many sessions.
        is_sharded: Each rank gets its own part. If not, the trainer shares the whole pass out.
        is_dispatched: Accelerate joins and slices the batches, so they must be mappings of tensors.
        run: Names the Lightning run that trains on the pass.
    """

    is_evaluation: bool = False
    pinned: int | None = None
    earliest: StreamPosition = StreamPosition()
    is_full_length: bool = False
    batch_size: int = 1
    multiple: int = 1
    is_sharded: bool = True
    is_dispatched: bool = False
    run: str = ""


class Pass(NamedTuple):
    """Sessions `first` to `stop` - 1 of `epoch`, for all ranks together. `stop` is None if it is endless."""

    epoch: int
    first: int
    stop: int | None
    batch_size: int = 1
    is_sharded: bool = True


@dataclass
class Progress:
    """One rank's way through the stream.

    Attributes:
        is_restored: The next pass goes on from `position` in place of starting `next_epoch`.
        first, step, run: Of the latest pass: where it began, its global batch size, and its trainer.
        open_passes: Key, pass, and the workers that have begun it.
    """

    position: StreamPosition = field(default_factory=StreamPosition)
    next_epoch: int = 0
    is_restored: bool = False
    first: int = 0
    step: int = 0
    run: str = ""
    open_passes: list[tuple[tuple[int, int], Pass, set[int]]] = field(default_factory=list)


@dataclass
class _State:
    alone: Progress = field(default_factory=Progress)
    by_rank: dict[int, Progress] = field(default_factory=dict)
    pinned: int | None = None
    worker_options: PassOptions = field(default_factory=PassOptions)

    def progress(self, rank: Rank) -> Progress:
        """Ranks that one process started share this memory. They go on from it, and it from them."""
        if rank.world_size == 1:
            self.alone, self.by_rank = self.by_rank.get(0, self.alone), {}
            return self.alone
        if rank.number not in self.by_rank:
            self.by_rank[rank.number] = deepcopy(self.alone)
        return self.by_rank[rank.number]


class EpochCounter:
    """Gives each pass the next epoch, and all workers of one pass the same.

    Args:
        sessions_per_epoch: None for endless epochs.
        fixed_epoch: For validation and test: the epoch of every pass.
    """

    def __init__(
        self, sessions_per_epoch: int | None, fixed_epoch: int | None, state: _State | None = None
    ) -> None:
        self.sessions_per_epoch, self.fixed_epoch = sessions_per_epoch, fixed_epoch
        # A lock made for spawned processes also serves forked ones; the reverse is refused.
        context = multiprocessing.get_context("spawn")
        self._lock = context.Lock()
        self._memory: Any = context.RawArray("c", STATE_BYTES)
        self._memory.raw = pickle.dumps(state or _State())

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A copy for a new process shares the count; any other copy goes its own way from here.
        if get_spawning_popen():
            return super().__reduce_ex__(protocol)
        with self._changing() as state:
            return EpochCounter, (self.sessions_per_epoch, self.fixed_epoch, state)

    @property
    def pinned(self) -> int | None:
        with self._changing() as state:
            return state.pinned

    def pin(self, epoch: int | None, rank: Rank) -> None:
        """Make every pass this epoch. None counts on from the one after."""
        with self._changing() as state:
            if epoch is None and state.pinned is not None:
                progress = state.progress(rank)
                progress.next_epoch = max(progress.next_epoch, state.pinned + 1)
            state.pinned = epoch

    def skip_to(self, epoch: int, rank: Rank) -> None:
        """Make the next pass `epoch` or a later one. A pinned training epoch becomes such a bound too."""
        with self._changing() as state:
            if state.pinned is not None and state.pinned != VALIDATION_EPOCH:
                epoch, state.pinned = max(epoch, state.pinned), None
            progress = state.progress(rank)
            progress.next_epoch = max(progress.next_epoch, epoch)

    @property
    def worker_options(self) -> PassOptions:
        """For the passes of persistent workers, which cannot see the trainer change."""
        with self._changing() as state:
            return state.worker_options

    @worker_options.setter
    def worker_options(self, options: PassOptions) -> None:
        with self._changing() as state:
            state.worker_options = options

    def progress(self, rank: Rank) -> Progress:
        with self._changing() as state:
            return state.progress(rank)

    def move(self, position: StreamPosition, rank: Rank, is_restored: bool) -> None:
        """Set the position. The next pass goes on from it if `is_restored`, and else starts a new epoch."""
        if self.fixed_epoch is None and position.epoch != VALIDATION_EPOCH:
            with self._changing() as state:
                progress = state.progress(rank)
                progress.position, progress.is_restored = position, is_restored
                progress.next_epoch = position.epoch + 1 if is_restored else position.unused_epoch.epoch

    def reach(self, position: StreamPosition, rank: Rank) -> None:
        """Record that a pass has given the sessions before `position`."""
        if self.fixed_epoch is None and position.epoch != VALIDATION_EPOCH:
            with self._changing() as state:
                progress = state.progress(rank)
                if progress.position.epoch == position.epoch and not progress.is_restored:
                    progress.position = max(progress.position, position)

    def begin(
        self, options: PassOptions, rank: Rank, seed: int = 0, worker: int = 0, workers: int = 1
    ) -> Pass:
        """The pass that this worker begins. The workers of one pass have the same `seed`."""
        with self._changing() as state:
            progress = state.progress(rank)
            for opened in progress.open_passes:
                if opened[0] == (seed, workers) and worker not in opened[2]:
                    break
            else:
                opened = (seed, workers), self._open(progress, options, state.pinned, rank), set()
                progress.open_passes = [*progress.open_passes[1 - OPEN_PASSES :], opened]
            opened[2].add(worker)
            if len(opened[2]) == workers:
                progress.open_passes.remove(opened)
            return opened[1]

    def _open(self, progress: Progress, options: PassOptions, pinned: int | None, rank: Rank) -> Pass:
        pinned = pinned if options.pinned is None else options.pinned
        if self.fixed_epoch is not None:
            start = StreamPosition(self.fixed_epoch)
        elif options.is_evaluation or pinned == VALIDATION_EPOCH:
            start = StreamPosition(VALIDATION_EPOCH)
        else:
            start = self._start(progress, options, pinned)
            # Looking again at an earlier epoch must not send a later checkpoint back.
            if pinned is None or pinned >= progress.position.epoch:
                progress.position, progress.is_restored = start, False
                progress.first, progress.run = start.sessions, options.run
                progress.step = options.batch_size * rank.world_size
                progress.next_epoch = max(progress.next_epoch, start.epoch + 1)
        stop = self.sessions_per_epoch
        if stop is not None:
            length = stop if options.is_full_length else stop - start.sessions
            stop = start.sessions + -(-length // options.multiple) * options.multiple
        return Pass(*start, stop, options.batch_size, options.is_sharded)

    def _start(self, progress: Progress, options: PassOptions, pinned: int | None) -> StreamPosition:
        position, length = progress.position, self.sessions_per_epoch or math.inf
        if pinned is not None:
            resumed = position if progress.is_restored else options.earliest
            return resumed if resumed.epoch == pinned else StreamPosition(pinned)
        if progress.is_restored and position.sessions < length:
            return position
        # A look at the first batch before `fit` must not change what the model is trained on.
        was_peeked = not progress.run and position == (0, progress.step) and progress.step < length
        epoch = 0 if options.run and was_peeked and progress.next_epoch == 1 else progress.next_epoch
        start = max(StreamPosition(epoch), options.earliest)
        return start if start.sessions < length else start.unused_epoch

    @contextmanager
    def _changing(self) -> Iterator[_State]:
        if not self._lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise RuntimeError("a worker was killed as it moved the position; make a new SessionDataset")
        try:
            state = pickle.loads(self._memory)
            yield state
            self._memory.raw = pickle.dumps(state)
        finally:
            self._lock.release()
