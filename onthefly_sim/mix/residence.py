"""Tapes that are kept on the device, so that batches need not carry their audio."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.base.tape import PackedTape, Tape

COPIED_AT_ONCE = 2**26

_LOADED: dict[object, torch.Tensor] = {}


class Residence:
    """Tapes end to end. It travels with each batch, and `offsets` says where each tape begins."""

    def __init__(self, tapes: Sequence[Tape]) -> None:
        self.offsets: dict[Tape, int] = {}
        self._identities: dict[PackedTape, object] = {}
        self._size = 0
        for tape in dict.fromkeys(tapes):
            if not isinstance(tape, PackedTape):
                raise ConfigError("resident: an index-only store has no audio to load; prepare a packed one")
            self.offsets[tape], self._identities[tape] = self._size, tape.identity
            self._size += len(tape.samples)

    def samples(self, device: torch.device) -> torch.Tensor:
        """int16 on `device`, loaded once per process."""
        key = device, *self._identities.items()
        if key not in _LOADED:
            _LOADED[key] = self._load(device)
        return _LOADED[key]

    def _load(self, device: torch.device) -> torch.Tensor:
        samples = torch.empty(self._size, dtype=torch.int16, device=device)
        for tape, identity in self._identities.items():
            if tape.identity != identity:
                raise DataError(f"{tape.path} was replaced while in use; open it and make the dataset again")
            for first in range(0, len(tape.samples), COPIED_AT_ONCE):
                part = torch.from_numpy(tape.samples[first : first + COPIED_AT_ONCE].copy())
                samples[self.offsets[tape] + first :][: len(part)].copy_(part, non_blocking=True)
        return samples
