"""Sends stretches to buses: straight, or through a room and the channel's band limit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from onthefly_sim.mix.convolution import Track, plan_convolution
from onthefly_sim.mix.placement import DST, placement
from onthefly_sim.plan.session import Session


class Way(Protocol):
    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        """As `Placement.add`."""


@dataclass(frozen=True)
class Route:
    """Ways from one source into one flat output."""

    ways: list[Way]

    def add(self, source: torch.Tensor, onto: torch.Tensor | None = None) -> torch.Tensor:
        """As `Placement.add`."""
        for way in self.ways:
            onto = way.add(source, onto)
        assert onto is not None
        return onto


class Router:
    """Builds the `Route` into an output of [buses, channels, row] samples."""

    def __init__(self, buses: int, channels: int, row: int, portable: bool) -> None:
        self._row, self._bus_size, self._portable = row, channels * row, portable
        self._size = buses * self._bus_size
        self._straight: list[tuple[np.ndarray, np.ndarray]] = []
        self._filtered: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._tracks: list[Track] = []

    def send(
        self,
        session: Session,
        table: np.ndarray,
        gain: np.ndarray,
        bus: np.ndarray | int,
        responses: np.ndarray | None = None,
        response_of: np.ndarray | int = 0,
        lead: int = 0,
    ) -> None:
        """Send stretches, whose DST is their time in `session`, each to its bus through its response.

        `responses` is float32 [responses, channels, taps] with no delay at the tap `lead`.
        """
        if not len(table):
            return
        band = session.channel.taps(session.sample_rate) if session.channel else None
        if band is not None:
            responses = band[None, None] if responses is None else _convolve(responses, band)
            lead += len(band) // 2
        if responses is None:
            table = table.copy()
            table[:, DST] += bus * self._bus_size
            self._straight.append((table, gain))
            return
        pairs = np.broadcast_to(bus * len(responses) + response_of, len(table))
        pairs, track_of = np.unique(pairs, return_inverse=True)
        self._filtered.append((table, gain, track_of + len(self._tracks)))
        for pair in pairs.tolist():
            number, response = divmod(pair, len(responses))
            self._tracks.append(Track(responses[response], lead, number * self._bus_size, session.length))

    def route(self) -> Route:
        ways: list[Way] = []
        if self._filtered:
            table, gain, track_of = map(np.concatenate, zip(*self._filtered, strict=True))
            ways.append(
                plan_convolution(table, gain, track_of, self._tracks, self._row, self._size, self._portable)
            )
        if self._straight or not ways:
            nothing = np.empty((0, 7), np.int64), np.empty(0)
            table, gain = map(np.concatenate, zip(*(self._straight or [nothing]), strict=True))
            ways.append(placement(table, gain, self._size, self._portable))
        return Route(ways)


def _convolve(responses: np.ndarray, taps: np.ndarray) -> np.ndarray:
    length = responses.shape[-1] + len(taps) - 1
    size = 1 << length.bit_length()
    return np.fft.irfft(np.fft.rfft(responses, size) * np.fft.rfft(taps, size), size)[..., :length]
