"""Breaths, laughter and other sounds that come from the speakers of a session."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from onthefly_sim.acoustics.noise import open_noise_set
from onthefly_sim.acoustics.noise_settings import CORPUS
from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Key
from onthefly_sim.config.sounds import Sound
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.io.audio_buffer import BUFFER, FADE_IN, FADE_OUT, LENGTH, SOURCE, START, AudioBuffer, Clips
from onthefly_sim.plan.speech import (
    CLIP_COLUMNS,
    CLIP_DOWN,
    CLIP_TURN,
    CLIP_UTTERANCE,
    CUT_SHORT,
    Speech,
    up_factor,
)
from onthefly_sim.store.layout import SPEAKER
from onthefly_sim.timeline import Timeline

GAP_SECONDS = (0.02, 0.15)
"""Between a sound and the turn that it comes before."""
FADE_SECONDS = 0.01
LONGEST_REPLACED_SECONDS = 2.5
TRIES_TO_REPLACE = 4


@dataclass(frozen=True, eq=False)
class SoundDraw:
    """A session's sounds, of which the first `speech_count` are labelled as speech.

    Attributes:
        down, turn: int64 [clips], as for speech. A sound comes from where that turn is spoken.
        timelines: By name, when each speaker makes that sound.
    """

    clips: Clips
    down: np.ndarray
    turn: np.ndarray
    speech_count: int
    timelines: dict[str, Timeline]


class _Drawn(NamedTuple):
    """Rows as in `Speech.clips`, their gains, and for each the clip of speech that it goes with."""

    table: np.ndarray
    gain: np.ndarray
    beside: np.ndarray

    def take(self, rows: np.ndarray) -> _Drawn:
        return _Drawn(self.table[rows], self.gain[rows], self.beside[rows])


class SoundBank:
    """The sources of `sounds`, opened at the rate at which speech is mixed."""

    def __init__(self, sounds: dict[str, Sound], corpus: Corpus, sample_rate: int) -> None:
        self._sounds, self._stores, self._rate = sounds, corpus.stores, sample_rate
        rate = min(sample_rate, max(store.sample_rate for store in corpus.stores))
        self._sets = {
            name: open_noise_set(sound.source, rate, f"sounds.{name}.source")
            for name, sound in sounds.items()
            if sound.source != CORPUS
        }
        self._marked = {name: _marked(name, corpus) for name in sounds if name not in self._sets}
        self.buffers: list[AudioBuffer] = [one.buffer for one in (*corpus.stores, *self._sets.values())]  # type: ignore[attr-defined]

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: noise_set.fingerprint for name, noise_set in self._sets.items()}

    def draw(
        self, key: Key, speech: Speech, levels: np.ndarray, length: int
    ) -> tuple[Speech, np.ndarray, SoundDraw | None]:
        """`levels` is the RMS at which each clip of `speech` is played.

        Returns the speech without the words that sounds replace, which of its clips stay, and the sounds.
        """
        stays, clips = np.ones(len(speech.clips), bool), speech.clips
        if not len(clips):
            return speech, stays, None
        # Each speaker's clips on a time axis of their own, one after the other.
        origin = speech.timeline.speaker[clips[:, CLIP_TURN]] * 2 * length
        taken = Timeline.of(0, origin + clips[:, START], origin + clips[:, START] + clips[:, LENGTH]).union()
        drawn: dict[str, _Drawn] = {}
        for name, sound in sorted(self._sounds.items(), key=lambda item: item[1].label != "speech"):
            rng = key.stream(f"sound {name}")
            if rng.random() >= sound.prob:
                continue
            count = rng.poisson(sound.per_minute / 60 * length / self._rate * len(speech.speakers))
            if sound.label == "speech":
                own = self._in_place_of_words(name, rng, count, clips, stays)
                stays[own.beside] = False
            else:
                own = self._beside_words(name, rng, count, clips, origin, length)
                own, taken = _where_free(own, origin[own.beside], taken, length)
            own.gain[:] *= levels[own.beside] * 10 ** (rng.uniform(*sound.level_db, len(own.gain)) / 20)
            drawn[name] = own
        if not any(len(own.gain) for own in drawn.values()):
            return speech, stays, None
        table, gain, _ = map(np.concatenate, zip(*drawn.values(), strict=True))
        table[:, FADE_IN] = table[:, FADE_OUT] = np.minimum(FADE_SECONDS * self._rate, table[:, LENGTH] // 2)
        timelines = {name: _timeline(own.table, speech) for name, own in drawn.items()}
        sounds = Clips(self.buffers, table[:, :CLIP_TURN], gain)
        draw = SoundDraw(sounds, table[:, CLIP_DOWN], table[:, CLIP_TURN], int((~stays).sum()), timelines)
        return _with_clips(speech, stays, origin), stays, draw

    def _in_place_of_words(
        self, name: str, rng: np.random.Generator, count: int, clips: np.ndarray, stays: np.ndarray
    ) -> _Drawn:
        short = np.flatnonzero(stays & (clips[:, LENGTH] <= LONGEST_REPLACED_SECONDS * self._rate))
        own = self._pick(name, rng, clips, rng.permutation(short)[: TRIES_TO_REPLACE * count])
        own = own.take(np.flatnonzero(own.table[:, LENGTH] >= clips[own.beside, LENGTH])[:count])
        own.table[:, [START, LENGTH]] = clips[own.beside][:, [START, LENGTH]]
        return own

    def _beside_words(
        self,
        name: str,
        rng: np.random.Generator,
        count: int,
        clips: np.ndarray,
        origin: np.ndarray,
        length: int,
    ) -> _Drawn:
        firsts = np.flatnonzero(np.diff(clips[:, CLIP_TURN], prepend=-1))
        firsts = firsts[rng.random(len(firsts)) < self._sounds[name].before_turns]
        order = np.argsort(origin + clips[:, START])
        starts, origins = rng.integers(length, size=count), rng.choice(np.unique(origin), count)
        # The speaker's latest clip before that time, or else their first.
        latest = (origin + clips[:, START])[order].searchsorted(origins + starts) - 1
        beside = order[np.maximum(latest, origin[order].searchsorted(origins))]
        own = self._pick(name, rng, clips, np.concatenate([firsts, beside]))
        gaps = rng.uniform(*GAP_SECONDS, len(firsts)) * self._rate
        own.table[:, START] = np.concatenate(
            [clips[firsts, START] - own.table[: len(firsts), LENGTH] - gaps, starts]
        )
        return own

    def _pick(self, name: str, rng: np.random.Generator, clips: np.ndarray, beside: np.ndarray) -> _Drawn:
        """A whole sound for each of the clips `beside`, of length 0 where that speaker has none."""
        table, gain, up = (
            np.zeros((len(beside), CLIP_COLUMNS), np.int64),
            np.zeros(len(beside)),
            up_factor(self._rate),
        )
        table[:, CLIP_TURN], draws = clips[beside, CLIP_TURN], rng.random(len(beside))
        if noise_set := self._sets.get(name):
            table[:, BUFFER] = len(self._stores) + list(self._sets).index(name)
            table[:, CLIP_DOWN] = round(up * noise_set.buffer.sample_rate / self._rate)
            whole = np.full(len(beside), np.iinfo(np.int64).max)
            table[:, SOURCE], table[:, LENGTH], gain = noise_set.excerpts(np.array([draws, draws * 0]), whole)
        else:
            table[:, [BUFFER, CLIP_DOWN]] = clips[beside][:, [BUFFER, CLIP_DOWN]]
            for number, of_kind in self._marked[name].items():
                store, rows = self._stores[number], np.flatnonzero(table[:, BUFFER] == number)
                sounds, speakers = (
                    store.vocal_sounds,
                    store.utterances[clips[beside[rows], CLIP_UTTERANCE], SPEAKER],
                )
                first, stop = (of_kind.searchsorted(sounds.speaker_first[speakers + more]) for more in (0, 1))
                chosen = of_kind[(first + draws[rows] * (stop - first)).astype(np.int64)[stop > first]]
                rows = rows[stop > first]
                table[rows, SOURCE], table[rows, LENGTH] = sounds.start[chosen], sounds.length[chosen]
                gain[rows] = 1 / sounds.speech_level[chosen]
        table[:, LENGTH] = table[:, LENGTH] * up // table[:, CLIP_DOWN]
        return _Drawn(table, gain, beside)


def _marked(name: str, corpus: Corpus) -> dict[int, np.ndarray]:
    """For each store that has any, the rows of its vocal sounds of this kind."""
    stores = [(number, store) for number, store in enumerate(corpus.stores) if store.has_vocal_sounds]
    # A store without any says why, and what to do.
    by_number = {number: store.vocal_sounds for number, store in stores or [(0, corpus.stores[0])]}
    kinds = sorted({kind for sounds in by_number.values() for kind in sounds.kinds})
    if name not in kinds:
        raise ConfigError(
            f"sounds: the corpus has no {name!r}; use one of {', '.join(kinds)}, or give a `source`"
        )
    return {
        number: np.flatnonzero(sounds.kind == sounds.kinds.index(name))
        for number, sounds in by_number.items()
        if name in sounds.kinds
    }


def _where_free(own: _Drawn, origin: np.ndarray, taken: Timeline, length: int) -> tuple[_Drawn, Timeline]:
    """Those of `own` inside the session that meet neither `taken` nor each other, and `taken` with them."""
    starts, ends = own.table[:, START], own.table[:, START] + own.table[:, LENGTH]
    before = taken.start.searchsorted(origin + ends) - 1
    is_free = (
        (starts >= 0)
        & (starts < ends)
        & (ends <= length)
        & ((before < 0) | (taken.end[before] <= origin + starts))
    )
    rows = np.flatnonzero(is_free)
    rows = rows[np.argsort((origin + starts)[rows], kind="stable")]
    starts, ends = (origin + starts)[rows], (origin + ends)[rows]
    is_apart = starts >= np.maximum.accumulate(np.r_[0, ends])[:-1]
    taken = Timeline.of(0, np.r_[taken.start, starts[is_apart]], np.r_[taken.end, ends[is_apart]])
    return own.take(rows[is_apart]), taken


def _timeline(table: np.ndarray, speech: Speech) -> Timeline:
    columns = speech.timeline.speaker[table[:, CLIP_TURN]]
    return Timeline.of(columns, table[:, START], table[:, START] + table[:, LENGTH]).bridged()


def _with_clips(speech: Speech, stays: np.ndarray, origin: np.ndarray) -> Speech:
    """`speech` with only these clips. The words of the others stay in time, and leave the transcript."""
    if stays.all():
        return speech
    clips, words = speech.clips, speech.words.copy()
    origin_of_turn = np.zeros(len(speech.timeline), np.int64)
    origin_of_turn[clips[:, CLIP_TURN]] = origin
    order = np.argsort(origin + clips[:, START])
    middles = origin_of_turn[words["turn"]] + (words["start"] + words["end"]) // 2
    words["id"][~stays[order[(origin + clips[:, START])[order].searchsorted(middles, "right") - 1]]] = (
        CUT_SHORT
    )
    return replace(speech, clips=clips[stays], words=words)
