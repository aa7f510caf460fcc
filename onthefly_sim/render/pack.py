"""The host's half of collate: sessions become a few flat tables and one excerpt of source audio."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from onthefly_sim.io.audio_buffer import FULL_SCALE, LENGTH, AudioBuffer
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.plan.speech import CLIP_DOWN, CLIP_TURN, up_factor
from onthefly_sim.render.noise_floor import Floors, plan_floors
from onthefly_sim.render.noises import Noises, pack_noise
from onthefly_sim.render.placement import LEN, SRC
from onthefly_sim.render.polyphase import reach
from onthefly_sim.render.resampling import Resampling, buffer_span, plan_resampling
from onthefly_sim.render.routing import Responses, Route, Router
from onthefly_sim.render.sources import Source, clip_stretches, source_for
from onthefly_sim.render.upsampling import RaisingRouter, lowered_clips, speech_period


@dataclass(frozen=True)
class Outputs:
    """What a batch holds besides the mix, and the sizes of its axes."""

    channels: int
    width: int
    stems: bool
    anechoic: bool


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
    sessions: Sequence[SessionPlan],
    outputs: Outputs,
    row: int,
    portable: bool,
    resident: Mapping[AudioBuffer, int],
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
    noises = pack_noise(sessions, noise_excerpt, outputs.channels, row, portable)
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


def _speech_stretches(
    sessions: Sequence[SessionPlan], periods: list[int], excerpt: Source, portable: bool
) -> tuple[list[np.ndarray], Resampling | None]:
    """Each session's stretches, at the rate that its entry in `periods` stands for."""
    tables, steps = [], [session.speech.clips[:, CLIP_DOWN] for session in sessions]
    is_resampled = any((step != low).any() for step, low in zip(steps, periods, strict=True))
    for session, step, low in zip(sessions, steps, periods, strict=True):
        clips = lowered_clips(session.clips, low, up_factor(session.sample_rate))
        lengths = clips.table[:, LENGTH]
        before, spans = (reach(step, low), buffer_span(lengths, step, low)) if is_resampled else (0, lengths)
        tables.append(clip_stretches(clips, excerpt, before, spans))
    if not is_resampled:
        return tables, None
    table, counts = np.concatenate(tables), list(map(len, tables))
    resampling, table[:, SRC] = plan_resampling(
        table[:, SRC], table[:, LEN], np.concatenate(steps), np.repeat(periods, counts), portable
    )
    return np.split(table, np.cumsum(counts[:-1], dtype=int)), resampling


def _route_speech(
    sessions: Sequence[SessionPlan],
    periods: list[int],
    tables: list[np.ndarray],
    outputs: Outputs,
    row: int,
    portable: bool,
) -> tuple[Route, Route | None]:
    def routers(buses: int) -> dict[int, Router | RaisingRouter]:
        shape, high = (len(sessions) * buses, outputs.channels, row), up_factor(sessions[0].sample_rate)
        return {
            low: Router(*shape, portable) if low == high else RaisingRouter(*shape, portable, low, high)
            for low in sorted(set(periods))
        }

    heard, anechoic = routers(outputs.width if outputs.stems else 1), routers(outputs.width)
    for number, (session, low, table) in enumerate(zip(sessions, periods, tables, strict=True)):
        room, turns, gain = session.room, session.speech.clips[:, CLIP_TURN], session.clips.gain / FULL_SCALE
        stems = (
            number * outputs.width + session.timeline.speaker[turns]
            if outputs.stems or outputs.anechoic
            else 0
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
