"""What packing needs to know about the place where a batch will be mixed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch

from onthefly_sim.render.spans import Operation


class Backend(ABC):
    """The CPU, or any device.

    Attributes:
        is_local: Whether mixing follows at once in this process, where it can read mapped audio in place.
        tile_samples: How many samples a convolution transforms at a time.
    """

    is_local: ClassVar[bool]
    tile_samples: ClassVar[int]

    @abstractmethod
    def round_up(self, count: int) -> int:
        """A size for `count` items. A device has few sizes, so that it reuses its FFT plans."""

    def add_spans(self, table: np.ndarray, gain: np.ndarray | float, size: int) -> Operation:
        """The operation that adds these spans into `size` samples."""
        gains = np.empty(len(table), np.float32)
        gains[:] = gain
        return self._add_spans(table, gains, size)

    @abstractmethod
    def _add_spans(self, table: np.ndarray, gains: np.ndarray, size: int) -> Operation: ...

    @abstractmethod
    def filter_and_sum(
        self, spectra: torch.Tensor, filters: torch.Tensor, tracks: torch.Tensor, groups: torch.Tensor
    ) -> torch.Tensor:
        """[groups, channels, bins] from complex spectra [blocks, bins] and filters [tracks, channels, bins].

        `tracks` names each block's filter, and `groups` holds the first block of each sum.
        """
