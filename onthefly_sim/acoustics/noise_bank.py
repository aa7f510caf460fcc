"""The noise that a session draws: a background, events in front of it, and a copy for each microphone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from onthefly_sim.acoustics.noise_set import SPREAD_SECONDS, NoiseSet
from onthefly_sim.acoustics.noise_settings import Events, Noise
from onthefly_sim.io.audio_buffer import BUFFER, FADE_IN, FADE_OUT, LENGTH, SOURCE, START, Clips, MappedBuffer
from onthefly_sim.io.cache import digest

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


@dataclass(frozen=True)
class NoiseBank:
    """The sets that `noise` names, with the weight of each as a background and as a source of events."""

    noise: Noise
    noise_sets: tuple[NoiseSet, ...]
    background_weights: tuple[float, ...]
    event_weights: tuple[float, ...]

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
        table, gain = self._background(
            int(self._background_edges.searchsorted(source, "right")), place, length, channels
        )
        if self.noise.events is not None:
            event_table, event_gain = self._events(self.noise.events, event_rng, length, channels)
            table, gain = np.concatenate([table, event_table]), np.concatenate([gain, event_gain])
        low, high = self.noise.snr_db
        clips = Clips(self.buffers, table.reshape(-1, 6), (BACKGROUND_RMS * gain).repeat(channels))
        channel = np.arange(len(clips.gain)) % channels
        return NoiseDraw(low + snr * (high - low), clips, channel, where < self.noise.in_room)

    def _background(
        self, noise_set: int, draws: list[float], length: int, channels: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A table [stretches, channels, 6] and gains [stretches]."""
        rate = self.buffers[0].sample_rate
        fade = int(self.noise.crossfade * rate)
        sources, lengths, gain = self.noise_sets[noise_set].chain(draws, length, fade)
        # Each microphone reads a frame or so ahead of the last: the same scene, with no fixed phase.
        lag = int(min(_MICROPHONE_LAG_SECONDS, SPREAD_SECONDS / channels) * rate)
        table = np.zeros((len(sources), channels, 6), np.int64)
        table[..., BUFFER] = noise_set
        table[..., SOURCE] = sources[:, None] + lag * np.arange(channels)
        table[1:, :, START] = (lengths[:-1] - fade).cumsum()[:, None]
        table[..., LENGTH] = lengths[:, None]
        table[1:, :, FADE_IN] = table[:-1, :, FADE_OUT] = fade
        return table, gain

    def _events(
        self, events: Events, rng: np.random.Generator, length: int, channels: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `_background`."""
        rate = self.buffers[0].sample_rate
        count = rng.poisson(events.per_minute / 60 * length / rate)
        draws = rng.random((6, count))
        which, duration, level, when = draws[:4]
        noise_sets = self._event_edges.searchsorted(which, "right")
        lengths = np.minimum(_between(events.duration, duration) * rate, length).astype(np.int64)
        sources, gain = np.empty(count, np.int64), 10 ** (_between(events.level_db, level) / 20)
        for noise_set in set(noise_sets.tolist()):
            own = noise_sets == noise_set
            sources[own], lengths[own], evening = self.noise_sets[noise_set].excerpts(
                draws[4:, own], lengths[own]
            )
            gain[own] *= evening
        table = np.empty((count, channels, 6), np.int64)
        table[..., BUFFER] = noise_sets[:, None]
        table[..., SOURCE] = sources[:, None]
        table[..., START] = (when * (length - lengths + 1))[:, None]
        table[..., LENGTH] = lengths[:, None]
        table[..., FADE_IN] = np.minimum(_EVENT_FADE_SECONDS[0] * rate, lengths // 4)[:, None]
        table[..., FADE_OUT] = np.minimum(_EVENT_FADE_SECONDS[1] * rate, lengths // 4)[:, None]
        if channels > 1:
            # An event comes from one place, so every microphone hears it at nearly the same moment.
            lag = int(_EVENT_LAG_SECONDS * rate)
            table[:, 1:, SOURCE] += rng.integers(0, lag + 1, (count, channels - 1))
        return table, gain

    @cached_property
    def _background_edges(self) -> np.ndarray:
        return _edges(self.background_weights)

    @cached_property
    def _event_edges(self) -> np.ndarray:
        return _edges(self.event_weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.noise, self.noise_sets, self.background_weights, self.event_weights)


def _edges(weights: tuple[float, ...]) -> np.ndarray:
    running = np.cumsum(weights)
    return running / running[-1]


def _between(ends: tuple[float, float], share: np.ndarray) -> np.ndarray:
    return ends[0] + share * (ends[1] - ends[0])
