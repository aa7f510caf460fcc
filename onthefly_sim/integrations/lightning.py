"""The Lightning side: a DataModule and a callback that work under both of Lightning's package names."""

from __future__ import annotations

import time
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch

from onthefly_sim.config.schedule import Schedule
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.data.loader import SessionLoader
from onthefly_sim.integrations.held_out import training_and_validation
from onthefly_sim.integrations.lightning_run import StreamHooks, callback
from onthefly_sim.simulator import Simulator, whole_number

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
        val_corpus: The speakers to validate on. By default a tenth of `corpus` is held out of training;
            `val_corpus=corpus` validates on new sessions of the training speakers.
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
        self._make_datasets = partial(
            training_and_validation,
            corpus,
            config,
            seed=seed,
            sessions_per_epoch=sessions_per_epoch,
            val_config=val_config,
            val_sessions=val_sessions,
            val_seed=val_seed,
            real=real,
            val_real=val_real,
            resident=resident,
        )
        self.dataset, self.val_dataset = self._make_datasets(val_corpus=val_corpus)
        # What release 0.1.0, which held no speakers out, trained on.
        self._whole_corpus = None if self.dataset.corpus is corpus else corpus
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

    def setup(self, stage: str) -> None:
        # An install from before the entry point existed has not added the callback.
        if self.trainer and not any(isinstance(one, StreamHooks) for one in self.trainer.callbacks):
            is_standalone = isinstance(self.trainer, pl.Trainer)
            self.trainer.callbacks.insert(
                0, callback("pytorch_lightning" if is_standalone else "lightning.pytorch")
            )

    def teardown(self, stage: str) -> None:
        for loader in filter(None, (self._train_loader, self._val_loader)):
            loader.close()

    def state_dict(self) -> dict[str, Any]:
        return self._train_loader.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Validating a checkpoint on another corpus is no resume.
        if self.trainer is None or self.trainer.state.fn in (None, "fit"):
            self._share_speakers_as_saved(state_dict)
            self._train_loader.load_state_dict(state_dict)

    def _share_speakers_as_saved(self, state: dict[str, Any]) -> None:
        """A run that began on the whole corpus goes on with it, and validates as it did."""
        saved = state.get("fingerprints", {}).get("corpus")
        if self._whole_corpus and self._val_loader and saved != self.dataset.fingerprints["corpus"]:
            whole = Simulator(
                self._whole_corpus, self.dataset.config, real=self.dataset.simulator.real
            ).fingerprints()["corpus"]
            if saved == whole:
                self.dataset, self.val_dataset = self._make_datasets(val_corpus=self._whole_corpus)
                self._train_loader.dataset, self._val_loader.dataset = self.dataset, self.val_dataset  # type: ignore[assignment]
                self.teardown("fit")


class SessionMonitor(_Callback):  # type: ignore[misc, valid-type]
    """Logs the delivered ratios, and the share of the time between steps, as means over `log_every_n_steps`.

    The names are `data/silence`, `data/overlap`, `data/real_share` and `data/wait_share`. The wait
    runs from the end of one training batch to the start of the next, validation left out.
    """

    def __init__(self) -> None:
        self._batch_end: float | None = None
        self._batch_start = self._waited = self._worked = 0.0
        self._step, self._batches = 0, list[Any]()

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._batch_start, self._step = time.perf_counter(), trainer.global_step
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
        if trainer.global_step != self._step and trainer.global_step % max(trainer.log_every_n_steps, 1) == 0:
            self._waited, self._worked, self._batches = 0.0, 0.0, []
        self._batch_end = time.perf_counter()

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._batch_end = None

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._batch_end = None
