"""Further frame targets, computed from a session in the workers and named in `targets.extra`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.labels.grid import Grid

FrameTarget = Callable[[Any, Grid], Any]
Compute = TypeVar("Compute", bound=FrameTarget)

FRAME_TARGETS: dict[str, FrameTarget] = {}


def frame_target(name: str) -> Callable[[Compute], Compute]:
    """Make a function the target `name`, which `targets={"extra": [name]}` adds to a batch as `batch.name`.

    The function gets a `Session` and the frame grid, and returns an array [frames, ...].

    Example:
        >>> @frame_target("overlapped")
        ... def overlapped(session, grid):
        ...     return grid.activity(session.timeline.active(2), session)[:, 0]
    """

    def register(compute: Compute) -> Compute:
        if not name.isidentifier() or name.startswith("_"):
            raise ConfigError(f"{name!r} cannot be an attribute of a batch; use letters, digits and _")
        FRAME_TARGETS[name] = compute
        return compute

    return register


def stacked(name: str, compute: FrameTarget, sessions: Sequence[Any], grid: Grid) -> np.ndarray:
    """[batch, frames, ...]: each session's target, with zeros where another's is larger."""
    arrays = [np.asarray(compute(session, grid)) for session in sessions]
    for session, array in zip(sessions, arrays, strict=True):
        frames = grid.count(session.length, session.sample_rate)
        if array.shape[:1] != (frames,) or array.ndim != arrays[0].ndim or array.dtype.kind not in "biuf":
            raise ConfigError(
                f"the frame target {name!r} gave {array.dtype} {list(array.shape)}; "
                f"return numbers, with the session's {frames} frames first"
            )
    dtype = np.result_type(*{array.dtype for array in arrays})
    shape = np.max([array.shape for array in arrays], axis=0)
    batch = np.zeros((len(arrays), *shape), np.float32 if dtype.kind == "f" else dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return batch


@frame_target("words")
def _words(session: Any, grid: Grid) -> np.ndarray:
    """As `targets`, but only where words sound: without bridged pauses or label padding."""
    return grid.activity(session.word_timeline, session)


def sound_target(name: str, session: Any, grid: Grid) -> np.ndarray:
    """As `targets`, for the entry `name` of the config's `sounds`."""
    return grid.activity(session.sound_timeline(name), session)
