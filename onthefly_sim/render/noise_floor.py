"""Plays each session's noise floor from a loop with the session's own spectrum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from onthefly_sim.config.channel import Channel
from onthefly_sim.plan.noise_floor import CROSSFADE, LOOP
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render import fourier
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.spans import FADE_IN, FADE_OUT, ROW, Operation, spans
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
        loops = fourier.inverse(torch.view_as_complex(spectra).flatten(1), LOOP, is_shared=True)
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
        choices = (floor.draws.ravel() * 2 * LOOP).astype(np.int64)
        channel, piece = np.divmod(np.arange(len(choices)), floor.draws.shape[1])
        starts = piece * (LOOP - CROSSFADE)
        table = spans(
            choices // 2 + (number * 2 * (LOOP + ROW) + ROW),
            starts + (channel + number * channels) * samples,
            np.minimum(session.length - starts, LOOP),
        )
        table[piece > 0, FADE_IN] = table[piece < piece[-1], FADE_OUT] = CROSSFADE
        tables.append(table)
        signs.append(choices % 2 * 2 - 1)
    if not tables:
        return None
    pieces = backend.add_spans(
        np.concatenate(tables), np.concatenate(signs), len(sessions) * channels * samples
    )
    return PackedNoiseFloor(torch.from_numpy(power), torch.from_numpy(phase), pieces)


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
