"""What a loader must know about the Lightning Trainer that iterates over it, without importing Lightning.

A Trainer tells a loader nothing. It reads ahead of the batch that it trains on, ends epochs early
with `limit_train_batches`, and in several ordinary cases never hands back the state that it saved.
"""

from __future__ import annotations

import inspect
import math
from typing import Any

from onthefly_sim.base.randomness import VALIDATION_EPOCH

_PACKAGES = ("pytorch_lightning.", "lightning.pytorch.")


def calling_trainer() -> Any:
    """The Trainer whose loop is further up the call stack, or None."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith(tuple(f"{name}loops." for name in _PACKAGES)):
            trainer = getattr(frame.f_locals.get("self"), "trainer", None)
            if trainer is not None:
                return trainer
    return None


def training_loaders(trainer: Any) -> list[Any]:
    combined = trainer.fit_loop._combined_loader
    return combined.flattened if combined is not None else []


def take_withheld_state(trainer: Any, loader: Any) -> dict[str, Any] | None:
    """The loader's state in the checkpoint being resumed, if Lightning has not delivered it.

    It does not after the last batch of an epoch, nor when `estimated_stepping_batches` starts the
    loader before the loops are restored.
    """
    checkpoint = trainer._checkpoint_connector._loaded_checkpoint
    if checkpoint.get("loops"):
        states = checkpoint["loops"]["fit_loop"]["state_dict"].get("combined_loader", [])
    else:
        states = trainer.fit_loop._combined_loader_states_to_load
    stateful = [other for other in training_loaders(trainer) if hasattr(other, "load_state_dict")]
    if len(states) != len(stateful):
        return None
    state = states[stateful.index(loader)]
    # Lightning keeps these very dicts around, and would offer them again at a later epoch.
    if state.get("taken"):
        return None
    state["taken"] = True
    return state


def batches_not_trained(trainer: Any) -> int:
    """How many of the batches that the Trainer has fetched it would fetch again after a restart."""
    progress = trainer.fit_loop.epoch_loop.batch_progress.current
    reads_ahead = trainer.num_training_batches == math.inf
    return int(progress.ready - progress.processed + reads_ahead)


def is_epoch_over(trainer: Any) -> bool:
    return bool(trainer.fit_loop.epoch_loop.batch_progress.current.processed >= trainer.num_training_batches)


def epoch_to_pin(trainer: Any) -> int | None:
    """The validation epoch outside training, and one fixed epoch when the Trainer is to overfit."""
    if not trainer.training:
        return VALIDATION_EPOCH
    return 0 if trainer.overfit_batches else None


def epochs_before_resume(trainer: Any) -> int:
    """How many epochs the interrupted run had begun; 0 once training is under way."""
    return int(trainer.fit_loop.epoch_progress.total.started) if trainer.fit_loop.is_resuming else 0


def cuts_epochs(trainer: Any) -> bool:
    return isinstance(trainer.limit_train_batches, int) and trainer.max_epochs != 1


def set_batches_done(trainer: Any, count: int) -> None:
    """Correct the restored count of this epoch's batches, which another global batch size makes wrong.

    Lightning validates when that count reaches the epoch's length.
    """
    progress = trainer.fit_loop.epoch_loop.batch_progress.current
    if trainer.ckpt_path and count < trainer.num_training_batches < math.inf:
        progress.ready = progress.started = progress.processed = progress.completed = count
        trainer.fit_loop._data_fetcher.fetched = count
