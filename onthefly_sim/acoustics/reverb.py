"""Opens the bank of rooms that a `Reverb` describes, building it the first time."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from onthefly_sim.acoustics.measured_rir import prepare_rir
from onthefly_sim.acoustics.measured_rooms import build_measured, checksum, decode_rirs
from onthefly_sim.acoustics.microphones import Microphones
from onthefly_sim.acoustics.room_bank import Geometry, Room, RoomBank
from onthefly_sim.acoustics.room_settings import MAX_POSITIONS, Reverb
from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.base.settings import choices
from onthefly_sim.io.audio_sources import AudioSource
from onthefly_sim.io.cache import cached_folder, digest

__all__ = ["Geometry", "Microphones", "Reverb", "Room", "RoomBank", "bank_from_arrays", "open_rooms"]

_VERSION = 2
"""Raise it when the same settings give other responses, so that old banks are not reused."""
_SPARE_POSITIONS = 2
_MAX_BANK_BYTES = 64e9


def open_rooms(reverb: Reverb, sample_rate: int, max_speakers: int) -> RoomBank:
    """The bank for sessions at `sample_rate` with up to `max_speakers` speakers."""
    positions = _positions_for(max_speakers, reverb.positions)
    if reverb.source is None:
        folder = _simulated_folder(reverb, sample_rate, positions)
    else:
        folder = _measured_folder(reverb.source, reverb.microphones.channels, sample_rate, positions)
    return RoomBank(folder, reverb.prob, reverb.move_prob, reverb.spots)


def bank_from_arrays(
    responses: Iterable[np.ndarray], sample_rate: int, max_speakers: int = 16, reverb: Reverb | None = None
) -> RoomBank:
    """A bank from responses in memory, each [taps] or [channels, taps], treated as measured ones.

    It needs no audio or room library. `reverb` gives `prob`, `move_prob` and `positions`; without it
    every session has reverb.
    """
    reverb = reverb or Reverb(prob=1)
    positions = _positions_for(max_speakers, reverb.positions)
    arrays = [np.atleast_2d(np.asarray(response, np.float32)) for response in responses]
    for number, array in enumerate(arrays):
        if array.ndim != 2 or len(array) != len(arrays[0]) or not np.isfinite(array).all():
            raise DataError(
                f"response {number} has shape {array.shape} or is not finite; give finite arrays of "
                "[taps] or [channels, taps], all with the same channels"
            )
    checksums = [checksum(array) for array in arrays]

    def build(folder: Path) -> None:
        entries = ((str(n), checksums[n], prepare_rir(array, sample_rate)) for n, array in enumerate(arrays))
        build_measured(folder, entries, "the given arrays", sample_rate, positions)

    folder = cached_folder("responses", [_VERSION, sample_rate, positions, checksums], build)
    return RoomBank(folder, reverb.prob, reverb.move_prob)


def _positions_for(max_speakers: int, asked: int) -> int:
    if max_speakers + _SPARE_POSITIONS > MAX_POSITIONS:
        raise ConfigError(
            f"reverb: {max_speakers} speakers do not fit; use at most {MAX_POSITIONS - _SPARE_POSITIONS}"
        )
    return max(asked, max_speakers + _SPARE_POSITIONS)


def _measured_folder(path: str, channels: int, sample_rate: int, positions: int) -> Path:
    source = AudioSource.find(path, "reverb.source")

    def build(folder: Path) -> None:
        entries = decode_rirs(source, channels, sample_rate)
        build_measured(folder, entries, str(source.path), sample_rate, positions)

    return cached_folder("responses", [_VERSION, sample_rate, positions, channels, source.stamps()], build)


def _simulated_folder(reverb: Reverb, sample_rate: int, positions: int) -> Path:
    size = (
        4
        * reverb.rooms
        * positions
        * reverb.spots
        * reverb.microphones.channels
        * np.mean(reverb.rt60)
        * sample_rate
    )
    if size > _MAX_BANK_BYTES:
        raise ConfigError(
            f"reverb: {reverb.rooms} rooms would take about {size / 1e9:.0f} GB, over the limit of "
            f"{_MAX_BANK_BYTES / 1e9:.0f} GB; lower rooms or positions"
        )
    rooms = replace(reverb, prob=1, move_prob=0, positions=positions)

    def build(folder: Path) -> None:
        from onthefly_sim.acoustics.simulated_rooms import build_simulated

        # Named by its settings: the last bits may differ between machines, and a run must still resume.
        build_simulated(
            folder,
            reverb,
            sample_rate,
            positions,
            fingerprint=digest([_VERSION, sample_rate, choices(rooms)]),
        )

    return cached_folder("rooms", [_VERSION, sample_rate, rooms.to_dict()], build)
