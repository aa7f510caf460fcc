"""The host's half of collate: sessions become a few flat tables, and the source audio that they play."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.device_cache import DeviceCache
from onthefly_sim.render.effects import PackedEffect, pack_effects, unequal_lengths
from onthefly_sim.render.noise import PackedNoise, noise_clips, pack_noise
from onthefly_sim.render.noise_floor import PackedNoiseFloor, pack_noise_floor
from onthefly_sim.render.outputs import Outputs
from onthefly_sim.render.sources import source_for
from onthefly_sim.render.speech import PackedSpeech, SpeakerClips, pack_speech


@dataclass(frozen=True)
class Packed:
    """Everything that the mixer needs besides source audio.

    Attributes:
        shape: Sessions, channels and samples.
        lengths: int64 [sessions], if some are shorter than that and effects could fill their padding.
        caches: For the sources that lie on the device, by name.
    """

    shape: tuple[int, int, int]
    sample_rate: int
    outputs: Outputs
    speech: PackedSpeech
    enrollment: PackedSpeech | None
    noise: PackedNoise | None
    noise_floor: PackedNoiseFloor | None
    effects: list[PackedEffect]
    codec: list[PackedEffect]
    lengths: torch.Tensor | None
    caches: dict[str, DeviceCache]


def pack(
    sessions: Sequence[SessionPlan], outputs: Outputs, backend: Backend, caches: Mapping[str, DeviceCache]
) -> tuple[Packed, dict[str, torch.Tensor]]:
    """Also returns the flat int16 audio that they play, as `speech` and `noise`, unless `caches` hold it."""
    lengths, rate = [session.length for session in sessions], sessions[0].sample_rate
    count, channels, samples = len(sessions), outputs.channels, max(lengths)
    enrolled = [session.enrollment for session in sessions if outputs.enrollment and session.enrollment]
    speech_clips = [SpeakerClips.of(session) for session in (*sessions, *enrolled)]
    played = {"speech": [own.clips for own in speech_clips], "noise": noise_clips(sessions)}
    sources = {
        name: source_for(clips, backend, caches[name].offsets if name in caches else {})
        for name, clips in played.items()
        if clips
    }
    speech = pack_speech(sessions, speech_clips[:count], outputs, samples, sources["speech"], backend)
    enrollment = noise = None
    if outputs.enrollment:
        width, length = outputs.enrollment
        as_stems = Outputs(1, width, stems=True, anechoic=False)
        enrollment = pack_speech(enrolled, speech_clips[count:], as_stems, length, sources["speech"], backend)
    if "noise" in sources:
        noise = pack_noise(sessions, sources["noise"], channels, samples, backend)
    effects, codec = (
        pack_effects(
            (
                (drawn, [row])
                for row, session in enumerate(sessions)
                for drawn in getattr(session.effects, name)
            ),
            count,
            rate,
            channels,
        )
        for name in ("mix", "codec")
    )
    audio = {name: source.read() for name, source in sources.items()}
    packed = Packed(
        shape=(count, channels, samples),
        sample_rate=rate,
        outputs=outputs,
        speech=speech,
        enrollment=enrollment,
        noise=noise,
        noise_floor=pack_noise_floor(sessions, channels, samples, backend),
        effects=effects,
        codec=codec,
        lengths=unequal_lengths(lengths, samples) if effects else None,
        caches={name: caches[name] for name, source in audio.items() if source is None},
    )
    return packed, {name: source for name, source in audio.items() if source is not None}
