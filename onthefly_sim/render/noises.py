"""Packs each session's noise, with what the mixer needs to bring it to its SNR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from onthefly_sim.io.audio_buffer import FULL_SCALE, LENGTH
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render.routing import Responses, Route, Router
from onthefly_sim.render.sources import Source, clip_stretches

ENERGY_BLOCK = 128
"""Samples. Powers are summed from blocks of this size."""


@dataclass(frozen=True)
class Noises:
    """Noise, and what brings it to its SNR. All tensors are float32 [batch] but `activity`.

    Attributes:
        activity: [batch, blocks]: weights that turn block energies into power over the active time.
        assumed_power: The speech power of a crop in which nobody speaks; otherwise 0.
        noise_to_speech: The drawn power ratio; 0 for a session without noise.
        samples: The session's length times its channels.
    """

    route: Route
    activity: torch.Tensor
    assumed_power: torch.Tensor
    noise_to_speech: torch.Tensor
    samples: torch.Tensor


def pack_noise(
    sessions: Sequence[SessionPlan], excerpt: Source, channels: int, row: int, portable: bool
) -> Noises | None:
    if not any(session.noise for session in sessions):
        return None
    router = Router(len(sessions) * channels, 1, row, portable)
    edges = np.arange(row // ENERGY_BLOCK + 2) * ENERGY_BLOCK
    activity = np.zeros((len(sessions), len(edges) - 1, 1), np.float32)
    assumed_power, noise_to_speech, samples = np.zeros((3, len(sessions)), np.float32)
    for number, session in enumerate(sessions):
        samples[number] = session.length * channels
        if (noise := session.noise) is None:
            continue
        table, gain = (
            clip_stretches(noise.clips, excerpt, 0, noise.clips.table[:, LENGTH]),
            noise.clips.gain / FULL_SCALE,
        )
        through = None
        if noise.in_room and (room := session.room):
            # Rows come microphone by microphone for each stretch, and all now play what the first one has.
            table = table[noise.channel == 0].repeat(channels, axis=0)
            through = Responses(room.spare().responses.swapaxes(0, 1), noise.channel, room.lead)
        router.send(session, table, gain, number * channels + noise.channel, through)
        noise_to_speech[number] = 10 ** (-noise.snr_db / 10)
        active = session.timeline.union()
        active_samples = int(active.length.sum())
        # A sliver of a word at a crop's edge says nothing about the level of speech.
        if active_samples < session.sample_rate // 20:
            assumed_power[number] = session.level**2
        else:
            active.add_coverage(edges[:-1], edges[1:], activity[number])
            activity[number] /= active_samples * channels
    return Noises(
        router.route(), *map(torch.from_numpy, (activity[..., 0], assumed_power, noise_to_speech, samples))
    )
