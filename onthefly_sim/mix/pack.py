"""The host's half of collate: sessions become a few flat tables and one excerpt of source audio."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from onthefly_sim.base.tape import FADE_IN, FULL_SCALE, LENGTH, SOURCE, START, TAPE, Clips, Tape
from onthefly_sim.labels.activity import add_coverage, union
from onthefly_sim.mix.floor import Floors, plan_floors
from onthefly_sim.mix.placement import LEN, SRC, stretches
from onthefly_sim.mix.polyphase import reach
from onthefly_sim.mix.raising import RaisingRouter, lowered_clips, speech_period
from onthefly_sim.mix.resampling import Resampling, plan_resampling, tape_span
from onthefly_sim.mix.routing import Responses, Route, Router
from onthefly_sim.mix.sources import Source, source_for
from onthefly_sim.plan.session import Session
from onthefly_sim.plan.speech import CLIP_STEP, CLIP_TURN, period

ENERGY_BLOCK = 128
"""Samples. Powers are summed from blocks of this size."""


@dataclass(frozen=True)
class Outputs:
    """What a batch holds besides the mix, and the sizes of its axes."""

    channels: int
    width: int
    stems: bool
    anechoic: bool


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


@dataclass(frozen=True)
class Packed:
    """Everything that the mixer needs besides source audio. `shape` is (batch, channels, samples).

    `is_mulaw` is bool [batch], or None when none is.
    """

    shape: tuple[int, int, int]
    outputs: Outputs
    resampling: Resampling | None
    speech: Route
    anechoic: Route | None
    noises: Noises | None
    floors: Floors | None
    is_mulaw: torch.Tensor | None


def pack(
    sessions: Sequence[Session],
    outputs: Outputs,
    row: int,
    portable: bool,
    resident: Mapping[Tape, int],
) -> tuple[Packed, dict[str, torch.Tensor]]:
    """Pack sessions for a batch whose rows have `row` samples; for any device if `portable`.

    Also returns the flat int16 audio that they play, as `speech` and `noise`, unless it is `resident`.
    """
    excerpt = source_for([session.clips for session in sessions], portable, resident)
    noise_excerpt = source_for(
        [session.noise.clips for session in sessions if session.noise], portable, resident
    )
    periods = list(map(speech_period, sessions))
    tables, resampling = _speech_stretches(sessions, periods, excerpt, portable)
    speech, anechoic = _route_speech(sessions, periods, tables, outputs, row, portable)
    noises = _pack_noise(sessions, noise_excerpt, outputs.channels, row, portable)
    is_mulaw = [session.channel is not None and session.channel.codec == "mulaw" for session in sessions]
    sources = {"speech": excerpt.read(), "noise": noise_excerpt.read() if noises else None}
    packed = Packed(
        shape=(len(sessions), outputs.channels, row),
        outputs=outputs,
        resampling=resampling,
        speech=speech,
        anechoic=anechoic,
        noises=noises,
        floors=plan_floors(sessions, outputs.channels, row, portable),
        is_mulaw=torch.tensor(is_mulaw, device="cpu") if any(is_mulaw) else None,
    )
    return packed, {name: source for name, source in sources.items() if source is not None}


def _include(clips: Clips, excerpt: Source, before: np.ndarray | int, spans: np.ndarray) -> np.ndarray:
    """The clips as stretches whose DST is their time in the session."""
    table = clips.table
    sources = excerpt.include(clips.tapes, table[:, TAPE], table[:, SOURCE] - before, spans) + before
    return stretches(sources, table[:, START], table[:, LENGTH], table[:, FADE_IN:])


def _speech_stretches(
    sessions: Sequence[Session], periods: list[int], excerpt: Source, portable: bool
) -> tuple[list[np.ndarray], Resampling | None]:
    """Each session's stretches, at the rate that its entry in `periods` stands for."""
    tables, steps = [], [session.speech.clips[:, CLIP_STEP] for session in sessions]
    is_resampled = any((step != low).any() for step, low in zip(steps, periods, strict=True))
    for session, step, low in zip(sessions, steps, periods, strict=True):
        clips = lowered_clips(session.clips, low, period(session.sample_rate))
        lengths = clips.table[:, LENGTH]
        before, spans = (reach(step, low), tape_span(lengths, step, low)) if is_resampled else (0, lengths)
        tables.append(_include(clips, excerpt, before, spans))
    if not is_resampled:
        return tables, None
    table, counts = np.concatenate(tables), list(map(len, tables))
    resampling, table[:, SRC] = plan_resampling(
        table[:, SRC], table[:, LEN], np.concatenate(steps), np.repeat(periods, counts), portable
    )
    return np.split(table, np.cumsum(counts[:-1], dtype=int)), resampling


def _route_speech(
    sessions: Sequence[Session],
    periods: list[int],
    tables: list[np.ndarray],
    outputs: Outputs,
    row: int,
    portable: bool,
) -> tuple[Route, Route | None]:
    def routers(buses: int) -> dict[int, Router | RaisingRouter]:
        shape, high = (len(sessions) * buses, outputs.channels, row), period(sessions[0].sample_rate)
        return {
            low: Router(*shape, portable) if low == high else RaisingRouter(*shape, portable, low, high)
            for low in sorted(set(periods))
        }

    heard, anechoic = routers(outputs.width if outputs.stems else 1), routers(outputs.width)
    for number, (session, low, table) in enumerate(zip(sessions, periods, tables, strict=True)):
        room, turns, gain = session.room, session.speech.clips[:, CLIP_TURN], session.clips.gain / FULL_SCALE
        stems = (
            number * outputs.width + session.timeline[turns, 0] if outputs.stems or outputs.anechoic else 0
        )
        bus = stems if outputs.stems else number
        wet = direct = None
        if room is not None:
            wet = Responses(room.responses, room.position_of_turn[turns], room.lead)
            if outputs.anechoic and outputs.channels > 1:
                direct = wet._replace(taps=room.direct_responses)
        heard[low].send(session, table, gain, bus, wet)
        if outputs.anechoic:
            anechoic[low].send(session, table, gain, stems, direct)

    def joined(by_period: dict[int, Router | RaisingRouter]) -> Route:
        return Route([way for router in by_period.values() for way in router.route().ways])

    return joined(heard), joined(anechoic) if outputs.anechoic else None


def _pack_noise(
    sessions: Sequence[Session], excerpt: Source, channels: int, row: int, portable: bool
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
            _include(noise.clips, excerpt, 0, noise.clips.table[:, LENGTH]),
            noise.clips.gain / FULL_SCALE,
        )
        through = None
        if noise.in_room and (room := session.room):
            # Rows come microphone by microphone for each stretch, and all now play what the first one has.
            table = table[noise.channel == 0].repeat(channels, axis=0)
            through = Responses(room.spare().responses.swapaxes(0, 1), noise.channel, room.lead)
        router.send(session, table, gain, number * channels + noise.channel, through)
        noise_to_speech[number] = 10 ** (-noise.snr_db / 10)
        active = union(session.timeline)
        active_samples = int((active[:, 2] - active[:, 1]).sum())
        # A sliver of a word at a crop's edge says nothing about the level of speech.
        if active_samples < session.sample_rate // 20:
            assumed_power[number] = session.level**2
        else:
            add_coverage(active, edges[:-1], edges[1:], activity[number])
            activity[number] /= active_samples * channels
    return Noises(
        router.route(), *map(torch.from_numpy, (activity[..., 0], assumed_power, noise_to_speech, samples))
    )
