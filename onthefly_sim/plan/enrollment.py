"""The speech by which each speaker is enrolled."""

from __future__ import annotations

import math

import numpy as np

from onthefly_sim.base.randomness import Key
from onthefly_sim.config.config import Config
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.corpus.words import SOURCE_WORD
from onthefly_sim.io.audio_buffer import LENGTH, SOURCE
from onthefly_sim.plan.speech import CLIP_DOWN, CLIP_TURN, CLIP_UTTERANCE, Speech, up_factor
from onthefly_sim.timeline import Timeline
from onthefly_sim.turns.draft import Scene, turns_at
from onthefly_sim.turns.pool import RUN, build_pool, usual_length

# Fast speech, so that as many words last the seconds of an enrollment.
WORDS_PER_SECOND = 4
SPARE_WORDS = 200
BRIDGE_SECONDS = 0.2


def reserved_words(corpus: Corpus, speaker: int, seconds: float) -> int:
    """How many of a speaker's words a session must leave for the enrollment; half at most."""
    return min(math.ceil(seconds * WORDS_PER_SECOND), int(corpus.word_counts[speaker]) // 2)


def plan_enrollment(corpus: Corpus, config: Config, speech: Speech, key: Key) -> list[Speech]:
    """One monologue for each column of `speech` and then for each absent speaker, of the config's seconds.

    None shares a sample with `speech`, and each has the speed that its speaker has there. A speaker
    with too little other speech repeats it, and one with none has no turn.
    """
    assert config.enrollment is not None
    rng, rate, present = key.stream("enrollment"), config.sample_rate, speech.speakers.tolist()
    others = corpus.draw_speakers(rng, len(present) + config.enrollment.absent).tolist()
    absent = [speaker for speaker in others if speaker not in present][: config.enrollment.absent]
    scene = Scene(
        round(config.enrollment.seconds * rate), rate, 1, None, None, 1, round(BRIDGE_SECONDS * rate)
    )
    columns, up = speech.timeline.speaker[speech.clips[:, CLIP_TURN]], up_factor(rate)
    said = np.bincount(speech.timeline.speaker[speech.words["turn"]], minlength=len(others))

    enrolled = []
    for column, speaker in enumerate(present + absent):
        clips, speeds = speech.clips[columns == column], config.speed or (1.0,)
        words = np.empty(
            said[column] + math.ceil(scene.duration * WORDS_PER_SECOND) + SPARE_WORDS, SOURCE_WORD
        )
        buffer, count = corpus.read_words(speaker, rng.random(), words)
        down = round(up * (corpus.stores[buffer].sample_rate * speeds[rng.integers(len(speeds))]) / rate)
        down = clips[0, CLIP_DOWN] if len(clips) else down
        words = _unheard(words[:count], clips, down / up, scene.length)
        enrolled.append(_monologue(words, speaker, buffer, down, scene))
    return enrolled


def _unheard(words: np.ndarray, clips: np.ndarray, speed: float, length: int) -> np.ndarray:
    """Those of `words` that `clips` do not touch: of other utterances, if these last `length` samples."""
    if not len(clips):
        return words
    elsewhere = words[(words["utterance"][:, None] != np.unique(clips[:, CLIP_UTTERANCE])).all(axis=1)]
    if (elsewhere["end"] - elsewhere["start"]).sum() >= length * speed:
        return elsewhere
    heard = Timeline.of(0, clips[:, SOURCE], clips[:, SOURCE] + clips[:, LENGTH] * speed).union()
    before = heard.start.searchsorted(words["end"]) - 1
    return words[(before < 0) | (heard.end[before] <= words["start"])]


def _monologue(words: np.ndarray, speaker: int, buffer: int, down: int, scene: Scene) -> Speech:
    """`words` in their order, over and over if need be, up to the end of the scene."""
    if not len(words):
        return Speech.empty(speaker)
    up = up_factor(scene.sample_rate)
    running = np.cumsum((words["end"] - words["start"]) * up // down).clip(1)
    rounds, rest = divmod(scene.length, running[-1])
    count = rounds * len(words) + running.searchsorted(rest) + 1
    pool = build_pool(words, np.array([(0, count, len(words), buffer, down, 0)], RUN), up, scene)
    turns = turns_at(0, [0], usual_length(pool, 0, count - 1))
    turns["count"] = count
    whole = Speech.of_turns(turns, pool, np.array([speaker]), int(turns["length"][0]))
    return whole.crop(0, scene.length, scene.sample_rate)
