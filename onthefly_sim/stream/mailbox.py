"""Carries batches from workers through memory that is mapped once and reused.

torch gives each tensor fresh shared memory, whose page faults cost several times a clean mix, and
takes it from /dev/shm, which containers keep small. An anonymous memory file has neither problem.
"""

from __future__ import annotations

import os
import uuid
import weakref
from dataclasses import dataclass
from multiprocessing.reduction import DupFd
from typing import Any

import numpy as np
import torch

from onthefly_sim.mix.memory import empty
from onthefly_sim.stream.bundle import Layout, take_apart

IS_AVAILABLE = hasattr(os, "memfd_create")
# The file is sparse, so slots can lie further apart than any batch is large.
SLOT_BYTES = 2**38

_OPEN: weakref.WeakValueDictionary[str, Mailbox] = weakref.WeakValueDictionary()


class Mailbox:
    """Numbered slots. The caller sees to it that a slot is collected before it is used again."""

    def __init__(self, name: str | None = None, inherited: Any = None) -> None:
        self.name = name or uuid.uuid4().hex
        self._file = inherited.detach() if inherited else os.memfd_create("onthefly_sim")
        weakref.finalize(self, os.close, self._file)
        _OPEN[self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Mailbox, (self.name, DupFd(self._file))

    def post(self, value: Any, slot: int) -> Parcel:
        layout, data = take_apart(value)
        for (offset, *_), array in zip(layout.tensors, data, strict=True):
            self._transfer(os.pwritev, array, slot * SLOT_BYTES + offset)
        return Parcel(self.name, slot, layout)

    def collect(self, slot: int, layout: Layout, pinned: bool) -> Any:
        buffers = []
        for offset, count, *_ in layout.tensors:
            if pinned:
                buffers.append(torch.empty(count, dtype=torch.uint8, device="cpu", pin_memory=True))
            else:
                buffers.append(empty((count,), torch.uint8))
            self._transfer(os.preadv, buffers[-1].numpy(), slot * SLOT_BYTES + offset)
        return layout.rebuild(buffers)

    def _transfer(self, move: Any, array: np.ndarray, offset: int) -> None:
        done = 0
        # One call moves 2 GB at most.
        while done < len(array):
            done += move(self._file, [array[done:]], offset + done)


@dataclass(frozen=True)
class Parcel:
    """The slip that goes through the DataLoader's queue."""

    mailbox: str
    slot: int
    layout: Layout

    def collect(self, pinned: bool = False) -> Any:
        return _OPEN[self.mailbox].collect(self.slot, self.layout, pinned)

    def pin_memory(self) -> Any:
        """Called on the DataLoader's pinning thread, so the copy overlaps the training step."""
        return self.collect(pinned=True).pin_memory()
