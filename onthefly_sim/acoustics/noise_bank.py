"""The noise that a session draws: a background, events and layers, with a copy for each microphone."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from onthefly_sim.acoustics.noise_set import SPREAD_SECONDS, NoiseSet
from onthefly_sim.acoustics.noise_settings import Events, Layer, Noise
from onthefly_sim.base.randomness import Key, pick
from onthefly_sim.base.settings import between
from onthefly_sim.io.audio_buffer import BUFFER, FADE_IN, FADE_OUT, LENGTH, SOURCE, START, Clips, MappedBuffer
from onthefly_sim.io.cache import digest
from onthefly_sim.timeline import Timeline

BACKGROUND_RMS = 0.05
"""Of every recording after its gain, before the mixer scales the noise to the SNR."""
_MICROPHONE_LAG_SECONDS = 0.037
_EVENT_LAG_SECONDS = 0.0005
_EVENT_FADE_SECONDS = (0.005, 0.05)


@dataclass(frozen=True, eq=False)
class NoiseDraw:
    """`clips` inside the session, and the microphone that each goes to as `channel`, int64 [clips].

    If `in_room` and the session has a room, the first microphone's clips sound from `room.spare()`.
    """

    snr_db: float
    clips: Clips
    channel: np.ndarray
    in_room: bool = False


@dataclass(frozen=True, eq=False)
class LayerDraw:
    """As in `NoiseDraw`, with final gains."""

    clips: Clips
    channel: np.ndarray


@dataclass(frozen=True)
class NoiseBank:
    """The sets that `noise` names, with the weight of each in the background, the events and each layer."""

    noise: Noise
    noise_sets: tuple[NoiseSet, ...]
    background_weights: tuple[float, ...]
    event_weights: tuple[float, ...]
    layer_weights: tuple[tuple[float, ...], ...]

    @cached_property
    def buffers(self) -> tuple[MappedBuffer, ...]:
        return tuple(noise_set.buffer for noise_set in self.noise_sets)

    @property
    def fingerprint(self) -> str:
        """Names the recordings and their weights, wherever they are kept."""
        return digest(
            [
                [noise_set.fingerprint for noise_set in self.noise_sets],
                self.background_weights,
                self.event_weights,
                *self.layer_weights,
            ]
        )

    def draw(
        self, rng: np.random.Generator, event_rng: np.random.Generator, length: int, channels: int
    ) -> NoiseDraw | None:
        """Noise for `length` samples on `channels` microphones, or None for a session without.

        `rng` always advances by the same amount, and only events use `event_rng`. What the first
        microphone hears does not depend on `channels`.
        """
        use, snr, source, *place, where = rng.random(7).tolist()
        if use >= self.noise.prob:
            return None
        parts = [self._chain(pick(self.background_weights, source), place, length, channels)]
        if events := self.noise.events:
            parts.append(
                self._scatter(events, events.per_minute, self.event_weights, event_rng, length, channels)
            )
        clips, channel = self._clips(parts, BACKGROUND_RMS, channels)
        return NoiseDraw(between(self.noise.snr_db, snr), clips, channel, where < self.noise.in_room)

    def draw_layers(
        self, key: Key, level: float, speakers: np.ndarray, timeline: Timeline, length: int, channels: int
    ) -> LayerDraw | None:
        """For a session whose speech has the RMS `level`. Its `speakers` are never among the distant talk."""
        parts = []
        for (name, layer), weights in zip((self.noise.layers or {}).items(), self.layer_weights, strict=True):
            rng = key.stream(f"layer {name}")
            use, amount, source, *place = rng.random(6).tolist()
            if use >= layer.prob:
                continue
            among = {n: self.noise_sets[n].without(speakers) for n, weight in enumerate(weights) if weight}
            if any(clips is not None and not len(clips) for clips in among.values()):
                continue
            if layer.in_pauses:
                pauses = timeline.gaps(0, length)
                pauses = pauses[pauses.length >= layer.duration[0] * self.buffers[0].sample_rate]
                parts.append(self._scatter(layer, pauses, weights, rng, length, channels, among))
            elif layer.per_minute:
                rate = between(layer.per_minute, amount)
                parts.append(self._scatter(layer, rate, weights, rng, length, channels, among))
            else:
                noise_set = pick(weights, source)
                table, gain = self._chain(noise_set, place, length, channels, among[noise_set])
                parts.append((table, gain * 10 ** (between(layer.level_db, amount) / 20)))
        return LayerDraw(*self._clips(parts, level, channels)) if parts else None

    def _clips(
        self, parts: list[tuple[np.ndarray, np.ndarray]], level: float, channels: int
    ) -> tuple[Clips, np.ndarray]:
        table, gain = map(np.concatenate, zip(*parts, strict=True))
        clips = Clips(self.buffers, table.reshape(-1, 6), (level * gain).repeat(channels))
        return clips, np.arange(len(clips.gain)) % channels

    def _chain(
        self, noise_set: int, draws: list[float], length: int, channels: int, among: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sound from start to end: a table [clips, channels, 6], and gains [clips] for an RMS of 1."""
        rate = self.buffers[0].sample_rate
        fade = int(self.noise.crossfade * rate)
        sources, lengths, gain = self.noise_sets[noise_set].chain(draws, length, fade, among)
        # Each microphone reads a frame or so ahead of the last: the same scene, with no fixed phase.
        lag = int(min(_MICROPHONE_LAG_SECONDS, SPREAD_SECONDS / channels) * rate)
        table = np.zeros((len(sources), channels, 6), np.int64)
        table[..., BUFFER] = noise_set
        table[..., SOURCE] = sources[:, None] + lag * np.arange(channels)
        table[1:, :, START] = (lengths[:-1] - fade).cumsum()[:, None]
        table[..., LENGTH] = lengths[:, None]
        table[1:, :, FADE_IN] = table[:-1, :, FADE_OUT] = fade
        return table, gain

    def _scatter(
        self,
        events: Events | Layer,
        when: float | Timeline,
        weights: tuple[float, ...],
        rng: np.random.Generator,
        length: int,
        channels: int,
        among: dict[int, np.ndarray | None] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `_chain`, for separate clips with their `level_db`: so many a minute, or one a segment."""
        rate = self.buffers[0].sample_rate
        count = len(when) if isinstance(when, Timeline) else rng.poisson(when / 60 * length / rate)
        draws = rng.random((6, count))
        which, duration, level, place = draws[:4]
        noise_sets = _edges(weights).searchsorted(which, "right")
        lengths = np.minimum(between(events.duration, duration) * rate, length).astype(np.int64)
        if isinstance(when, Timeline):
            lengths = np.minimum(when.length, int(events.duration[1] * rate))
        sources, gain = np.empty(count, np.int64), 10 ** (between(events.level_db, level) / 20)
        for noise_set in set(noise_sets.tolist()):
            own = noise_sets == noise_set
            sources[own], lengths[own], evening = self.noise_sets[noise_set].excerpts(
                draws[4:, own], lengths[own], among[noise_set] if among else None
            )
            gain[own] *= evening
        table = np.empty((count, channels, 6), np.int64)
        table[..., BUFFER] = noise_sets[:, None]
        table[..., SOURCE] = sources[:, None]
        starts = when.start if isinstance(when, Timeline) else place * (length - lengths + 1)
        table[..., START] = starts[:, None]
        table[..., LENGTH] = lengths[:, None]
        table[..., FADE_IN] = np.minimum(_EVENT_FADE_SECONDS[0] * rate, lengths // 4)[:, None]
        table[..., FADE_OUT] = np.minimum(_EVENT_FADE_SECONDS[1] * rate, lengths // 4)[:, None]
        if channels > 1:
            # An event comes from one place, so every microphone hears it at nearly the same moment.
            lag = int(_EVENT_LAG_SECONDS * rate)
            table[:, 1:, SOURCE] += rng.integers(0, lag + 1, (count, channels - 1))
        return table, gain

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@lru_cache(maxsize=256)
def _edges(weights: tuple[float, ...]) -> np.ndarray:
    running = np.cumsum(weights)
    return running / running[-1]
