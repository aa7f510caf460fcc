"""Plans sessions from a corpus and one config."""

from __future__ import annotations

import numpy as np

from onthefly_sim.acoustics.noise import open_noise
from onthefly_sim.acoustics.reverb import open_rooms
from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Key, pick
from onthefly_sim.config.config import Config
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.io.audio_buffer import BUFFER, LENGTH, Clips
from onthefly_sim.plan.conversation import converse, set_scene
from onthefly_sim.plan.noise_floor import draw_floor, room_tone
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.plan.speech import CLIP_TURN, CLIP_UTTERANCE, Speech
from onthefly_sim.plan.targets import SessionTargets
from onthefly_sim.store.layout import BACKGROUND_EDGES_HZ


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

    def plan(self, key: Key, targets: SessionTargets) -> SessionPlan:
        config, rate = self.config, self.config.sample_rate
        scene = set_scene(config, key, targets)
        speech, length = converse(self.corpus, config, scene, key), scene.length
        if targets.crop:
            length = scene.samples(targets.crop)
            speech = speech.crop(int(key.stream("crop").integers(scene.length - length + 1)), length, rate)
        speech = speech.in_arrival_order()
        columns = speech.timeline.speaker
        level, gain, tone = self._set_levels(speech, key)
        room = noise = floor = channel = None
        if self.rooms:
            room = self.rooms.draw(key.stream("room"), columns)
        if self.noise:
            noise = self.noise.draw(key.stream("noise"), key.stream("events"), length, self.channels)
        if config.noise_floor_db:
            floor = draw_floor(key.stream("noise floor"), config.noise_floor_db, tone, length, self.channels)
        if config.channel:
            shares = [channel.prob for channel in config.channel]
            channel = [*config.channel, None][
                pick([*shares, 1 - sum(shares)], key.stream("channel").random())
            ]
        names, stores = self.corpus.speakers, self.corpus.stores
        return SessionPlan(
            index=key.index,
            epoch=key.epoch,
            split=key.split,
            length=length,
            sample_rate=rate,
            speakers=tuple(names[speaker] for speaker in speech.speakers.tolist()),
            speech=speech,
            clips=Clips([store.buffer for store in stores], speech.clips[:, :CLIP_TURN], gain),
            stores=stores,
            target_silence=scene.silence,
            target_overlap=scene.overlap,
            bridge=scene.bridge / rate,
            label_padding=scene.padding / rate,
            level=level,
            room=room,
            noise=noise,
            floor=floor,
            channel=channel,
        )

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
                key.stream("levels"), speech.timeline.speaker, len(speech.speakers)
            )
            gain = turn_level[clips[:, CLIP_TURN]] / source_level
        else:
            level, gain = float(source_level.mean()) if len(clips) else 0.05, np.ones(len(clips))
        if not (config.room_tone and config.noise_floor_db and len(clips)):
            return level, gain, None
        columns = speech.timeline.speaker[clips[:, CLIP_TURN]]
        return level, gain, room_tone(background * (gain**2)[:, None], columns, clips[:, LENGTH], level)
