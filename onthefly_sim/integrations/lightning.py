"""The Lightning side: a DataModule and a callback that work under both of Lightning's package names."""

from __future__ import annotations

import time
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch

from onthefly_sim.base.randomness import VALIDATION_EPOCH
from onthefly_sim.config.schedule import Schedule, as_schedule, configs_in, map_configs
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.data.dataset import SessionDataset
from onthefly_sim.data.loader import SessionLoader
from onthefly_sim.simulator import whole_number

if TYPE_CHECKING:
    from onthefly_sim.real.recordings import Recordings


def _in_both_packages(name: str) -> Any:
    """A base class that `isinstance` accepts for `pytorch_lightning` and for `lightning.pytorch`."""
    if find_spec("lightning") is None or find_spec("lightning.pytorch") is None:
        return getattr(pl, name)
    return type(name, (getattr(pl, name), getattr(import_module("lightning.pytorch"), name)), {})


_DataModule, _Callback = _in_both_packages("LightningDataModule"), _in_both_packages("Callback")


class SessionDataModule(_DataModule):  # type: ignore[misc, valid-type]
    """Training sessions that never repeat, and validation sessions that never change.

    Args:
        batch_size: Per rank.
        sessions_per_epoch: Over all ranks. None makes training one endless epoch.
        val_corpus: Other speakers to validate on. Without it, validation uses new sessions of `corpus`.
        val_config: Defaults to `config`.
        val_sessions: Over all ranks; 0 turns validation off.
        val_seed: Apart from `seed`, so that runs with different seeds are scored on the same sessions.
        real: Real recordings for training; `val_real` likewise for validation.
        resident: As for `SessionDataset`.
        loader_options: Passed on to `SessionLoader`.

    Example:
        >>> trainer.fit(model, SessionDataModule(corpus, config, batch_size=16, sessions_per_epoch=10_000))
    """

    def __init__(
        self,
        corpus: Corpus | None,
        config: Schedule,
        batch_size: int = 16,
        sessions_per_epoch: int | None = None,
        seed: int = 0,
        num_workers: int = 0,
        val_corpus: Corpus | None = None,
        *,
        val_config: Schedule | None = None,
        val_sessions: int = 128,
        val_seed: int = 0,
        real: Recordings | None = None,
        val_real: Recordings | None = None,
        resident: bool = False,
        **loader_options: Any,
    ) -> None:
        super().__init__()
        self.dataset = SessionDataset(corpus, config, seed, sessions_per_epoch, real=real, resident=resident)
        self.val_dataset = _validation_set(
            val_corpus or corpus, as_schedule(val_config or config), val_seed, val_sessions, val_real
        )
        self._train_loader = SessionLoader(self.dataset, batch_size, num_workers, **loader_options)
        self._val_loader = (
            SessionLoader(self.val_dataset, batch_size, num_workers, **loader_options)
            if self.val_dataset
            else None
        )

    @property
    def batch_size(self) -> int:
        return self._train_loader.batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        for loader in filter(None, (self._train_loader, self._val_loader)):
            loader.batch_size = whole_number("batch_size", size, 1)

    def train_dataloader(self) -> SessionLoader:
        return self._train_loader

    def val_dataloader(self) -> Any:
        return self._val_loader or []

    test_dataloader = predict_dataloader = val_dataloader

    def teardown(self, stage: str) -> None:
        for loader in filter(None, (self._train_loader, self._val_loader)):
            loader.close()

    def state_dict(self) -> dict[str, Any]:
        return self._train_loader.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Validating a checkpoint on another corpus is no resume.
        if self.trainer is None or self.trainer.state.fn in (None, "fit"):
            self._train_loader.load_state_dict(state_dict)


def _validation_set(
    corpus: Corpus | None, config: Schedule, seed: int, sessions: int, real: Recordings | None
) -> SessionDataset | None:
    """Real training recordings are finite, so they never serve for validation."""
    if sessions == 0 or (corpus is None and real is None):
        return None
    if real is None:
        config = map_configs(config, lambda part: part.replace(real_share=0))
    elif not any(part.real_share for part in configs_in(config)):
        corpus = None
    dataset = SessionDataset(corpus, config, seed, sessions, real=real)
    dataset.set_epoch(VALIDATION_EPOCH)
    return dataset


class SessionMonitor(_Callback):  # type: ignore[misc, valid-type]
    """Logs the delivered ratios, and the share of the time between steps, as means over `log_every_n_steps`.

    The names are `data/silence`, `data/overlap`, `data/real_share` and `data/wait_share`. The wait
    runs from the end of one training batch to the start of the next, validation left out.
    """

    def __init__(self) -> None:
        self._batch_end: float | None = None
        self._batch_start = self._waited = self._worked = 0.0
        self._batches: list[Any] = []

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._batch_start = time.perf_counter()
        if self._batch_end is not None:
            self._waited += self._batch_start - self._batch_end

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._worked += time.perf_counter() - self._batch_start
        if hasattr(batch, "ratios"):
            self._batches.append(torch.column_stack([batch.ratios, batch.is_real]).mean(0))
        values = {"data/wait_share": self._waited / (self._waited + self._worked)}
        if self._batches:
            means = torch.stack(self._batches).mean(0)
            values |= dict(zip(("data/silence", "data/overlap", "data/real_share"), means, strict=True))
        pl_module.log_dict(values, on_step=True, on_epoch=False, batch_size=1)
        if (trainer.fit_loop.total_batch_idx + 1) % (
            max(trainer.log_every_n_steps, 1) * trainer.accumulate_grad_batches
        ) == 0:
            self._waited, self._worked, self._batches = 0.0, 0.0, []
        self._batch_end = time.perf_counter()

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._batch_end = None

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._batch_end = None
