"""Tells the datasets what a Lightning Trainer is doing, and keeps their positions in its checkpoints.

Lightning adds the callback to every Trainer through its entry point, so this module must load quickly
and do nothing in a program without a `SessionDataset`. It changes nothing in the Trainer.
"""

from __future__ import annotations

import math
import uuid
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from torch.utils.data import DataLoader

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.data.position import PassOptions, StreamPosition
from onthefly_sim.data.trainers import DATASETS, LIGHTNING_RUNS, inside

if TYPE_CHECKING:
    from onthefly_sim.data.dataset import SessionDataset
    from onthefly_sim.data.loader import SessionLoader

CHECKPOINT_KEY = "onthefly_sim"


class LightningRun:
    """One call of `fit`, `validate`, `test` or `predict`.

    Attributes:
        states: By fingerprints, the furthest state that this run or those that it resumes have reached.
    """

    def __init__(self, trainer: Any) -> None:
        self.trainer, self.name = trainer, uuid.uuid4().hex
        self.states: dict[str, Mapping[str, Any]] = {}
        self.has_trained = False
        self._unclaimed: list[Mapping[str, Any]] = []
        self._after_checkpoint = StreamPosition()

    @property
    def device(self) -> Any:
        return self.trainer.strategy.root_device

    def options(
        self, dataset: SessionDataset, loader: SessionLoader | None = None, is_evaluating: bool | None = None
    ) -> PassOptions:
        """For a pass over `dataset`, by this `loader` or else by a plain one."""
        trainer, source = self.trainer, loader or dataset
        training = list(inside(trainer.train_dataloader))
        evaluated = [trainer.val_dataloaders, trainer.test_dataloaders, trainer.predict_dataloaders]
        evaluation = list(inside(evaluated))
        trains, evaluates = (any(one is source for one in side) for side in (training, evaluation))
        # A loader with one known role keeps it, whenever a prefetch thread or Lightning may start it.
        if trains != evaluates and _datasets(training):
            is_evaluating = evaluates
        elif is_evaluating is None:
            is_evaluating = not trainer.training
        sizes = [
            one.batch_size or 1
            for one in (evaluation if is_evaluating else training)
            if isinstance(one, DataLoader) and one.dataset is dataset
        ]
        options = PassOptions(is_evaluation=is_evaluating, batch_size=min(sizes, default=1))
        if is_evaluating or dataset.split != "train":
            return options
        return options._replace(
            pinned=0 if trainer.overfit_batches else None,
            earliest=self._earliest(dataset),
            is_full_length=True,
            run=self.name,
        )

    def _earliest(self, dataset: SessionDataset) -> StreamPosition:
        """Keeps a dataset that was made anew, for a resumed run or a new epoch, from starting over."""
        key, saved = _key(dataset.fingerprints), None
        if key in self.states:
            saved = _position(self.states[key])
        bounds = [
            StreamPosition(other.counter.progress(other.rank).next_epoch)
            for other in self.trained()
            if other is not dataset and other.fingerprints == dataset.fingerprints
        ]
        if saved is not None and not self.has_trained:
            return max([saved, *bounds])
        bounds.append(self._after_checkpoint if saved is None else saved.unused_epoch)
        return max(StreamPosition(self.trainer.current_epoch), *bounds)

    def admit(self, loader: SessionLoader) -> bool:
        """Restore the position of a loader that begins to train. False if its pass must be empty."""
        trainer, dataset = self.trainer, loader.dataset
        if not (trainer.training and any(one is loader for one in inside(trainer.train_dataloader))):
            return True
        # Lightning itself restores no loader after the last batch of an epoch, nor one that
        # `estimated_stepping_batches` has started.
        if self._unclaimed and not self.has_trained:
            own = [state for state in self._unclaimed if state["fingerprints"] == dataset.fingerprints]
            if own or _key(dataset.fingerprints) not in self.states:
                self._unclaimed.remove(state := (own or self._unclaimed)[0])
                if not dataset.counter.progress(dataset.rank).is_restored:
                    loader.load_state_dict(state)
        # Resumed with max_steps, Lightning would tack one more batch onto the finished epoch.
        return not (dataset.counter.progress(dataset.rank).is_restored and self._is_epoch_over())

    def trained(self) -> list[SessionDataset]:
        """The datasets on which this run has begun a training pass."""
        return [one for one in list(DATASETS) if one.counter.progress(one.rank).run == self.name]

    def position(self, dataset: SessionDataset) -> StreamPosition:
        """The position after the last batch that was trained on."""
        progress = dataset.counter.progress(dataset.rank)
        if progress.run != self.name or progress.is_restored:
            return progress.position
        epoch, sessions = progress.position
        reads_ahead = self.trainer.num_training_batches == math.inf
        begun, done = self._batches()
        position = StreamPosition(
            epoch, max(progress.first, sessions - progress.step * (begun - done + reads_ahead))
        )
        return position.unused_epoch if self._is_epoch_over() else position

    def _is_epoch_over(self) -> bool:
        return bool(self._batches()[1] >= self.trainer.num_training_batches)

    def _batches(self) -> tuple[int, int]:
        """This epoch's batches that were begun, and that were trained on.

        This is the one undocumented read, and the reason for the cap on Lightning's version. Counting
        in hooks would be wrong in a checkpoint that another callback saves before ours has its turn.
        """
        progress = self.trainer.fit_loop.epoch_loop.batch_progress.current
        return progress.ready, progress.processed

    def record_positions(self) -> None:
        for dataset in self.trained():
            self._record(dataset.state_dict())

    def _record(self, state: Mapping[str, Any]) -> None:
        key = _key(state["fingerprints"])
        self.states[key] = max(state, self.states.get(key, state), key=_position)

    def resume(self, checkpoint: Mapping[str, Any]) -> None:
        states = checkpoint.get(CHECKPOINT_KEY)
        if states is None:
            # Release 0.1.0 left the state to Lightning, which has none for a plain DataLoader.
            fit_loop = checkpoint.get("loops", {}).get("fit_loop", {})
            loaders = fit_loop.get("state_dict", {}).get("combined_loader", [])
            states = [state for state in loaders if isinstance(state, dict) and "fingerprints" in state]
            self._after_checkpoint = StreamPosition(0 if states else checkpoint.get("epoch", -1) + 1)
        self.states, self.has_trained, self._unclaimed = {}, False, list(states)
        for state in states:
            self._record(state)
            self._after_checkpoint = max(self._after_checkpoint, _position(state).unused_epoch)

    def announce(self, is_evaluating: bool) -> None:
        """Tell persistent workers what their next pass is for. Lightning starts it before any hook."""
        for dataset in list(DATASETS):
            dataset.counter.worker_options = self.options(dataset, None, is_evaluating)

    def finish(self) -> None:
        """Take back what was read ahead, so that a later checkpoint or run has the true position."""
        self.record_positions()
        for dataset in self.trained():
            progress = dataset.counter.progress(dataset.rank)
            dataset.counter.move(self.position(dataset), dataset.rank, progress.is_restored)
        for dataset in list(DATASETS):
            dataset.counter.worker_options = PassOptions()


class StreamHooks:
    """The hooks of the callback. `callback` joins them to the `Callback` of one of Lightning's packages."""

    package: str
    _run: LightningRun | None = None
    _fit_states: Mapping[str, Mapping[str, Any]] = {}
    _is_epoch_announced = _expects_training = False

    def __reduce__(self) -> tuple[Any, ...]:
        return callback, (self.package,)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._run, self._is_epoch_announced = LightningRun(trainer), False
        LIGHTNING_RUNS.append(self._run)
        self._announce(stage != "fit")

    def teardown(self, trainer: Any, pl_module: Any, stage: Any) -> None:
        if (run := self._run) is not None:
            run.finish()
            LIGHTNING_RUNS.remove(run)
            self._run, self._fit_states = None, run.states or self._fit_states

    on_exception = teardown

    def _announce(self, is_evaluating: bool) -> None:
        if self._run:
            self._run.announce(is_evaluating)

    def on_sanity_check_start(self, trainer: Any, pl_module: Any) -> None:
        self._announce(True)

    def on_sanity_check_end(self, trainer: Any, pl_module: Any) -> None:
        self._announce(False)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._announce(False)
        is_cut = isinstance(trainer.limit_train_batches, int) and trainer.max_epochs != 1
        for dataset in _datasets(inside(trainer.train_dataloader)) if is_cut and DATASETS else ():
            if dataset.simulator.counts_steps and not dataset.sessions_per_epoch:
                raise ConfigError(
                    "a curriculum by step cannot count across cut epochs; set sessions_per_epoch instead"
                )

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if not (self._run and DATASETS):
            return
        if not self._is_epoch_announced:
            # Until the epoch ends, a pass that begins is validation, unless its dataset only trains.
            self._run.has_trained = self._is_epoch_announced = True
            self._announce(True)
            self._expects_training = all(
                one.split == "train" and one.counter.pinned is None
                for one in _datasets(inside(trainer.train_dataloader))
            )
        if self._expects_training and "validation" in _splits(batch):
            raise ConfigError(f"the Trainer was about to train on validation sessions; {_OWN_DATASET}")

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if self._run:
            self._run.record_positions()
        self._is_epoch_announced = False
        self._announce(False)

    def on_validation_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if DATASETS and "train" in _splits(batch) and not trainer.overfit_batches:
            raise ConfigError(f"the Trainer was about to validate on training sessions; {_OWN_DATASET}")

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if self._run:
            self._run.record_positions()
        if states := (self._run and self._run.states) or self._fit_states:
            checkpoint[CHECKPOINT_KEY] = list(states.values())

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if self._run and trainer.state.fn == "fit":
            if trainer.strategy.restore_checkpoint_after_setup and self._run.trained():
                raise ConfigError(
                    "this strategy loads its checkpoint after estimated_stepping_batches has started the "
                    "loader; use a SessionLoader with sessions_per_epoch, or give the scheduler its steps"
                )
            self._run.resume(checkpoint)
            self._announce(False)


_OWN_DATASET = "give validation a loader of its own, over a SessionDataset with split='validation'"


def callback(package: str) -> Any:
    """The callback for a Trainer of `package`: "pytorch_lightning" or "lightning.pytorch"."""
    return _callback_class(package)()


def for_pytorch_lightning() -> Any:
    return callback("pytorch_lightning")


def for_lightning() -> Any:
    return callback("lightning.pytorch")


@cache
def _callback_class(package: str) -> type:
    return type("SessionStreams", (StreamHooks, import_module(package).Callback), {"package": package})


def _key(fingerprints: Mapping[str, str]) -> str:
    return " ".join(fingerprints[name] for name in sorted(fingerprints))


def _position(state: Mapping[str, Any]) -> StreamPosition:
    return StreamPosition(state["epoch"], state["sessions"])


def _datasets(objects: Any) -> list[SessionDataset]:
    known = {id(dataset) for dataset in list(DATASETS)}
    return [one for one in objects if id(one) in known]


def _splits(batch: Any) -> list[str]:
    """Of a batch, or of the batches of several loaders."""
    several = batch.values() if isinstance(batch, dict) else batch if isinstance(batch, list | tuple) else ()
    splits = (getattr(one, "split", None) for one in (batch, *several))
    return [split for split in splits if isinstance(split, str)]
