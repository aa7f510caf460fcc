"""Carries batches from workers through memory that is mapped once and reused.

torch gives each tensor fresh shared memory, whose page faults cost several times a clean mix, and
takes it from /dev/shm, which containers keep small. An anonymous memory file has neither problem.
"""

from __future__ import annotations

import mmap
import os
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.reduction import DupFd
from typing import Any

import numpy as np
import torch

from onthefly_sim.data.bundle import Layout, take_apart
from onthefly_sim.render.memory import empty

IS_AVAILABLE = hasattr(os, "memfd_create")
# The file is sparse, so slots can lie further apart than any batch is large.
SLOT_BYTES = 2**38
BYTES_PER_THREAD, MOST_THREADS = 2**23, 4

_OPEN: weakref.WeakValueDictionary[str, Mailbox] = weakref.WeakValueDictionary()


class Mailbox:
    """Parcel n uses slot n modulo `slots`. The caller collects a slot before it is used again."""

    def __init__(self, slots: int, name: str | None = None, inherited: Any = None) -> None:
        self.slots, self.name = slots, name or uuid.uuid4().hex
        self._file = inherited.detach() if inherited else os.memfd_create("onthefly_sim")
        weakref.finalize(self, os.close, self._file)
        os.ftruncate(self._file, slots * SLOT_BYTES)
        self._mapped: dict[int, np.ndarray] = {}
        _OPEN[self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Mailbox, (self.slots, self.name, DupFd(self._file))

    def post(self, value: Any, number: int) -> Parcel:
        layout, data = take_apart(value)
        slot = number % self.slots
        memory = self._memory(slot, layout.size)
        for (offset, count, *_), array in zip(layout.tensors, data, strict=True):
            memory[offset : offset + count] = array
        return Parcel(self.name, slot, layout)

    def collect(self, slot: int, layout: Layout, pinned: bool) -> Any:
        memory, buffers = self._memory(slot, layout.size), []
        for offset, count, *_ in layout.tensors:
            if pinned:
                buffers.append(torch.empty(count, dtype=torch.uint8, device="cpu", pin_memory=True))
            else:
                buffers.append(empty((count,), torch.uint8))
            # One thread cannot copy as fast as a GPU mixes.
            threads = min(count // BYTES_PER_THREAD, MOST_THREADS) if pinned else 1
            _copy(buffers[-1].numpy(), memory[offset : offset + count], threads)
        return layout.rebuild(buffers)

    def _memory(self, slot: int, size: int) -> np.ndarray:
        """uint8 [at least `size`], mapped with room to spare: only pages that are written take memory."""
        if len(self._mapped.get(slot, ())) <= size:
            mapping = mmap.mmap(self._file, 2 * size + mmap.PAGESIZE, offset=slot * SLOT_BYTES)
            self._mapped[slot] = np.frombuffer(mapping, np.uint8)
        return self._mapped[slot]


def _copy(target: np.ndarray, source: np.ndarray, threads: int) -> None:
    if threads <= 1:
        target[:] = source
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(np.copyto, np.array_split(target, threads), np.array_split(source, threads)))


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
