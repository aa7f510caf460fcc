"""Objects with many tensors, taken apart so that they travel as one buffer."""

from __future__ import annotations

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from onthefly_sim.render.memory import bucket, empty

ALIGNMENT = 64


@dataclass(frozen=True)
class Layout:
    """An object without its tensors, and the byte offset, byte count, dtype and shape of each."""

    skeleton: bytes
    tensors: list[tuple[int, int, torch.dtype, tuple[int, ...]]]
    size: int

    def rebuild(self, buffers: Sequence[torch.Tensor]) -> Any:
        """The object, with each tensor a view of its uint8 buffer."""
        views = [
            data.view(dtype).view(shape)
            for data, (*_, dtype, shape) in zip(buffers, self.tensors, strict=True)
        ]
        return _Unpickler(self.skeleton, views).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, skeleton: bytes, tensors: list[torch.Tensor]) -> None:
        super().__init__(io.BytesIO(skeleton))
        self.tensors = tensors

    def persistent_load(self, number: int) -> torch.Tensor:
        return self.tensors[number]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.tensors: list[torch.Tensor] = []

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, torch.Tensor):
            return None
        self.tensors.append(value)
        return len(self.tensors) - 1


def take_apart(value: Any) -> tuple[Layout, list[np.ndarray]]:
    """The layout of `value`, and its CPU tensors as uint8 arrays."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(value)
    places, size = [], 0
    for tensor in pickler.tensors:
        places.append((size, tensor.nbytes, tensor.dtype, tuple(tensor.shape)))
        size += -(-tensor.nbytes // ALIGNMENT) * ALIGNMENT
    data = [np.ascontiguousarray(tensor.numpy()).reshape(-1).view(np.uint8) for tensor in pickler.tensors]
    return Layout(file.getvalue(), places, size), data


@dataclass(frozen=True)
class Bundle:
    """An object whose tensors lie in one uint8 `buffer`: one file descriptor, one pin, one transfer."""

    layout: Layout
    buffer: torch.Tensor

    @classmethod
    def of(cls, value: Any) -> Bundle:
        layout, data = take_apart(value)
        buffer = empty((bucket(layout.size),), torch.uint8)
        for (offset, count, *_), array in zip(layout.tensors, data, strict=True):
            buffer.numpy()[offset : offset + count] = array
        return cls(layout, buffer)

    def open(self) -> Any:
        return self.layout.rebuild(
            [self.buffer[offset : offset + count] for offset, count, *_ in self.layout.tensors]
        )
