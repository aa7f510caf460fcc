"""What the trainer that runs in this process needs of a pass. No trainer is imported here.

Lightning announces itself through a callback. Accelerate publishes the loader that it is iterating.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from torch.nn import Module

from onthefly_sim.data.position import PassOptions, StreamPosition

if TYPE_CHECKING:
    from onthefly_sim.data.dataset import SessionDataset

# How deep a user's wrappers may hide a loader or a dataset, and the longest list that is searched.
WRAPPER_DEPTH, LONGEST_SEARCHED = 6, 64

DATASETS: weakref.WeakSet[SessionDataset] = weakref.WeakSet()
"""Every dataset of this process. Lightning starts its loaders before a callback can see them."""

LIGHTNING_RUNS: list[Any] = []
"""The `LightningRun` of each Trainer that is running, the innermost last."""


def lightning_run() -> Any:
    # A Trainer whose callbacks were swapped when it failed, as the Tuner does, has not signed off.
    return next((run for run in reversed(LIGHTNING_RUNS) if run.trainer.state.status == "running"), None)


def pass_options(dataset: SessionDataset) -> PassOptions:
    """For a pass of a plain DataLoader that begins now."""
    if (loader := accelerate_loader(dataset)) is not None:
        return _accelerate_options(loader)
    return run.options(dataset) if (run := lightning_run()) else PassOptions()


def inside(loaders: Any) -> Iterator[Any]:
    """`loaders`, and what their lists, dicts and attributes hold, down to our datasets."""
    level, seen = [loaders], {id(dataset) for dataset in list(DATASETS)}
    for _ in range(WRAPPER_DEPTH):
        below: list[Any] = []
        for one in level:
            yield one
            if id(one) not in seen and not (isinstance(one, Module | type) or _is_lightning(one)):
                seen.add(id(one))
                held = one if isinstance(one, list | tuple | dict) else getattr(one, "__dict__", ())
                if len(held) <= LONGEST_SEARCHED:
                    below += held.values() if isinstance(held, dict) else held
        level = below


def _is_lightning(one: Any) -> bool:
    """A Trainer or a DataModule, through which every loader could be reached from any."""
    return hasattr(type(one), "train_dataloader")


def is_accelerate_running() -> bool:
    return "accelerate.state" in sys.modules and sys.modules["accelerate.state"].is_initialized()


def is_accelerate_dispatching() -> bool:
    """Whether batches go to Accelerate's default loader, which reads on one rank and slices for all."""
    return _is_dispatcher(_active_accelerate_loader())


def accelerate_loader(dataset: SessionDataset) -> Any:
    """The loader from `Accelerator.prepare` that is iterating over `dataset`, or None."""
    loader = _active_accelerate_loader()
    if loader is not None and any(one is dataset for one in inside(loader.dataset)):
        return loader
    return None


def _active_accelerate_loader() -> Any:
    state = sys.modules.get("accelerate.state")
    return state.GradientState().active_dataloader if state else None


def _is_dispatcher(loader: Any) -> bool:
    return loader is not None and issubclass(
        type(loader), sys.modules["accelerate.data_loader"].DataLoaderDispatcher
    )


def _accelerate_options(loader: Any) -> PassOptions:
    is_dispatched, size = _is_dispatcher(loader), loader.batch_size or 1
    ranks = sys.modules["accelerate.state"].PartialState().num_processes
    global_size = size if is_dispatched and loader.split_batches else size * ranks
    return PassOptions(
        # The Hugging Face Trainer says so only on the collator that removes unused columns.
        is_evaluation=getattr(loader.collate_fn, "description", None) in ("Evaluation", "test"),
        earliest=StreamPosition(loader.iteration),
        batch_size=size if is_dispatched else global_size,
        # Accelerate would fill a short last batch with sessions that it has given already.
        multiple=global_size if ranks > 1 and not loader.drop_last else 1,
        is_sharded=False,
        is_dispatched=is_dispatched,
    )
