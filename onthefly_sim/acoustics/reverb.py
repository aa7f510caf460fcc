"""Opens the bank of rooms that a `Reverb` describes, building it the first time."""

from pathlib import Path

import numpy as np

from onthefly_sim.acoustics.microphones import Microphones
from onthefly_sim.acoustics.room_bank import Geometry, Room, RoomBank
from onthefly_sim.acoustics.room_settings import MAX_POSITIONS, Reverb
from onthefly_sim.base.cache import cached_folder, digest
from onthefly_sim.base.errors import ConfigError

__all__ = ["Geometry", "Microphones", "Reverb", "Room", "RoomBank", "open_rooms"]

_VERSION = 1
"""Raise it when the same settings give other responses, so that old banks are not reused."""
_SPARE_POSITIONS = 2
_MAX_BANK_BYTES = 64e9


def open_rooms(reverb: Reverb, sample_rate: int, max_speakers: int) -> RoomBank:
    """The bank for sessions at `sample_rate` with up to `max_speakers` speakers."""
    positions = _positions_for(max_speakers, reverb.positions)
    folder = _simulated_folder(reverb, sample_rate, positions)
    return RoomBank(folder, reverb.prob, reverb.move_prob)


def _positions_for(max_speakers: int, asked: int) -> int:
    if max_speakers + _SPARE_POSITIONS > MAX_POSITIONS:
        raise ConfigError(
            f"reverb: a room holds up to {MAX_POSITIONS - _SPARE_POSITIONS} speakers, not {max_speakers}"
        )
    return max(asked, max_speakers + _SPARE_POSITIONS)


def _simulated_folder(reverb: Reverb, sample_rate: int, positions: int) -> Path:
    size = 4 * reverb.rooms * positions * reverb.microphones.channels * np.mean(reverb.rt60) * sample_rate
    if size > _MAX_BANK_BYTES:
        raise ConfigError(
            f"reverb: {reverb.rooms} rooms would take about {size / 1e9:.0f} GB, over the limit of "
            f"{_MAX_BANK_BYTES / 1e9:.0f} GB; lower rooms or positions"
        )
    settings = {key: value for key, value in reverb.to_dict().items() if key not in ("prob", "move_prob")}
    description = [_VERSION, sample_rate, settings | {"positions": positions}]

    def build(folder: Path) -> None:
        from onthefly_sim.acoustics.simulated_rooms import build_simulated

        # The settings name the content: its last bits may differ between machines, and a run must still resume.
        build_simulated(folder, reverb, sample_rate, positions, fingerprint=digest(description))

    return cached_folder("rooms", description, build)
