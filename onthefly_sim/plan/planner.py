"""Plans sessions from a corpus and one config."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from onthefly_sim.acoustics.noise import open_noise
from onthefly_sim.acoustics.reverb import Microphones, Room, RoomBank, open_rooms
from onthefly_sim.base.randomness import Key
from onthefly_sim.config.config import Config
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.io.audio_buffer import BUFFER, Clips
from onthefly_sim.plan.conversation import ConversationPlanner
from onthefly_sim.plan.corpus_sample import CorpusSample
from onthefly_sim.plan.effects import draw_effects
from onthefly_sim.plan.enrollment import enrollment_speech
from onthefly_sim.plan.feasibility import check_feasible
from onthefly_sim.plan.noise_floor import draw_noise_floor
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.plan.sounds import SoundBank
from onthefly_sim.plan.speech import CLIP_TURN, CLIP_UTTERANCE, Speech
from onthefly_sim.plan.targets import SessionTargets


class Planner:
    """Checks that corpus and config go together, and opens the rooms and noise, when it is built."""

    def __init__(self, corpus: Corpus, config: Config) -> None:
        self.conversations = ConversationPlanner(corpus, config)
        check_feasible(self.conversations)
        self.corpus, self.config = corpus, config
        self.rooms = (
            open_rooms(config.reverb, config.sample_rate, config.max_speakers) if config.reverb else None
        )
        sample, rate = CorpusSample(corpus), config.sample_rate
        self.noise = (
            open_noise(config.noise, rate, lambda: sample.distant_talk(rate)) if config.noise else None
        )
        self.sounds = SoundBank(config.sounds, corpus, rate) if config.sounds else None
        self.room_tones = sample.room_tones() if config.room_tone and config.noise_floor_db else None
        self.enrollment_rooms = _open_enrollment_rooms(config)
        self.channels = self.rooms.channels if self.rooms else 1

    def plan(self, key: Key, targets: SessionTargets) -> SessionPlan:
        config, rate = self.config, self.config.sample_rate
        scene, speech, _ = self.conversations.plan(key, targets)
        length = scene.length
        if targets.crop:
            length = min(length, scene.samples(targets.crop))
            speech = speech.crop(int(key.stream("crop").integers(scene.length - length + 1)), length, rate)
        speech = speech.in_arrival_order()
        level, source_levels, gain = self._set_levels(speech, key, "levels")
        spoken = speech
        sounds = room = noise = layers = floor = None
        if self.sounds:
            speech, stays, sounds = self.sounds.draw(key, speech, gain * source_levels, length)
            gain = gain[stays]
        if self.rooms:
            room = self.rooms.draw(key.stream("room"), speech.timeline.speaker)
        if self.noise:
            noise = self.noise.draw(key.stream("noise"), key.stream("events"), length, self.channels)
        if self.noise and noise:
            layers = self.noise.draw_layers(
                key, level, speech.speakers, speech.timeline, length, self.channels
            )
        if config.noise_floor_db:
            rng, speech_level = key.stream("noise floor"), level if config.levels else None
            floor = draw_noise_floor(
                rng, config.noise_floor_db, self.room_tones, speech_level, length, self.channels
            )
        channel, effects = draw_effects(config, key, len(speech.speakers))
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
            noise_layers=layers,
            noise_floor=floor,
            sounds=sounds,
            channel=channel,
            effects=effects,
            enrollment=self._plan_enrollment(key, spoken, room) if config.enrollment else None,
        )

    def _plan_enrollment(self, key: Key, spoken: Speech, session_room: Room | None) -> SessionPlan:
        """With levels of its own and no noise, and never in the session's room unless there is only one."""
        assert self.config.enrollment is not None
        speech, rate = enrollment_speech(self.corpus, self.config, spoken, key), self.config.sample_rate
        gain, room = self._set_levels(speech, key, "enrollment levels")[2], None
        if self.enrollment_rooms:
            room = self.enrollment_rooms.draw(key.stream("enrollment room"), speech.timeline.speaker)
        if room and session_room and room.number == session_room.number:
            room = replace(room, number=(room.number + 1) % len(room.bank))
        names, stores = (
            tuple(self.corpus.speakers[one] for one in speech.speakers.tolist()),
            self.corpus.stores,
        )
        clips = Clips([store.buffer for store in stores], speech.clips[:, :CLIP_TURN], gain)
        length = round(self.config.enrollment.seconds * rate)
        return SessionPlan(
            key.index, key.epoch, length, rate, names, speech, clips, stores, room=room, split=key.split
        )

    def _set_levels(self, speech: Speech, key: Key, stream: str) -> tuple[float, np.ndarray, np.ndarray]:
        """The session's RMS, and each clip's RMS in its store and gain."""
        levels, clips, stores = self.config.levels, speech.clips, self.corpus.stores
        source_levels = np.empty(len(clips))
        for number, store in enumerate(stores):
            rows = clips[:, BUFFER] == number if len(stores) > 1 else slice(None)
            source_levels[rows] = store.level[clips[rows, CLIP_UTTERANCE]]
        if not levels:
            return float(source_levels.mean()) if len(clips) else 0.05, source_levels, np.ones(len(clips))
        level, turn_levels = levels.draw(key.stream(stream), speech.timeline.speaker, len(speech.speakers))
        return level, source_levels, turn_levels[clips[:, CLIP_TURN]] / source_levels


def _open_enrollment_rooms(config: Config) -> RoomBank | None:
    """The session's kind of rooms, with one microphone."""
    if not (config.reverb and config.enrollment and config.enrollment.reverb_prob):
        return None
    microphones = config.reverb.microphones if config.reverb.microphones.channels == 1 else Microphones()
    reverb = replace(config.reverb, prob=config.enrollment.reverb_prob, move_prob=0, microphones=microphones)
    return open_rooms(reverb, config.sample_rate, config.max_speakers + config.enrollment.absent)
