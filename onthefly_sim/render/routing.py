"""Sends spans to the rows of an output: dry, or through RIRs and filters."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.fft

from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.convolution import Track, fft_size, pack_convolution
from onthefly_sim.render.spans import DST, Operation

Indices = np.ndarray | int
"""One for each span, or one for all."""


class Rirs(NamedTuple):
    """float32 `taps` [RIRs, channels, taps] with the direct path at the tap `delay`, and each span's RIR."""

    taps: np.ndarray
    chosen: Indices
    delay: int


def with_filters(rirs: Rirs | None, filters: np.ndarray | None, chosen: Indices = 0) -> Rirs | None:
    """`rirs`, then each span's `chosen` of `filters` [filters, taps], which centre on their middle tap."""
    if filters is None:
        return rirs
    if rirs is None:
        return Rirs(filters[:, None], chosen, filters.shape[1] // 2)
    pairs, pair_of = _numbered(rirs.chosen * len(filters) + chosen)
    length = rirs.taps.shape[2] + filters.shape[1] - 1
    size = scipy.fft.next_fast_len(length, real=True)
    spectra = scipy.fft.rfft(rirs.taps, size)[pairs // len(filters)]
    spectra *= scipy.fft.rfft(filters, size)[pairs % len(filters), None]
    return Rirs(scipy.fft.irfft(spectra, size)[..., :length], pair_of, rirs.delay + filters.shape[1] // 2)


def _numbered(values: Indices) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with `return_inverse`, in a fraction of its time on few values."""
    distinct = np.array(sorted(set(np.ravel(values).tolist())), np.int64)
    return distinct, distinct.searchsorted(values)


class Router:
    """Collects the operations into an output of [rows, channels, samples]."""

    def __init__(self, rows: int, channels: int, samples: int, backend: Backend) -> None:
        self._samples, self._row_size, self._backend = samples, channels * samples, backend
        self._size = rows * self._row_size
        self._dry: list[tuple[np.ndarray, np.ndarray]] = []
        self._filtered: dict[int, tuple[list[Track], list[tuple[np.ndarray, ...]]]] = {}

    def at_own_rate(self, rirs: Rirs) -> Rirs:
        """`rirs` at the rate of the spans."""
        return rirs

    def send(self, table: np.ndarray, gain: np.ndarray, row: Indices, rirs: Rirs | None, length: int) -> None:
        """Send spans, whose DST is their time in a session of `length`, each to its row through its RIR."""
        if not len(table):
            return
        if rirs is None:
            table = table.copy()
            table[:, DST] += row * self._row_size
            self._dry.append((table, gain))
            return
        taps, chosen, delay = rirs
        pairs, track_of = _numbered(row * len(taps) + chosen)
        # A device takes all in one FFT size. On the CPU a session keeps its own, and with it its rounding.
        tracks, sent = self._filtered.setdefault(
            fft_size(taps.shape[2]) if self._backend.is_local else 0, ([], [])
        )
        sent.append((table, gain, track_of + np.full(len(table), len(tracks))))
        for pair in pairs.tolist():
            number, rir = divmod(pair, len(taps))
            tracks.append(Track(taps[rir], delay, number * self._row_size, length))

    def operations(self) -> list[Operation]:
        """At least one."""
        operations: list[Operation] = []
        for tracks, sent in self._filtered.values():
            table, gain, track_of = map(np.concatenate, zip(*sent, strict=True))
            operations.append(
                pack_convolution(table, gain, track_of, tracks, self._samples, self._size, self._backend)
            )
        if self._dry or not operations:
            nothing = np.empty((0, 7), np.int64), np.empty(0)
            table, gain = map(np.concatenate, zip(*(self._dry or [nothing]), strict=True))
            operations.append(self._backend.add_spans(table, gain, self._size))
        return operations
