"""Large CPU buffers that are used again once nothing refers to them.

The system allocator returns such blocks at once, and faulting them back in costs as much as a clean mix.
"""

import math
import weakref

import numpy as np
import torch

# Smaller buffers share the heap with the outputs of FFTs, so that the same memory stays in the cache.
SMALLEST_KEPT_BYTES = 2**23
MOST_IDLE_BYTES = 2**30
MOST_IDLE_BUFFERS = 12

_idle: list[np.ndarray] = []
# glibc keeps freed memory up to twice the largest block that it has unmapped, to 32 MiB (see mallopt).
# Freeing this one lets it reuse the outputs of FFTs, which cannot be given a buffer.
np.empty(2**25 - 2**16, np.uint8)


def bucket(count: int) -> int:
    """`count` rounded up to one of eight sizes an octave, so that buffers and FFT plans are reused."""
    step = 1 << max(3, count.bit_length() - 4)
    return -(-count // step) * step


def empty(shape: tuple[int, ...], dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """An uninitialised CPU tensor. Its memory is recycled when the last view of it is gone."""
    size = math.prod(shape) * dtype.itemsize
    if size < SMALLEST_KEPT_BYTES:
        return torch.empty(shape, dtype=dtype, device="cpu")
    buffer = _take_idle(size)
    lease = buffer[:size]
    weakref.finalize(lease, _keep, buffer).atexit = False
    return torch.from_numpy(lease).view(dtype).view(shape)


def empty_on(device: torch.device, size: int) -> torch.Tensor:
    """Uninitialised float32 [size]."""
    return empty((size,)) if device.type == "cpu" else torch.empty(size, dtype=torch.float32, device=device)


def zeros(size: int) -> torch.Tensor:
    """float32 [size] on the CPU."""
    return empty((size,)).zero_()


def _take_idle(size: int) -> np.ndarray:
    # Only single pops and appends, which are atomic: finalizers run at any moment, on any thread.
    for _ in range(len(_idle)):
        try:
            buffer = _idle.pop()
        except IndexError:
            break
        if size <= len(buffer) <= 1.5 * size:
            return buffer
        _idle.insert(0, buffer)
    return np.empty(bucket(size), np.uint8)


def _keep(buffer: np.ndarray) -> None:
    _idle.append(buffer)
    while len(_idle) > MOST_IDLE_BUFFERS or sum(map(len, _idle)) > MOST_IDLE_BYTES:
        del _idle[:1]
