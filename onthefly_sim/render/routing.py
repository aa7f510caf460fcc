"""Sends stretches to buses: straight, or through a room and the channel's band limit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch

from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render.convolution import Track, plan_convolution
from onthefly_sim.render.placement import DST, placement

Indices = np.ndarray | int
"""One for each stretch, or one for all."""


class Responses(NamedTuple):
    """float32 `taps` [responses, channels, taps] with no delay at the tap `lead`, and each stretch's."""

    taps: np.ndarray
    chosen: Indices
    lead: int

    def followed_by(self, symmetric: np.ndarray) -> Responses:
        length = self.taps.shape[-1] + len(symmetric) - 1
        size = 1 << length.bit_length()
        taps = np.fft.irfft(np.fft.rfft(self.taps, size) * np.fft.rfft(symmetric, size), size)
        return Responses(taps[..., :length], self.chosen, self.lead + len(symmetric) // 2)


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
        session: SessionPlan,
        table: np.ndarray,
        gain: np.ndarray,
        bus: Indices,
        through: Responses | None,
    ) -> None:
        """Send stretches, whose DST is their time in `session`, each to its bus through its response."""
        if not len(table):
            return
        if session.channel and (band := session.channel.taps(session.sample_rate)) is not None:
            through = through.followed_by(band) if through else Responses(band[None, None], 0, len(band) // 2)
        if through is None:
            table = table.copy()
            table[:, DST] += bus * self._bus_size
            self._straight.append((table, gain))
            return
        taps, chosen, lead = through
        pairs, track_of = np.unique(
            np.broadcast_to(bus * len(taps) + chosen, len(table)), return_inverse=True
        )
        self._filtered.append((table, gain, track_of + len(self._tracks)))
        for pair in pairs.tolist():
            number, response = divmod(pair, len(taps))
            self._tracks.append(Track(taps[response], lead, number * self._bus_size, session.length))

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
