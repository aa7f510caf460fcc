"""An object's tensors in one flat buffer: one file descriptor, one pin and one transfer for all of them."""

from __future__ import annotations

import copyreg
import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

ALIGNMENT = 64


@dataclass(frozen=True)
class TreeSpec:
    """An object pickled without its tensors, and the byte offset, byte count, dtype and shape of each."""

    pickled: bytes
    tensors: list[tuple[int, int, torch.dtype, tuple[int, ...]]]
    size: int

    def write(self, arrays: Sequence[np.ndarray], buffer: np.ndarray) -> None:
        """Copy the `arrays` that `flatten` gave into uint8 `buffer`."""
        for (offset, count, *_), array in zip(self.tensors, arrays, strict=True):
            buffer[offset : offset + count] = array

    def unflatten(self, buffer: torch.Tensor, copied_under: float = 0) -> Any:
        """The object. Tensors under `copied_under` bytes are copies, and the others views of `buffer`."""
        tensors = []
        for offset, count, dtype, shape in self.tensors:
            view = buffer[offset : offset + count].view(dtype).view(shape)
            tensors.append(view.clone() if count < copied_under else view)
        unpickler = _Unpickler(io.BytesIO(self.pickled))
        unpickler.tensors = tensors
        return unpickler.load()


def flatten(value: Any) -> tuple[TreeSpec, list[np.ndarray]]:
    """The spec of `value`, and its CPU tensors as uint8 arrays."""
    tensors: list[torch.Tensor] = []

    def by_number(tensor: torch.Tensor) -> tuple[Any, ...]:
        tensors.append(tensor)
        return _tensor_number, (len(tensors) - 1,)

    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, torch.Tensor: by_number}
    pickler.dump(value)
    places, arrays, size = [], [], 0
    for tensor in tensors:
        places.append((size, tensor.nbytes, tensor.dtype, tuple(tensor.shape)))
        size += -(-tensor.nbytes // ALIGNMENT) * ALIGNMENT
        array = (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        arrays.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    return TreeSpec(file.getvalue(), places, size), arrays


def _tensor_number(number: int) -> None:
    """Stands for a tensor in the pickle. `_Unpickler` puts the tensor in its place."""


class _Unpickler(pickle.Unpickler):
    tensors: list[torch.Tensor]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _tensor_number.__name__):
            return self.tensors.__getitem__
        return super().find_class(module, name)
