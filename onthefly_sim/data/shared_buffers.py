"""Carries batches out of the workers of any DataLoader through a pool of shared buffers.

torch gives each tensor fresh shared memory, whose page faults cost several times a clean mix, and takes
it from /dev/shm, which containers keep small. Here a worker writes into anonymous memory files that both
sides map once. The first byte of a buffer says whether the main process still needs it.
"""

from __future__ import annotations

import ctypes
import math
import mmap
import multiprocessing
import multiprocessing.reduction
import os
import sys
import uuid
import weakref
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import get_worker_info

from onthefly_sim.data.flat_buffer import ALIGNMENT, TreeSpec, flatten

HAS_MEMORY_FILES = sys.platform == "linux"
# Smaller tensors are copied out, so that a label which is kept does not hold its batch's buffer.
SMALLEST_VIEW_BYTES = 2**20
# While this many batches of one worker are kept, later ones are copied out, and the pool stops growing.
MOST_LENT = 3
DYING_SECONDS = 5
_CLOSE_ON_EXEC = 1


class BufferHandle(NamedTuple):
    """Names a worker's buffer in the queue. `file` comes along only the first time."""

    pool: str
    pid: int
    number: int
    file: Any


def send_through_shared_buffers(kind: type) -> None:
    """Make objects of this class leave DataLoader workers in one buffer."""
    multiprocessing.reduction.ForkingPickler.register(kind, _reduce)


def _reduce(value: Any) -> Any:
    if get_worker_info() is None:
        return value.__reduce_ex__(2)
    spec, arrays = flatten(value)
    if not HAS_MEMORY_FILES:
        spec.write(arrays, (tensor := torch.empty(spec.size, dtype=torch.uint8, device="cpu")).numpy())
        return _from_buffer, (spec, tensor)
    try:
        handle, buffer = _worker_pool(os.getpid()).take(spec.size)
    except OSError:
        # A limit on file size or open files. An error on the queue's thread would hang the loader.
        spec.write(arrays, array := np.empty(spec.size, np.uint8))
        return _from_buffer, (spec, array)
    spec.write(arrays, buffer[ALIGNMENT:])
    return _from_handle, (spec, handle)


def _from_buffer(spec: TreeSpec, buffer: torch.Tensor | np.ndarray) -> Any:
    return spec.unflatten(torch.as_tensor(buffer, device="cpu"), SMALLEST_VIEW_BYTES)


@dataclass
class _SendingPool:
    """The worker's side."""

    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    buffers: dict[int, np.ndarray] = field(default_factory=dict)

    def take(self, size: int) -> tuple[BufferHandle, np.ndarray]:
        free = (number for number, buffer in self.buffers.items() if not buffer[0])
        number, shared = next(free, len(self.buffers)), None
        if len(self.buffers.get(number, ())) < ALIGNMENT + size:
            # conda's Python has no os.memfd_create.
            file = ctypes.CDLL(None, use_errno=True).memfd_create(b"onthefly_sim", _CLOSE_ON_EXEC)
            if file < 0:
                raise OSError(ctypes.get_errno(), "no memory file")
            try:
                # Room for larger batches. Only the pages that are written take memory.
                os.ftruncate(file, ALIGNMENT + 2 * size)
                self.buffers[number], shared = _mapped(file), multiprocessing.reduction.DupFd(file)
            finally:
                os.close(file)
        self.buffers[number][0] = 1
        return BufferHandle(self.name, os.getpid(), number, shared), self.buffers[number]


@cache
def _worker_pool(pid: int) -> _SendingPool:
    return _SendingPool()


@dataclass
class _ReceivingPool:
    """The main process's side. `lent` has the buffers that tensors still refer to."""

    pid: int
    buffers: dict[int, np.ndarray] = field(default_factory=dict)
    lent: weakref.WeakValueDictionary[int, np.ndarray] = field(default_factory=weakref.WeakValueDictionary)


_RECEIVING: dict[str, _ReceivingPool] = {}


def _from_handle(spec: TreeSpec, handle: BufferHandle) -> Any:
    pool = _RECEIVING.get(handle.pool) or _new_receiving_pool(handle)
    if handle.file is not None:
        try:
            file = handle.file.detach()
        except (OSError, EOFError):
            # The worker is dying. Once it has gone, the DataLoader says so in place of this error.
            for worker in multiprocessing.active_children():
                worker.join(DYING_SECONDS if worker.pid == handle.pid else 0)
            raise
        pool.buffers[handle.number] = _mapped(file)
        os.close(file)
    buffer = pool.buffers[handle.number]
    pool.lent[handle.number] = lent = buffer[ALIGNMENT:]
    weakref.finalize(lent, _give_back, buffer, os.getpid()).atexit = False
    return spec.unflatten(
        torch.from_numpy(lent), SMALLEST_VIEW_BYTES if len(pool.lent) <= MOST_LENT else math.inf
    )


def _new_receiving_pool(handle: BufferHandle) -> _ReceivingPool:
    """A pool is dropped with its worker's process object, or if torch keeps that, when the next arrives."""
    workers = {worker.pid: worker for worker in multiprocessing.active_children()}
    for name, pool in list(_RECEIVING.items()):
        if pool.pid not in workers:
            _RECEIVING.pop(name, None)
    if handle.pid in workers:
        weakref.finalize(workers[handle.pid], _RECEIVING.pop, handle.pool, None)
    return _RECEIVING.setdefault(handle.pool, _ReceivingPool(handle.pid))


def _give_back(buffer: np.ndarray, owner: int) -> None:
    # A forked process that drops its copy of a batch must not free the buffer under its parent.
    if os.getpid() == owner:
        buffer[0] = 0


def _mapped(file: int) -> np.ndarray:
    return np.frombuffer(mmap.mmap(file, 0), np.uint8)
