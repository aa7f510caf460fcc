"""Buffers that are kept on the device, so that batches need not carry their audio."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.io.audio_buffer import AudioBuffer, MappedBuffer

COPIED_AT_ONCE = 2**26

_LOADED: dict[object, torch.Tensor] = {}


class DeviceCache:
    """Buffers end to end. It travels with each batch, and `offsets` says where each buffer begins."""

    def __init__(self, buffers: Sequence[AudioBuffer]) -> None:
        self.offsets: dict[AudioBuffer, int] = {}
        self._identities: dict[MappedBuffer, object] = {}
        self._size = 0
        for buffer in dict.fromkeys(buffers):
            if not isinstance(buffer, MappedBuffer):
                raise ConfigError("resident: an index-only store has no audio to load; prepare a packed one")
            self.offsets[buffer], self._identities[buffer] = self._size, buffer.identity
            self._size += len(buffer.samples)

    def samples(self, device: torch.device) -> torch.Tensor:
        """int16 on `device`, loaded once per process."""
        key = device, *self._identities.items()
        if key not in _LOADED:
            _LOADED[key] = self._load(device)
        return _LOADED[key]

    def _load(self, device: torch.device) -> torch.Tensor:
        samples = torch.empty(self._size, dtype=torch.int16, device=device)
        for buffer, identity in self._identities.items():
            if buffer.identity != identity:
                raise DataError(
                    f"{buffer.path} was replaced while in use; open it and make the dataset again"
                )
            for first in range(0, len(buffer.samples), COPIED_AT_ONCE):
                part = torch.from_numpy(buffer.samples[first : first + COPIED_AT_ONCE].copy())
                samples[self.offsets[buffer] + first :][: len(part)].copy_(part, non_blocking=True)
        return samples
