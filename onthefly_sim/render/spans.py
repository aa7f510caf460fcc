"""The mixer's one primitive: add spans of a flat source into a flat output, with gains and fades.

Speech, noise, the noise floor, the resampler's input and overlap-add all go through it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

import numpy as np
import torch

# Columns of a span. HEAD and TAIL are the samples of its clip that lie before and after it, so
# that the parts of a split clip carry on one fade.
SRC, DST, LEN, FADE_IN, FADE_OUT, HEAD, TAIL = range(7)
ROW = 256
"""A device reads this many samples at a time, so a source needs as many to spare at both ends."""


def spans(
    source: np.ndarray, destination: np.ndarray, length: np.ndarray, fades: np.ndarray | int = 0
) -> np.ndarray:
    """int64 [spans, 7] of whole clips. `fades` is [spans, 2] of samples, in and out."""
    table = np.zeros((len(source), 7), np.int64)
    table[:, SRC], table[:, DST], table[:, LEN], table[:, FADE_IN:HEAD] = source, destination, length, fades
    return table


class Operation(Protocol):
    """A step of mixing, such as a dry add or a convolution, that accumulates into one flat output."""

    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        """float32 `onto`, or zeros, with the result for the int16 or float32 `source` added in place."""


def add_all(
    operations: Iterable[Operation], source: torch.Tensor, onto: torch.Tensor | None = None
) -> torch.Tensor:
    """As `Operation.add`, for one operation or more."""
    for operation in operations:
        onto = operation.add(source, onto)
    assert onto is not None
    return onto
