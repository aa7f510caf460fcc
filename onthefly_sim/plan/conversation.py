"""The speech of one session: its speakers, their turns, and the clips that play them."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Dimension, Key, pick
from onthefly_sim.base.settings import between
from onthefly_sim.config.config import Config
from onthefly_sim.corpus.backchannels import ENGLISH
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.corpus.speaker_choice import SpeakerSampler
from onthefly_sim.plan.enrollment import reserved_words
from onthefly_sim.plan.speech import Speech
from onthefly_sim.plan.targets import SessionTargets
from onthefly_sim.plan.word_pool import PoolReader
from onthefly_sim.turns.controller import natural_length, steer
from onthefly_sim.turns.draft import Draft, Scene, TurnUnit
from onthefly_sim.turns.fallbacks import one_turn_each
from onthefly_sim.turns.pool import WordPool, usual_length

# Speakers whose words are too long for a very short session are replaced this many times.
SPEAKER_DRAWS = 30
UNITS: tuple[TurnUnit, ...] = ("utterance", "phrase", "word")
# A Beta distribution may draw exactly 1.
MOST_SILENCE = 1 - 1e-9
SHORTEST_SECONDS = 0.25
TOLERATED_SILENCE = 0.003
LARGEST_MISS = {"word": 0.05, "phrase": 0.1, "utterance": 0.2}
"""By turn unit, the miss of a ratio that counts as out of reach."""


class Conversation(NamedTuple):
    """Speech, and the scene that it fills.

    Attributes:
        is_fallback: The config's turns did not fit, so they are of a finer unit or one for each speaker.
    """

    scene: Scene
    speech: Speech
    is_fallback: bool = False

    @property
    def misses(self) -> list[float]:
        """How far silence and overlap lie over their targets; 0 where one is not steered."""
        scene = self.scene
        pairs = zip(self.speech.timeline.ratios(scene.length), (scene.silence, scene.overlap), strict=True)
        return [0.0 if target is None else got - target for got, target in pairs]


class ConversationPlanner:
    """Plans the speech of sessions. It gives a conversation for every key, however hard the targets."""

    def __init__(self, corpus: Corpus, config: Config) -> None:
        self.corpus, self.config = corpus, config
        self._sampler = SpeakerSampler(corpus, config.speaker_choice, config.max_speakers)
        listed = config.backchannels
        if isinstance(listed, str):
            listed = ENGLISH if listed == "english" or config.turn_unit != "word" else None
        self._backchannels = listed

    def plan(self, key: Key, targets: SessionTargets) -> Conversation:
        counts, weights = list(self.config.speakers), list(self.config.speakers.values())
        count = counts[pick(weights, key.low_discrepancy[Dimension.SPEAKERS])]
        scene = self.set_scene(key, targets, count)
        conversation = self.converse(scene, key)
        # Each pause between a speaker's phrases lasts a bridge or more, which may be too much silence.
        while scene.bridge > self._least_bridge(scene) and conversation.misses[0] > TOLERATED_SILENCE:
            scene = replace(scene, bridge=max(scene.bridge // 2, self._least_bridge(scene)))
            conversation = self.converse(scene, key)
        if scene.turn_unit == "phrase" and max(map(abs, conversation.misses)) > LARGEST_MISS["phrase"]:
            return self.converse(replace(scene, turn_unit="word"), key)._replace(is_fallback=True)
        return conversation

    def _least_bridge(self, scene: Scene) -> int:
        """Samples. Word turns close their own pauses instead, and keep the bridge that they drew."""
        if scene.turn_unit == "word" or not isinstance(self.config.bridge, tuple):
            return scene.bridge
        return max(scene.samples(self.config.bridge[0]), 2 * scene.padding + 1)

    def set_scene(self, key: Key, targets: SessionTargets, speakers: int) -> Scene:
        config, rate = self.config, self.config.sample_rate
        at_once = min(config.max_simultaneous or speakers, speakers)
        silence = targets.silence and min(targets.silence, MOST_SILENCE)
        overlap = targets.overlap if at_once > 1 or targets.overlap is None else 0.0
        bridge, padding = _draw_label_convention(config, key)
        scene = Scene(
            round(targets.duration * rate), rate, speakers, silence, overlap, at_once, bridge,
            padding=padding, turn_unit=config.turn_unit, corpus=self.corpus,
        )  # fmt: skip
        return config.turns.set_scene(scene, key) if speakers else replace(scene, silence=1.0, overlap=0.0)

    def converse(self, scene: Scene, key: Key) -> Conversation:
        if not scene.speakers:
            return Conversation(scene, Speech.empty())
        conversation = self._converse(scene, key, 0.0)
        # Words are held back only if they must be, so that enrollment changes few sessions.
        if self.config.enrollment and not self._leaves_enrollment(
            conversation.speech, self.config.enrollment.seconds
        ):
            return self._converse(scene, key, self.config.enrollment.seconds)
        return conversation

    def _converse(self, scene: Scene, key: Key, enrollment: float) -> Conversation:
        """Draw speakers, draft their turns and steer them, until they fit."""
        speaker_rng, turn_rng, count = key.stream("speakers"), key.stream("turns"), scene.speakers
        candidates, speeds = self._sampler.candidates(key, count), [1.0] * count
        if factors := self.config.speed:
            speeds = [factors[at] for at in key.stream("speed").integers(len(factors), size=count).tolist()]
        for unit in UNITS[UNITS.index(scene.turn_unit) :]:
            tried = scene if unit == scene.turn_unit else replace(scene, turn_unit=unit)
            for _ in range(SPEAKER_DRAWS):
                speakers = self._sampler.draw(candidates, count, speaker_rng)
                positions = speaker_rng.random(count).tolist()
                reader = PoolReader(self.corpus, tried, positions, speeds, self._backchannels, enrollment)
                pool = reader.read(speakers.tolist())
                draft = self.config.turns.draft(tried, pool, turn_rng)
                if draft.utterances:
                    speakers, pool = self._give_named_utterances(draft, speakers, reader)
                elif self.config.speaker_choice.enough_speech and draft.length is None:
                    speakers, pool = self._give_enough_speech(draft, speakers, pool, reader, candidates, key)
                if conversation := _finish(draft, tried, pool, speakers, turn_rng):
                    return conversation if tried is scene else conversation._replace(is_fallback=True)
        reader.scene = tried = replace(tried, padding=0)
        pool = reader.read(speakers.tolist())
        conversation = _finish(one_turn_each(tried), tried, pool, speakers, turn_rng)
        assert conversation is not None
        return conversation._replace(is_fallback=True)

    def _give_enough_speech(
        self,
        draft: Draft,
        speakers: np.ndarray,
        pool: WordPool,
        reader: PoolReader,
        candidates: np.ndarray | None,
        key: Key,
    ) -> tuple[np.ndarray, WordPool]:
        """The speakers and their pool, changed if that saves them from repeating themselves."""
        scene, turns = reader.scene, draft.turns
        if self.corpus.least_speech_seconds >= scene.duration:
            return speakers, pool
        talk = np.bincount(turns["speaker"], turns["length"], scene.speakers) / scene.sample_rate
        better = self._sampler.for_talk(speakers, talk, candidates, key)
        if better is speakers:
            return speakers, pool
        turns["count"] = 0
        return better, reader.read(better.tolist())

    def _give_named_utterances(
        self, draft: Draft, speakers: np.ndarray, reader: PoolReader
    ) -> tuple[np.ndarray, WordPool]:
        """The speakers of the utterances that `draft` names, and their pool. Turns get the words."""
        turns, chosen = draft.turns, speakers.tolist()
        named = [(int(turns["speaker"][at]), utterance) for at, utterance in draft.utterances.items()]
        pairs = sorted({(number, utterance.speaker) for number, utterance in named})
        if not len(pairs) == len(dict(pairs)) == len({name for _, name in pairs}):
            raise ConfigError(
                f"the turn model {self.config.turns.name} names utterances with the numbers and speakers "
                f"{pairs}; give each speaker one number of their own"
            )
        for number, name in pairs:
            speaker = self.corpus.index_of(name)
            if speaker in chosen:
                chosen[chosen.index(speaker)] = chosen[number]
            chosen[number] = speaker
        pool, rows = reader.read(chosen, named), list(draft.utterances)
        firsts, stops = (pool.runs[name][len(chosen) :] for name in ("first", "stop"))
        turns["first"][rows], turns["count"][rows], turns["is_fixed"][rows] = firsts, stops - firsts, True
        turns["length"][rows] = [
            usual_length(pool, first, stop - 1) for first, stop in zip(firsts, stops, strict=True)
        ]
        draft.length = natural_length(draft, reader.scene)
        return np.array(chosen), pool

    def _leaves_enrollment(self, speech: Speech, seconds: float) -> bool:
        said = speech.word_counts(len(speech.speakers))
        return all(
            self.corpus.word_counts[speaker] - count >= reserved_words(self.corpus, speaker, seconds)
            for speaker, count in zip(speech.speakers.tolist(), said, strict=True)
        )


def _finish(
    draft: Draft, scene: Scene, pool: WordPool, speakers: np.ndarray, rng: np.random.Generator
) -> Conversation | None:
    """The steered `draft` with its clips, or None if it does not fit."""
    if draft.length is not None:
        scene = replace(scene, length=min(scene.length, max(draft.length, scene.samples(SHORTEST_SECONDS))))
    turns = steer(draft, scene, pool, rng)
    if turns is None:
        return None
    if not draft.keeps_timing:
        return Conversation(scene, Speech.of_turns(turns, pool, speakers, scene.length))
    # Turns that came with their words may run past the end.
    speech = Speech.of_turns(turns, pool, speakers)
    return Conversation(scene, speech.crop(0, scene.length, scene.sample_rate))


def _draw_label_convention(config: Config, key: Key) -> tuple[int, int]:
    """The session's bridge and label padding, in samples."""
    bridge, padding, rate = config.bridge, config.label_padding, config.sample_rate
    if isinstance(bridge, tuple) or isinstance(padding, tuple):
        rng = key.stream("label convention")
        bridge, padding = between(bridge, rng.random()), between(padding, rng.random())
    # Padding closes a pause of up to twice its length.
    return max(round(bridge * rate), 2 * round(padding * rate) + (padding > 0)), round(padding * rate)
