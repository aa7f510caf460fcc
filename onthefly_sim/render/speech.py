"""Packs what the speakers say and do: resampling, their effects, and the way through the room."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from onthefly_sim.effects import Filter
from onthefly_sim.io.audio_buffer import BUFFER, FULL_SCALE, LENGTH, Clips
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.plan.speech import CLIP_DOWN, CLIP_TURN, up_factor
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.outputs import Outputs
from onthefly_sim.render.polyphase import margin
from onthefly_sim.render.resampling import Resampling, pack_resampling, samples_read
from onthefly_sim.render.routing import Rirs, Router, with_filters
from onthefly_sim.render.sources import Source, clip_spans
from onthefly_sim.render.spans import LEN, SRC, Operation, add_all
from onthefly_sim.render.speaker_effects import (
    PackedSpeakerEffects,
    SpeakerRows,
    combined_filters,
    split_filters,
)
from onthefly_sim.render.upsampling import UpsamplingRouter, at_lower_rate

CLIPS, SPEAKER_ROWS = range(2)
"""The two sources: the resampled clips, and the rows of speakers with effects."""


@dataclass(frozen=True)
class PackedSpeech:
    """`operations` has, for each signal, the operations that read each of the two sources."""

    resampling: Resampling | None
    effects: PackedSpeakerEffects | None
    operations: list[tuple[str, int, list[Operation]]]

    def add(self, source: torch.Tensor, onto: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Flat signals by name. With stems, `noise` has the sounds that are no speech, if there are any."""
        sources = [self.resampling.apply(source) if self.resampling else source]
        if self.effects:
            sources.append(self.effects.apply(sources[CLIPS]))
        signals: dict[str, torch.Tensor] = {}
        for name, number, operations in self.operations:
            signals[name] = add_all(operations, sources[number], signals.get(name, onto.get(name)))
        return signals


class SpeakerClips(NamedTuple):
    """A session's clips, speech first. Each has its resampling ratio's `down` and its turn."""

    clips: Clips
    down: np.ndarray
    turn: np.ndarray
    speech_count: int

    @classmethod
    def of(cls, session: SessionPlan) -> SpeakerClips:
        clips, extras = session.clips, session.speech.clips
        if not (sounds := session.sounds):
            return cls(clips, extras[:, CLIP_DOWN], extras[:, CLIP_TURN], len(extras))
        table = np.concatenate([clips.table, sounds.clips.table])
        table[len(extras) :, BUFFER] += len(clips.buffers)
        return cls(
            Clips(
                [*clips.buffers, *sounds.clips.buffers],
                table,
                np.concatenate([clips.gain, sounds.clips.gain]),
            ),
            np.concatenate([extras[:, CLIP_DOWN], sounds.down]),
            np.concatenate([extras[:, CLIP_TURN], sounds.turn]),
            len(extras) + sounds.speech_count,
        )


def pack_speech(
    sessions: Sequence[SessionPlan],
    all_clips: Sequence[SpeakerClips],
    outputs: Outputs,
    samples: int,
    source: Source,
    backend: Backend,
) -> PackedSpeech:
    rate = sessions[0].sample_rate
    ups = list(map(_mixing_up_factor, sessions, all_clips))
    tables, resampling = _spans(all_clips, ups, up_factor(rate), source, backend)
    routers, rows = _Routers(len(sessions), outputs, samples, rate, backend), SpeakerRows(samples, rate)
    for number, (session, own, up, table) in enumerate(zip(sessions, all_clips, ups, tables, strict=True)):
        effects, filters = split_filters(session.effects.speaker)
        taps = combined_filters(session, filters, rate * up // up_factor(rate))
        # A real recording counts as one speaker.
        column = own.turn if session.recording else session.timeline.speaker[own.turn]
        spans = _Spans(table, own.clips.gain / FULL_SCALE, own.turn, column)
        speech_count = own.speech_count
        if effects:
            has_effect = np.isin(column, [column for effect in effects for column in effect.columns])
            is_speech = np.arange(len(column)) < speech_count
            # Sounds that are no speech get rows of their own, since they do not belong in the stems.
            for chosen, in_stems in ((has_effect & is_speech, True), (has_effect & ~is_speech, False)):
                if chosen.any():
                    table, turn, column = rows.add(effects, *spans.take(chosen), session.length)
                    played = _Spans(table, np.ones(len(table)), turn, column).take(table[:, LEN] > 0)
                    routers.send(number, session, SPEAKER_ROWS, up, played, len(table) * in_stems, taps)
            spans, speech_count = spans.take(~has_effect), int((is_speech & ~has_effect).sum())
        routers.send(number, session, CLIPS, up, spans, speech_count, taps)
    return PackedSpeech(resampling, rows.pack(backend), routers.operations())


def _mixing_up_factor(session: SessionPlan, own: SpeakerClips) -> int:
    """The samples that the speech is mixed in, for each `up_factor` of the session's own."""
    rate = session.sample_rate
    highest = max((buffer.sample_rate for buffer in own.clips.buffers), default=rate)
    effects = (drawn.effect for drawn in session.effects.speaker)
    if highest >= rate or not all(isinstance(effect, Filter) and effect.at_any_rate for effect in effects):
        return up_factor(rate)
    return round(up_factor(rate) * highest / rate)


def _spans(
    all_clips: Sequence[SpeakerClips], ups: list[int], high: int, source: Source, backend: Backend
) -> tuple[list[np.ndarray], Resampling | None]:
    """Each session's spans, with `ups` samples for every `high` of the session."""
    tables = []
    is_resampled = any((own.down != up).any() for own, up in zip(all_clips, ups, strict=True))
    for own, up in zip(all_clips, ups, strict=True):
        clips = at_lower_rate(own.clips, up, high)
        lengths = clips.table[:, LENGTH]
        read = (margin(own.down, up), samples_read(lengths, own.down, up)) if is_resampled else (0, lengths)
        tables.append(clip_spans(clips, source, *read))
    if not is_resampled:
        return tables, None
    table, counts = np.concatenate(tables), list(map(len, tables))
    downs = np.concatenate([own.down for own in all_clips])
    resampling, table[:, SRC] = pack_resampling(
        table[:, SRC], table[:, LEN], downs, np.repeat(ups, counts), backend
    )
    return np.split(table, np.cumsum(counts[:-1], dtype=int)), resampling


class _Spans(NamedTuple):
    table: np.ndarray
    gain: np.ndarray
    turn: np.ndarray
    column: np.ndarray

    def take(self, rows: np.ndarray | slice) -> _Spans:
        return _Spans(*(values[rows] for values in self))


class _Routers:
    """One router for each signal, source and mixing rate."""

    def __init__(self, sessions: int, outputs: Outputs, samples: int, rate: int, backend: Backend) -> None:
        self._sessions, self._outputs, self._samples = sessions, outputs, samples
        self._high, self._backend = up_factor(rate), backend
        self._routers: dict[tuple[str, int, int], Router] = {}

    def send(
        self,
        number: int,
        session: SessionPlan,
        source: int,
        up: int,
        spans: _Spans,
        speech_count: int,
        filters: np.ndarray | None,
    ) -> None:
        """Send the spans of session `number`, of which the first `speech_count` belong in stems."""
        outputs, room = self._outputs, session.room

        def into(name: str, spans: _Spans, taps: np.ndarray | None) -> None:
            width = outputs.width if name in ("stems", "anechoic") else 1
            router = self._router(name, source, up, width)
            if len(spans.table):
                rirs = None
                if room and taps is not None:
                    rirs = router.at_own_rate(Rirs(taps, room.position_of_turn[spans.turn], room.lead))
                rirs = with_filters(
                    rirs, filters, spans.column if filters is not None and len(filters) > 1 else 0
                )
                row = number * width + spans.column if width > 1 else number
                router.send(spans.table, spans.gain, row, rirs, session.length)

        reverberant = room.responses if room and len(spans.table) else None
        if not outputs.stems:
            into("audio", spans, reverberant)
        else:
            into("stems", spans.take(np.s_[:speech_count]), reverberant)
            if speech_count < len(spans.table):
                into("noise", spans.take(np.s_[speech_count:]), reverberant)
        if outputs.anechoic:
            direct = room.direct_responses if room and outputs.channels > 1 else None
            into("anechoic", spans.take(np.s_[:speech_count]), direct)

    def _router(self, name: str, source: int, up: int, width: int) -> Router:
        if (key := (name, source, up)) not in self._routers:
            shape = self._sessions * width, self._outputs.channels, self._samples, self._backend
            self._routers[key] = (
                Router(*shape) if up == self._high else UpsamplingRouter(*shape, up, self._high)
            )
        return self._routers[key]

    def operations(self) -> list[tuple[str, int, list[Operation]]]:
        return [(name, source, router.operations()) for (name, source, _), router in self._routers.items()]
