"""The speech by which each speaker is enrolled."""

from __future__ import annotations

import math

import numpy as np

from onthefly_sim.base.randomness import Key
from onthefly_sim.config.config import Config
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.corpus.words import SOURCE_WORD, joined
from onthefly_sim.io.audio_buffer import LENGTH, SOURCE
from onthefly_sim.plan.speech import CLIP_DOWN, CLIP_TURN, CLIP_UTTERANCE, Speech, down_factor, up_factor
from onthefly_sim.timeline import Timeline
from onthefly_sim.turns.draft import TURN, Scene
from onthefly_sim.turns.pool import RUN, build_pool, usual_length

# Fast speech, so that as many words last the seconds of an enrollment.
WORDS_PER_SECOND = 4
SPARE_WORDS = 200
BRIDGE_SECONDS = 0.2


def reserved_words(corpus: Corpus, speaker: int, seconds: float) -> int:
    """How many of a speaker's words a session must leave for the enrollment; half at most."""
    return min(math.ceil(seconds * WORDS_PER_SECOND), int(corpus.word_counts[speaker]) // 2)


def enrollment_speech(corpus: Corpus, config: Config, speech: Speech, key: Key) -> Speech:
    """A turn of the config's seconds for each column of `speech`, and then for each absent speaker.

    None shares a sample with `speech`, and each has the speed that its speaker has there. A speaker
    with too little other speech repeats it, and one with none has no turn.
    """
    assert config.enrollment is not None
    rng, rate, present = key.stream("enrollment"), config.sample_rate, speech.speakers.tolist()
    others = corpus.draw_speakers(rng, len(present) + config.enrollment.absent).tolist()
    speakers = present + [speaker for speaker in others if speaker not in present][: config.enrollment.absent]
    if not speakers:
        return Speech.empty()
    length, up, speeds = round(config.enrollment.seconds * rate), up_factor(rate), config.speed or (1.0,)
    columns, said = speech.timeline.speaker[speech.clips[:, CLIP_TURN]], speech.word_counts(len(speakers))
    needed = math.ceil(config.enrollment.seconds * WORDS_PER_SECOND) + SPARE_WORDS

    parts, runs, stop = [], [], 0
    for column, speaker in enumerate(speakers):
        clips, words = speech.clips[columns == column], np.empty(said[column] + needed, SOURCE_WORD)
        buffer, count = corpus.read_words(speaker, rng.random(), words)
        speed = speeds[int(rng.random() * len(speeds))]
        down = (
            clips[0, CLIP_DOWN] if len(clips) else down_factor(corpus.stores[buffer].sample_rate, speed, rate)
        )
        words = _unheard(words[:count], clips, down / up, length)
        first, stop = stop, stop + _words_to_fill(words, length * down / up)
        parts.append(words[: stop - first])
        runs.append((first, stop, len(parts[-1]), buffer, down, 0))

    scene = Scene(length, rate, len(speakers), None, None, len(speakers), round(BRIDGE_SECONDS * rate))
    pool = build_pool(joined(parts), np.array(runs, RUN), up, scene)
    turns = [
        (column, 0, usual_length(pool, first, stop - 1), 0, first, stop - first, True)
        for column, (first, stop, *_) in enumerate(runs)
        if stop > first
    ]
    return Speech.of_turns(np.array(turns, TURN), pool, np.array(speakers)).crop(0, length, rate)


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


def _words_to_fill(words: np.ndarray, samples: float) -> int:
    """How many of `words`, over and over if need be, are sure to last these samples of their store."""
    if not len(words):
        return 0
    running = np.cumsum(words["end"] - words["start"])
    rounds, rest = divmod(samples, running[-1])
    # One more makes up for rounding.
    return int(rounds) * len(words) + int(running.searchsorted(rest)) + 2
