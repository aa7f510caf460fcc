"""Packs each session's noise, and adds it at its SNR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from onthefly_sim.io.audio_buffer import FULL_SCALE, LENGTH, Clips
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.routing import Rirs, Router, with_filters
from onthefly_sim.render.sources import Source, clip_spans
from onthefly_sim.render.spans import Operation, add_all
from onthefly_sim.render.speaker_effects import combined_filters

ENERGY_BLOCK = 128
"""Samples. Powers are summed from blocks of this size."""
FLOOR_UNDER_NOISE = 10 ** (-15 / 10)


@dataclass(frozen=True)
class PackedNoise:
    """Noise, and what brings it to its SNR. All tensors are float32 [batch] but `activity`.

    Attributes:
        layers: What comes on top, at levels that the plan has set.
        activity: [batch, blocks]: weights that turn block energies into power over the active time.
        assumed_power: The speech power of a session in which nobody speaks; otherwise 0.
        noise_to_speech: The drawn power ratio; 0 for a session without noise.
        samples: The session's length times its channels.
    """

    background: list[Operation]
    layers: list[Operation]
    activity: torch.Tensor
    assumed_power: torch.Tensor
    noise_to_speech: torch.Tensor
    samples: torch.Tensor

    def add(self, source: torch.Tensor, speech: torch.Tensor, onto: torch.Tensor) -> torch.Tensor:
        """Add the noise to `onto`, at its SNR against `speech`; both are [batch, channels, samples].

        Returns the most power [batch] that the noise floor may have beside it.
        """
        power = ((_block_energies(speech) * self.activity).sum(1) + self.assumed_power) * self.noise_to_speech
        noise = add_all(self.background, source).view(speech.shape)
        found = _block_energies(noise).sum(1) / self.samples
        onto.addcmul_(noise, (power / found.clamp_(min=1e-20)).sqrt_()[:, None, None])
        add_all(self.layers, source, onto.view(-1))
        return torch.where(self.noise_to_speech > 0, power * FLOOR_UNDER_NOISE, 1.0)


def _block_energies(signal: torch.Tensor) -> torch.Tensor:
    """float32 [batch, blocks] from [batch, channels, samples]. The last block is the rest, if any."""
    whole = signal.shape[2] // ENERGY_BLOCK * ENERGY_BLOCK
    norms = torch.linalg.vector_norm(signal[..., :whole].unflatten(2, (-1, ENERGY_BLOCK)), dim=3)
    if whole < signal.shape[2]:
        norms = torch.cat([norms, torch.linalg.vector_norm(signal[..., None, whole:], dim=3)], dim=2)
    return norms.square_().sum(1)


def noise_clips(sessions: Sequence[SessionPlan]) -> list[Clips]:
    return [part.clips for session in sessions for part in (session.noise, session.noise_layers) if part]


def pack_noise(
    sessions: Sequence[SessionPlan], source: Source, channels: int, samples: int, backend: Backend
) -> PackedNoise | None:
    if not any(session.noise for session in sessions):
        return None
    background, layers = (Router(len(sessions) * channels, 1, samples, backend) for _ in range(2))
    edges = np.arange(-(-samples // ENERGY_BLOCK) + 1) * ENERGY_BLOCK
    activity = np.zeros((len(sessions), len(edges) - 1, 1), np.float32)
    assumed_power, noise_to_speech, sizes = np.zeros((3, len(sessions)), np.float32)
    for number, session in enumerate(sessions):
        sizes[number] = session.length * channels
        if (noise := session.noise) is None:
            continue
        band = combined_filters(session, (), session.sample_rate)
        for router, part in ((background, noise), (layers, session.noise_layers)):
            if part is None:
                continue
            table, rirs = clip_spans(part.clips, source, 0, part.clips.table[:, LENGTH]), None
            if part is noise and noise.in_room and (room := session.room):
                # Rows come microphone by microphone for each clip, and all now play what the first one has.
                table = table[noise.channel == 0].repeat(channels, axis=0)
                rirs = Rirs(room.spare().responses.swapaxes(0, 1), noise.channel, room.lead)
            rows, gain = number * channels + part.channel, part.clips.gain / FULL_SCALE
            router.send(table, gain, rows, with_filters(rirs, band), session.length)
        noise_to_speech[number] = 10 ** (-noise.snr_db / 10)
        active = session.timeline.union()
        active_samples = int(active.length.sum())
        # A sliver of a word at a crop's edge says nothing about the level of speech.
        if active_samples < session.sample_rate // 20:
            assumed_power[number] = session.level**2
        else:
            active.add_coverage(edges[:-1], edges[1:], activity[number])
            activity[number] /= active_samples * channels
    return PackedNoise(
        background.operations(),
        layers.operations() if any(session.noise_layers for session in sessions) else [],
        *map(torch.from_numpy, (activity[..., 0], assumed_power, noise_to_speech, sizes)),
    )
