"""Plans sessions from a corpus and one config."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onthefly_sim.acoustics.noise import open_noise
from onthefly_sim.acoustics.reverb import open_rooms
from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Dimension, Key, Purpose, pick
from onthefly_sim.base.settings import Range
from onthefly_sim.config.config import Config
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.io.audio_buffer import BUFFER, LENGTH, Clips
from onthefly_sim.plan.noise_floor import draw_floor, room_tone
from onthefly_sim.plan.session import Session
from onthefly_sim.plan.speech import CLIP_TURN, CLIP_UTTERANCE, Speech, cut_clips, period
from onthefly_sim.store.layout import BACKGROUND_EDGES_HZ
from onthefly_sim.turns.controller import steer
from onthefly_sim.turns.draft import COUNT, SPEAKER, Scene
from onthefly_sim.turns.draft import LENGTH as TURN_LENGTH
from onthefly_sim.turns.script import words_needed, write_script

# Speakers whose words are too long for a very short session are replaced this many times.
CASTINGS = 30


@dataclass(frozen=True)
class Goals:
    """What one session aims at: its seconds before and after cropping, and its two ratios."""

    duration: float
    crop: float | None
    silence: float | None
    overlap: float | None

    @classmethod
    def draw(cls, config: Config, key: Key) -> Goals:
        point = key.even
        return cls(
            _between(config.duration, point[Dimension.DURATION]),
            config.crop and _between(config.crop, point[Dimension.DURATION]),
            config.silence.quantile(point[Dimension.SILENCE]) if config.silence else None,
            config.overlap.quantile(point[Dimension.OVERLAP]) if config.overlap else None,
        )

    def toward(self, other: Goals, share: float) -> Goals:
        """The goals `share` of the way to `other`, as far as both have them."""
        duration = self.duration + share * (other.duration - self.duration)
        crop, silence, overlap = (
            own if own is None or theirs is None else own + share * (theirs - own)
            for own, theirs in (
                (self.crop, other.crop),
                (self.silence, other.silence),
                (self.overlap, other.overlap),
            )
        )
        return Goals(duration, crop and min(crop, duration), silence, overlap)


def _between(bounds: float | Range, point: float) -> float:
    return bounds[0] + point * (bounds[1] - bounds[0]) if isinstance(bounds, tuple) else bounds


class Planner:
    """Checks that corpus and config go together, and opens the rooms and noise, when it is built."""

    def __init__(self, corpus: Corpus, config: Config) -> None:
        if config.max_speakers > corpus.num_speakers:
            raise ConfigError(
                f"speakers: sessions of {config.max_speakers} speakers are asked for and the corpus has only "
                f"{corpus.num_speakers}; ask for at most {corpus.num_speakers}, or use a larger corpus"
            )
        self.corpus, self.config = corpus, config
        self.rooms = (
            open_rooms(config.reverb, config.sample_rate, config.max_speakers) if config.reverb else None
        )
        self.noise = open_noise(config.noise, config.sample_rate) if config.noise else None
        self.channels = self.rooms.channels if self.rooms else 1

    def plan(self, key: Key, goals: Goals) -> Session:
        config, rate = self.config, self.config.sample_rate
        scene = self._set_scene(key, goals)
        speech, length = self._converse(scene, key), scene.length
        if goals.crop:
            length = scene.samples(goals.crop)
            speech = speech.crop(
                int(key.stream(Purpose.CROP).integers(scene.length - length + 1)), length, rate
            )
        speech = speech.in_arrival_order()
        columns = speech.timeline[:, 0]
        level, gain, tone = self._set_levels(speech, key)
        room = noise = floor = channel = None
        if self.rooms:
            room = self.rooms.draw(key.stream(Purpose.ROOM), columns)
        if self.noise:
            noise = self.noise.draw(
                key.stream(Purpose.NOISE), key.stream(Purpose.EVENTS), length, self.channels
            )
        if config.noise_floor_db:
            floor = draw_floor(key.stream(Purpose.FLOOR), config.noise_floor_db, tone, length, self.channels)
        if config.channel:
            shares = [channel.prob for channel in config.channel]
            channel = [*config.channel, None][
                pick([*shares, 1 - sum(shares)], key.stream(Purpose.CHANNEL).random())
            ]
        names, stores = self.corpus.speakers, self.corpus.stores
        return Session(
            index=key.index,
            epoch=key.epoch,
            length=length,
            sample_rate=rate,
            speakers=tuple(names[speaker] for speaker in speech.speakers.tolist()),
            speech=speech,
            clips=Clips([store.buffer for store in stores], speech.clips[:, :CLIP_TURN], gain),
            stores=stores,
            target_silence=scene.silence,
            target_overlap=scene.overlap,
            level=level,
            room=room,
            noise=noise,
            floor=floor,
            channel=channel,
        )

    def _set_scene(self, key: Key, goals: Goals) -> Scene:
        config, rate = self.config, self.config.sample_rate
        speakers = list(config.speakers)[pick(list(config.speakers.values()), key.even[Dimension.SPEAKERS])]
        at_once = min(config.max_simultaneous or speakers, speakers)
        overlap = goals.overlap if at_once > 1 or goals.overlap is None else 0.0
        length, bridge = round(goals.duration * rate), round(config.bridge * rate)
        return config.turns.set_scene(
            Scene(length, rate, speakers, goals.silence, overlap, at_once, bridge), key
        )

    def _converse(self, scene: Scene, key: Key) -> Speech:
        """Cast the speakers, draft their turns, steer them, and cut the clips that play them."""
        corpus, rate = self.corpus, scene.sample_rate
        cast_rng, turn_rng = key.stream(Purpose.CAST), key.stream(Purpose.TURNS)
        speeds = [1.0] * scene.speakers
        if self.config.speed:
            choices = key.stream(Purpose.SPEED).integers(len(self.config.speed), size=scene.speakers)
            speeds = [self.config.speed[choice] for choice in choices.tolist()]
        for _ in range(CASTINGS):
            speakers = corpus.draw_speakers(cast_rng, scene.speakers)
            places = zip(speakers.tolist(), cast_rng.random(scene.speakers).tolist(), strict=True)
            buffers, passages = zip(
                *(corpus.passage(*place, words_needed(scene)) for place in places), strict=True
            )
            buffer_rates = [
                corpus.stores[buffer].sample_rate * speed
                for buffer, speed in zip(buffers, speeds, strict=True)
            ]
            steps = np.array([round(period(rate) * buffer_rate / rate) for buffer_rate in buffer_rates])
            source_words = np.concatenate(passages)
            script = write_script(
                source_words, [len(words) for words in passages], period(rate) / steps, scene
            )
            steered = steer(self.config.turns.draft(scene, script, turn_rng), scene, script, turn_rng)
            if steered:
                break
        else:
            raise ConfigError(
                f"duration: {scene.speakers} speakers do not fit {scene.duration:g} s with the words of "
                "this corpus; use longer sessions or fewer speakers, or `crop` a longer one"
            )
        turns, starts = steered
        total = int(turns[:, COUNT].sum())
        words, clips = np.empty((total, 4), np.int64), np.empty((total, 9), np.int64)
        count = cut_clips(
            script,
            source_words,
            turns,
            starts,
            np.array(buffers),
            steps,
            period(rate),
            scene.length,
            words,
            clips,
        )
        timeline = np.empty((len(turns), 3), np.int64)
        timeline[:, 0], timeline[:, 1], timeline[:, 2] = (
            turns[:, SPEAKER],
            starts,
            starts + turns[:, TURN_LENGTH],
        )
        return Speech(speakers, timeline, words, clips[:count].copy())

    def _set_levels(self, speech: Speech, key: Key) -> tuple[float, np.ndarray, np.ndarray | None]:
        """The session's RMS, each clip's gain, and the room tone that the clips bring with them."""
        config, clips = self.config, speech.clips
        source_level = np.empty(len(clips))
        background = np.empty((len(clips), len(BACKGROUND_EDGES_HZ) - 1))
        for number, store in enumerate(self.corpus.stores):
            rows = np.flatnonzero(clips[:, BUFFER] == number)
            utterances = clips[rows, CLIP_UTTERANCE]
            source_level[rows], background[rows] = store.level[utterances], store.background[utterances]
        if config.levels:
            level, turn_level = config.levels.draw(
                key.stream(Purpose.LEVELS), speech.timeline[:, 0], len(speech.speakers)
            )
            gain = turn_level[clips[:, CLIP_TURN]] / source_level
        else:
            level, gain = float(source_level.mean()) if len(clips) else 0.05, np.ones(len(clips))
        if not (config.room_tone and config.noise_floor_db and len(clips)):
            return level, gain, None
        columns = speech.timeline[clips[:, CLIP_TURN], 0]
        return level, gain, room_tone(background * (gain**2)[:, None], columns, clips[:, LENGTH], level)
