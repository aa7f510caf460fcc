"""The stream of sessions, as a PyTorch dataset."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.base.randomness import VALIDATION_EPOCH, Split
from onthefly_sim.config.schedule import Schedule
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.data import trainers
from onthefly_sim.data.batch import Batch, PackedBatch
from onthefly_sim.data.collate import Collator
from onthefly_sim.data.position import EpochCounter, Pass, PassOptions, StreamPosition
from onthefly_sim.data.processes import Rank, current_rank, exit_with_parent
from onthefly_sim.session import Session
from onthefly_sim.simulator import Simulator, whole_number

if TYPE_CHECKING:
    from onthefly_sim.real.recordings import Recordings

STATE_VERSION = 1
# Workers read ahead of training anyway, so they record the position only once in this many sessions.
RECORDED_AHEAD = 16


class SessionError(RuntimeError):
    """A session could not be made. The message says how to get the same one again."""


class SessionDataset(IterableDataset[Session]):
    """Fresh conversations, each a pure function of (corpus, config, seed, split, epoch, index).

    The dataset owns the position in its stream: each training pass, by whichever loader, is a new
    epoch. Ranks and workers share an epoch out without being told.

    Args:
        corpus: The speech to draw from; None to use `real` alone.
        config: A `Config`, or a `Blend` or `Curriculum` of them.
        sessions_per_epoch: Over all ranks. None makes an epoch endless.
        split: "train", or "validation" or "test". Those two give the same sessions in every pass, and
            share no random draw with training or with each other.
        real: Real recordings, for the config's `real_share` of the sessions.
        resident: Keep the speech and noise in GPU memory, so that workers send only plans.

    Example:
        >>> dataset = SessionDataset(Corpus.open("store"), Config.preset("diarization"), seed=0)
        >>> batch = dataset.collate([dataset.session(1234)])
    """

    def __init__(
        self,
        corpus: Corpus | None,
        config: Schedule,
        seed: int = 0,
        sessions_per_epoch: int | None = None,
        split: Split = "train",
        *,
        real: Recordings | None = None,
        resident: bool = False,
    ) -> None:
        self.simulator = simulator = Simulator(corpus, config, seed, sessions_per_epoch, real, split)
        self.corpus, self.config, self.seed = corpus, simulator.schedule, simulator.seed
        self.sessions_per_epoch, self.split = simulator.sessions_per_epoch, simulator.split
        fixed_epoch = None if self.split == "train" else simulator.key(0).epoch
        self.counter = EpochCounter(self.sessions_per_epoch, fixed_epoch)
        self._collator = Collator(simulator, resident)
        self._default_device = default_device()
        self._parent_rank: Rank | None = None
        # In a worker: its process id and the options of its latest pass, or those that its parent sent.
        self._worker_options: tuple[int, PassOptions] = 0, PassOptions()
        self._has_begun_in_worker = False
        # Compiles the mixer's kernels once, where workers inherit them.
        self.make_batch([self.session(0)], torch.device("cpu"))
        trainers.DATASETS.add(self)
        self.counter.worker_options = trainers.pass_options(self)

    @property
    def speakers(self) -> list[str]:
        """Names, by the index that `batch.speakers` holds."""
        return self.simulator.speakers

    @property
    def rank(self) -> Rank:
        return current_rank(self._parent_rank)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Of the corpus, the config and the seed, by content."""
        return self.simulator.fingerprints()

    def session(self, index: int, epoch: int = 0) -> Session:
        """Any session of this dataset's split, at once, without reading audio."""
        try:
            return self.simulator.session(index, epoch)
        except Exception as error:
            raise _naming(error, index, epoch) from error

    def indexed(self, sessions: int | None = None) -> IndexedSessions:
        """A map-style dataset of the first `sessions` of the stream, epoch after epoch.

        Validation and test default to `sessions_per_epoch`. For training, give as many as the whole run
        needs and make one pass: a second pass over a map-style dataset has the same sessions.
        """
        if sessions is None and (self.split == "train" or not self.sessions_per_epoch):
            raise ConfigError("indexed: give the number of sessions that the whole run needs")
        return IndexedSessions(self, whole_number("sessions", sessions or self.sessions_per_epoch, 1))

    def collate(self, sessions: Sequence[Session], device: torch.device | str | None = None) -> Any:
        """The `collate_fn` for a DataLoader. Follow it with `batch.to(device)`.

        It gives a `Batch`, mixed here, unless that is bound for a GPU: a CUDA `device`, or by default
        any machine that has one. Then it gives a `PackedBatch`, which `to` mixes.
        """
        is_dispatched = trainers.is_accelerate_dispatching()
        if worker := get_worker_info():
            exit_with_parent()
            if isinstance(worker.dataset, SessionDataset):
                is_dispatched = worker.dataset._worker_options[1].is_dispatched
        if is_dispatched:
            return self.make_batch(sessions, torch.device("cpu")).as_mapping()
        return self.make_batch(sessions, torch.device(self._default_device if device is None else device))

    def make_batch(self, sessions: Sequence[Session], device: torch.device) -> Batch | PackedBatch:
        for_gpu = device.type == "cuda"
        try:
            return self._collator(sessions, for_gpu)
        except Exception:
            for session in sessions:
                try:
                    self._collator([session], for_gpu)
                except Exception as error:
                    raise _naming(error, session.index, session.epoch) from error
            raise

    def set_epoch(self, epoch: int | None) -> None:
        """Make every training pass from now on this epoch, in persistent workers too. None counts on.

        Accelerate calls this with a count that misses passes which were left early. Its calls only
        keep the dataset from lagging behind that count.
        """
        loader = trainers.accelerate_loader(self)
        if loader is not None and epoch == loader.iteration:
            if (
                loader.use_stateful_dataloader
                and loader.num_workers
                and self.counter.worker_options.is_sharded
            ):
                # `prepare` started these workers before they could know of it. An empty state ends them.
                loader.load_state_dict({})
            self.counter.worker_options = options = trainers.pass_options(self)
            if not options.is_evaluation:
                self.counter.skip_to(loader.iteration, self.rank)
        else:
            self.counter.pin(checked_epoch(epoch), self.rank)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last session given, in plain values.

        A plain DataLoader's workers have been given more than it has yielded, and a resumed run skips
        those. `SessionLoader` and torchdata's `StatefulDataLoader` resume exactly.
        """
        run = None if get_worker_info() else trainers.lightning_run()
        epoch, sessions = run.position(self) if run else self.counter.progress(self.rank).position
        fingerprints = dict(self.fingerprints)
        return {"version": STATE_VERSION, "epoch": epoch, "sessions": sessions, "fingerprints": fingerprints}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Make the next pass go on from `state`, in constant time, with any workers, ranks and batch size.

        `strict` refuses a state that was saved with another corpus, config or seed.
        """
        if state.get("version") != STATE_VERSION:
            raise ConfigError(
                f"the loader state has version {state.get('version')} and this onthefly_sim reads version "
                f"{STATE_VERSION}; pass what state_dict() returned, or upgrade onthefly_sim"
            )
        saved = state["fingerprints"]
        changed = [name for name, value in self.fingerprints.items() if saved.get(name) != value]
        if changed and strict:
            raise ConfigError(
                f"the {' and '.join(changed)} changed since this state was saved, so the run would not go on "
                "as it was; restore the original, or pass strict=False to go on from the same position"
            )
        # A StatefulDataLoader's worker goes on from the state of its iterator, which is exact.
        if not get_worker_info():
            self.counter.move(StreamPosition(int(state["epoch"]), int(state["sessions"])), self.rank, True)

    def __iter__(self) -> Iterator[Session]:
        if (worker := get_worker_info()) is None:
            return SessionIterator(self)
        exit_with_parent()
        # A trainer that shards does so in every pass. Any other may have changed its mind.
        if self._has_begun_in_worker and self._worker_options[1].is_sharded:
            options = self.counter.worker_options
        elif self._worker_options[0] == os.getpid():
            options = self._worker_options[1]
        else:
            options = trainers.pass_options(self)
        self._worker_options, self._has_begun_in_worker = (os.getpid(), options), True
        # A worker begins at once, so that a pass counts whether or not it is ever asked for a batch.
        begun = self.counter.begin(options, self.rank, worker.seed - worker.id, worker.id, worker.num_workers)
        return SessionIterator(self, begun, worker.id, worker.num_workers)

    def __len__(self) -> int:
        """This rank's sessions in an epoch. Under Accelerate, which shares them out itself, all of them."""
        if self.sessions_per_epoch is None:
            raise TypeError("an endless SessionDataset has no length; set sessions_per_epoch to give it one")
        return -(
            -self.sessions_per_epoch // (1 if trainers.is_accelerate_running() else self.rank.world_size)
        )

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        if not get_spawning_popen():
            return vars(self)
        # A spawned worker is outside the process group, and cannot see the trainer.
        return vars(self) | {"_parent_rank": self.rank, "_worker_options": (0, trainers.pass_options(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._parent_rank is not None:
            self._worker_options = os.getpid(), self._worker_options[1]
        trainers.DATASETS.add(self)


class SessionIterator(Iterator[Session]):
    """One worker's sessions of one pass. Outside a worker, the pass begins with its first session."""

    def __init__(
        self, dataset: SessionDataset, begun: Pass | None = None, worker: int = 0, workers: int = 1
    ) -> None:
        self._dataset, self._pass, self._worker, self._workers = dataset, begun, worker, workers
        self._rank, self._given, self._recorded = dataset.rank, 0, 0
        self._ahead = RECORDED_AHEAD * workers if begun else 0

    def __next__(self) -> Session:
        counter = self._dataset.counter
        if self._pass is None:
            self._pass = counter.begin(trainers.pass_options(self._dataset), self._rank)
        epoch, first, stop, batch_size, is_sharded = self._pass
        rank, ranks = self._rank if is_sharded else Rank()
        batch, row = divmod(self._given, batch_size)
        start = first + ((batch * self._workers + self._worker) * batch_size + row) * ranks
        if stop is not None and start >= stop:
            raise StopIteration
        self._given += 1
        if start >= self._recorded:
            self._recorded = start + (1 + self._ahead) * ranks
            counter.reach(StreamPosition(epoch, self._recorded), self._rank)
        return self._dataset.session(start + rank, epoch)

    def state_dict(self) -> dict[str, Any]:
        """For torchdata's `StatefulDataLoader`. It is the same on every rank."""
        layout = [self._workers, self._rank.world_size]
        return {"pass": self._pass and list(self._pass), "given": self._given, "workers_and_ranks": layout}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        workers, ranks = state["workers_and_ranks"]
        if (workers, ranks) != (self._workers, self._rank.world_size):
            raise ConfigError(
                f"this StatefulDataLoader state is for {workers} workers on {ranks} ranks; use as many, "
                "or resume from dataset.state_dict() or with a SessionLoader, which allow any"
            )
        if state["pass"]:
            self._pass, self._given = Pass(*state["pass"]), state["given"]
            # No worker of the pass has gone further than this, and each reports once it goes on.
            rounds = self._given // self._pass.batch_size + 1
            made = rounds * self._pass.batch_size * workers if self._ahead else self._given
            sessions = self._pass.first + max(made, 1) * (ranks if self._pass.is_sharded else 1)
            self._dataset.counter.move(StreamPosition(self._pass.epoch, sessions), self._rank, False)


class IndexedSessions(Dataset[Session]):
    """A map-style view of a `SessionDataset`, from its `indexed`. It leaves the dataset's position alone.

    Attributes:
        collate: The `collate_fn` for a DataLoader.
    """

    def __init__(self, stream: SessionDataset, sessions: int) -> None:
        self.stream, self.collate, self._length = stream, stream.collate, sessions

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Session:
        index, stream = range(self._length)[index], self.stream
        if stream.split == "train" and stream.sessions_per_epoch:
            epoch, index = divmod(index, stream.sessions_per_epoch)
            return stream.session(index, epoch)
        return stream.session(index)


def checked_epoch(epoch: int | None) -> int | None:
    return None if epoch is None else whole_number("epoch", epoch, VALIDATION_EPOCH)


def default_device() -> torch.device:
    # Unlike is_available(), the count does not start the driver, which would spoil a later fork.
    return torch.device("cuda" if torch.cuda.device_count() else "cpu")


def _naming(error: Exception, index: object, epoch: object) -> Exception:
    kind = type(error) if isinstance(error, ConfigError | DataError) else SessionError
    cause = str(error) if kind is not SessionError else f"{type(error).__name__}: {error}"
    return kind(
        f"{cause} (in session {index} of epoch {epoch}; dataset.session({index}, epoch={epoch}) repeats it)"
    )
