"""Plays each session's noise floor from a loop with the session's own spectrum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from onthefly_sim.base.kernels import kernel
from onthefly_sim.config.channel import Channel
from onthefly_sim.plan.noise_floor import CROSSFADE, LOOP
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render import fourier
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.spans import DST, FADE_IN, FADE_OUT, LEN, ROW, SRC, Operation
from onthefly_sim.store.layout import BACKGROUND_EDGES_HZ

CELLS = 256
"""Equal bands from 0 Hz to Nyquist, each with one level."""
BINS = LOOP // 2
PHASE_CHOICES = 2**16


@dataclass(frozen=True)
class PackedNoiseFloor:
    """`power` is float32 [batch, CELLS], and `phase` int64 [batch] picks each loop's phases."""

    power: torch.Tensor
    phase: torch.Tensor
    pieces: Operation

    def add(self, most_power: torch.Tensor | None, onto: torch.Tensor | None) -> torch.Tensor:
        """The flat floors added to `onto`, each turned down to its `most_power` [batch] if it is louder."""
        power = self.power
        if most_power is not None:
            power = power * (most_power / power.sum(1).clamp_(min=1e-30)).clamp_(max=1)[:, None]
        amplitude = (power * (CELLS / BINS / 2)).sqrt_()
        phases = _phases(power.device).unfold(0, BINS, 1)[self.phase].view(len(power), CELLS, -1)
        spectra = torch.view_as_real(phases).mul_(amplitude[:, :, None, None])
        # A real signal has no phase at 0 Hz. The CPU ignores one, while cuFFT's result is undefined.
        spectra[:, 0, 0, 1].zero_()
        loops = fourier.inverse(torch.view_as_complex(spectra).flatten(1), LOOP)
        # Twice round and a bit, so that a piece may start anywhere.
        return self.pieces.add(torch.cat([loops, loops, loops[:, : 2 * ROW]], dim=1).view(-1), onto)


def pack_noise_floor(
    sessions: Sequence[SessionPlan], channels: int, samples: int, backend: Backend
) -> PackedNoiseFloor | None:
    power, phase = np.zeros((len(sessions), CELLS), np.float32), np.zeros(len(sessions), np.int64)
    tables, signs = [], []
    for number, session in enumerate(sessions):
        if (floor := session.noise_floor) is None:
            continue
        passed = _passed_power(session.channel, session.sample_rate)
        power[number] = passed * (floor.power / passed.sum())
        if floor.room_tone is not None:
            power[number] = np.maximum(
                power[number], floor.room_tone @ _band_shares(session.sample_rate) * passed
            )
        phase[number] = int(floor.draws[0, 0] * 2**48) % PHASE_CHOICES
        table, sign = _pieces(floor.draws, number, session.length, samples)
        tables.append(table)
        signs.append(sign)
    if not tables:
        return None
    pieces = backend.add_spans(
        np.concatenate(tables), np.concatenate(signs), len(sessions) * channels * samples
    )
    return PackedNoiseFloor(torch.from_numpy(power), torch.from_numpy(phase), pieces)


@kernel
def _pieces(draws: np.ndarray, number: int, length: int, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The spans that play the loop of session `number` on each of its channels, and their signs."""
    channels, count = draws.shape
    table, signs = np.zeros((draws.size, 7), np.int64), np.empty(draws.size, np.float32)
    for at, span in enumerate(table):
        channel, piece = divmod(at, count)
        choice, start = int(draws[channel, piece] * 2 * LOOP), piece * (LOOP - CROSSFADE)
        span[SRC], signs[at] = number * 2 * (LOOP + ROW) + ROW + choice // 2, choice % 2 * 2 - 1
        span[DST], span[LEN] = (number * channels + channel) * samples + start, min(length - start, LOOP)
        span[FADE_IN], span[FADE_OUT] = CROSSFADE * (piece > 0), CROSSFADE * (piece < count - 1)
    return table, signs


@lru_cache
def _phases(device: torch.device) -> torch.Tensor:
    turns = np.random.PCG64(0).random_raw(PHASE_CHOICES + BINS) / 2.0**64
    return torch.from_numpy(np.exp(2j * np.pi * turns).astype(np.complex64)).to(
        device, non_blocking=device.type == "cuda"
    )


@lru_cache(maxsize=64)
def _passed_power(channel: Channel | None, sample_rate: int) -> np.ndarray:
    """float64 [CELLS]: the channel's power gain."""
    taps = channel.taps(sample_rate) if channel else None
    return np.ones(CELLS) if taps is None else np.abs(np.fft.rfft(taps, 16 * CELLS)[4::8]) ** 2


@lru_cache
def _band_shares(sample_rate: int) -> np.ndarray:
    """float64 [bands, CELLS]: the share of each band of a store's background that falls into each cell."""
    bands, cells = np.array(BACKGROUND_EDGES_HZ)[:, None], np.linspace(0, sample_rate / 2, CELLS + 1)
    common = np.minimum(bands[1:], cells[1:]) - np.maximum(bands[:-1], cells[:-1])
    return np.maximum(common, 0) / np.diff(bands, axis=0)
