"""The stream of sessions, as a PyTorch dataset."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator, Sequence
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.base.randomness import VALIDATION_EPOCH
from onthefly_sim.config.schedule import Schedule
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.data import trainer as lightning
from onthefly_sim.data.batch import Batch
from onthefly_sim.data.collate import Collator
from onthefly_sim.data.passes import Passes, Wish
from onthefly_sim.data.ranks import Rank, current_rank
from onthefly_sim.session import Session
from onthefly_sim.simulator import Simulator, whole_number

if TYPE_CHECKING:
    from onthefly_sim.real.recordings import Recordings


class SessionError(RuntimeError):
    """A session could not be made. The message says how to get the same one again."""


class SessionDataset(IterableDataset[Session]):
    """Fresh conversations, each a pure function of (corpus, config, seed, epoch, index).

    Each pass is a new epoch. Ranks and workers share an epoch out without being told.

    Args:
        corpus: The speech to draw from; None to use `real` alone.
        config: A `Config`, or a `Blend` or `Curriculum` of them.
        sessions_per_epoch: Over all ranks. None makes an epoch endless.
        real: Real recordings, for the config's `real_share` of the sessions.
        resident: Keep the speech and noise in GPU memory, so that workers send only plans.

    Example:
        >>> dataset = SessionDataset(Corpus.open("store"), Config.preset("ami"), seed=0)
        >>> batch = dataset.collate([dataset.session(1234)])
    """

    def __init__(
        self,
        corpus: Corpus | None,
        config: Schedule,
        seed: int = 0,
        sessions_per_epoch: int | None = None,
        *,
        real: Recordings | None = None,
        resident: bool = False,
    ) -> None:
        self.simulator = Simulator(corpus, config, seed, sessions_per_epoch, real)
        self.corpus, self.config, self.seed = corpus, self.simulator.schedule, self.simulator.seed
        self.sessions_per_epoch = self.simulator.sessions_per_epoch
        self._collator = Collator(self.simulator, resident)
        self._passes = Passes()
        self._default_device = default_device()
        self._parent_wish, self._has_started_loader = Wish(), False
        self._parent_rank: Rank | None = None
        # Compiles the mixer's kernels once, where workers inherit them.
        self.collate([self.session(0)], device="cpu")

    @property
    def speakers(self) -> list[str]:
        """Names, by the index that `batch.speakers` holds."""
        return self.simulator.speakers

    @property
    def pinned_epoch(self) -> int | None:
        return self._passes.pinned

    @property
    def first_free_epoch(self) -> int:
        return self._passes.first_free

    def note_loader_start(self) -> None:
        if self._has_started_loader:
            warnings.warn(
                "another SessionLoader on this dataset starts at epoch 0 and gives the same sessions again; "
                "make one loader outside the loop over epochs, or call set_epoch",
                stacklevel=4,
            )
        self._has_started_loader = True

    def set_epoch(self, epoch: int | None) -> None:
        """Make every pass from now on this epoch, in persistent workers too. None counts on from there."""
        self._passes.pin(epoch if epoch is None else whole_number("epoch", epoch, VALIDATION_EPOCH))

    def session(self, index: int, epoch: int = 0) -> Session:
        """Any session, at once, without reading audio."""
        try:
            return self.simulator.session(index, epoch)
        except Exception as error:
            raise _naming(error, index, epoch) from error

    def collate(self, sessions: Sequence[Session], device: torch.device | str | None = None) -> Batch:
        """The `collate_fn` for a DataLoader. Follow it with `batch.to(device)`.

        The audio is mixed here, unless it is bound for a GPU: a CUDA `device`, or by default any
        machine that has one. Then it is only packed, and mixed by `to`.
        """
        for_gpu = torch.device(self._default_device if device is None else device).type == "cuda"
        try:
            return self._collator(sessions, for_gpu)
        except Exception:
            for session in sessions:
                try:
                    self._collator([session], for_gpu)
                except Exception as error:
                    raise _naming(error, session.index, session.epoch) from error
            raise

    def __iter__(self) -> Iterator[Session]:
        rank, worker = current_rank(self._parent_rank), get_worker_info()
        if worker is None:
            return self._lone_pass(rank)
        # A worker joins at once, so that a pass counts whether or not this worker is ever asked for a batch.
        epoch = self._passes.join(
            rank.number, worker.seed - worker.id, worker.id, worker.num_workers, self._wish()
        )
        return self._share(epoch, rank, worker.id, worker.num_workers)

    def _wish(self) -> Wish:
        # A forked worker still has the Trainer on its call stack; a spawned one was told by its parent.
        if (trainer := lightning.calling_trainer()) is None:
            return self._parent_wish
        return Wish(lightning.epoch_to_pin(trainer), lightning.epochs_before_resume(trainer))

    def _lone_pass(self, rank: Rank) -> Iterator[Session]:
        yield from self._share(self._passes.join(rank.number, 0, 0, 1, self._wish()), rank, 0, 1)

    def _share(self, epoch: int, rank: Rank, worker: int, workers: int) -> Iterator[Session]:
        places = (
            range(worker, len(self), workers) if self.sessions_per_epoch else itertools.count(worker, workers)
        )
        return (self.session(place * rank.world_size + rank.number, epoch) for place in places)

    def __len__(self) -> int:
        """This rank's sessions in an epoch; the same for all ranks."""
        if self.sessions_per_epoch is None:
            raise TypeError("an endless SessionDataset has no length; set sessions_per_epoch to give it one")
        return -(-self.sessions_per_epoch // current_rank(self._parent_rank).world_size)

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        if not get_spawning_popen():
            return vars(self)
        # A spawned worker is outside the process group, and cannot see the Trainer.
        return vars(self) | {"_parent_rank": current_rank(self._parent_rank), "_parent_wish": self._wish()}


def default_device() -> torch.device:
    # Unlike is_available(), the count does not start the driver, which would spoil a later fork.
    return torch.device("cuda" if torch.cuda.device_count() else "cpu")


def _naming(error: Exception, index: object, epoch: object) -> Exception:
    kind = type(error) if isinstance(error, ConfigError | DataError) else SessionError
    cause = str(error) if kind is not SessionError else f"{type(error).__name__}: {error}"
    return kind(
        f"{cause} (in session {index} of epoch {epoch}; dataset.session({index}, epoch={epoch}) repeats it)"
    )
