"""What the trainer that runs in this process needs of a pass. No trainer is imported here.

Lightning announces itself through a callback. Accelerate publishes the loader that it is iterating.
"""

from __future__ import annotations

import sys
import weakref
from typing import TYPE_CHECKING, Any

from onthefly_sim.data.position import PassOptions

if TYPE_CHECKING:
    from onthefly_sim.data.dataset import SessionDataset

DATASETS: weakref.WeakSet[SessionDataset] = weakref.WeakSet()
"""Every dataset of this process. Lightning starts its loaders before a callback can see them."""

LIGHTNING_RUNS: list[Any] = []
"""The `LightningRun` of each Trainer that is running, the innermost last."""


def lightning_run() -> Any:
    return LIGHTNING_RUNS[-1] if LIGHTNING_RUNS else None


def pass_options(dataset: SessionDataset) -> PassOptions:
    """For a pass of a plain DataLoader that begins now."""
    if (loader := accelerate_loader(dataset)) is not None:
        return _accelerate_options(loader)
    return run.options(dataset) if (run := lightning_run()) else PassOptions()


def is_accelerate_running() -> bool:
    return "accelerate.state" in sys.modules and sys.modules["accelerate.state"].is_initialized()


def is_accelerate_dispatching() -> bool:
    """Whether batches go to Accelerate's default loader, which reads on one rank and slices for all."""
    return _is_dispatcher(_active_accelerate_loader())


def accelerate_loader(dataset: SessionDataset) -> Any:
    """The loader from `Accelerator.prepare` that is iterating over `dataset`, or None."""
    loader = _active_accelerate_loader()
    if loader is not None and getattr(loader.dataset, "dataset", loader.dataset) is dataset:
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
        batch_size=size if is_dispatched else global_size,
        # Accelerate would fill a short last batch with sessions that it has given already.
        multiple=global_size if ranks > 1 and not loader.drop_last else 1,
        is_sharded=False,
        is_dispatched=is_dispatched,
    )
