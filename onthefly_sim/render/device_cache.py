"""Buffers that are kept on the device, so that batches need not carry their audio."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import torch

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.io.audio_buffer import AudioBuffer, MappedBuffer

COPIED_AT_ONCE = 2**26


class _Copies(dict[torch.device, torch.Tensor]):
    """The samples on each device. Equal caches share them, and they go with the last of those."""


_COPIES: WeakValueDictionary[object, _Copies] = WeakValueDictionary()


class DeviceCache:
    """Buffers end to end. It travels with each batch, and `offsets` says where each buffer begins."""

    def __init__(self, buffers: Sequence[AudioBuffer] = ()) -> None:
        identities: dict[MappedBuffer, object] = {}
        offsets: dict[AudioBuffer, int] = {}
        size = 0
        for buffer in dict.fromkeys(buffers):
            if not isinstance(buffer, MappedBuffer):
                raise ConfigError("resident: an index-only store has no audio to load; prepare a packed one")
            offsets[buffer], identities[buffer] = size, buffer.identity
            size += len(buffer.samples)
        self.__setstate__((offsets, identities, size))

    def __getstate__(self) -> tuple[Any, ...]:
        return self.offsets, self._identities, self._size

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.offsets, self._identities, self._size = state
        self._copies = _COPIES.setdefault(tuple(self._identities.items()), _Copies())

    def samples(self, device: torch.device) -> torch.Tensor:
        """int16 on `device`, loaded on first use."""
        if device not in self._copies:
            self._copies[device] = self._load(device)
        return self._copies[device]

    def _load(self, device: torch.device) -> torch.Tensor:
        samples = torch.empty(self._size, dtype=torch.int16, device=device)
        for buffer, identity in self._identities.items():
            if buffer.identity != identity:
                raise DataError(
                    f"{buffer.path} was replaced while in use; open it and make the dataset again"
                )
            for first in range(0, len(buffer.samples), COPIED_AT_ONCE):
                part = torch.from_numpy(buffer.samples[first : first + COPIED_AT_ONCE].copy())
                target = samples[self.offsets[buffer] + first :][: len(part)]
                target.copy_(part, non_blocking=device.type == "cuda")
        return samples
