"""The speech of one session: its speakers, their turns, and the clips that play them."""

from __future__ import annotations

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Dimension, Key, pick
from onthefly_sim.config.config import Config
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.plan.speech import Speech, cut_clips, period
from onthefly_sim.plan.targets import SessionTargets
from onthefly_sim.timeline import Timeline
from onthefly_sim.turns.controller import steer
from onthefly_sim.turns.draft import COUNT, SPEAKER, Scene
from onthefly_sim.turns.draft import LENGTH as TURN_LENGTH
from onthefly_sim.turns.script import words_needed, write_script

# Speakers whose words are too long for a very short session are replaced this many times.
CASTINGS = 30


def set_scene(config: Config, key: Key, targets: SessionTargets) -> Scene:
    rate = config.sample_rate
    speakers = list(config.speakers)[
        pick(list(config.speakers.values()), key.low_discrepancy[Dimension.SPEAKERS])
    ]
    at_once = min(config.max_simultaneous or speakers, speakers)
    overlap = targets.overlap if at_once > 1 or targets.overlap is None else 0.0
    length, bridge = round(targets.duration * rate), round(config.bridge * rate)
    return config.turns.set_scene(
        Scene(length, rate, speakers, targets.silence, overlap, at_once, bridge), key
    )


def converse(corpus: Corpus, config: Config, scene: Scene, key: Key) -> Speech:
    """Cast the speakers, draft their turns, steer them, and cut the clips that play them."""
    rate = scene.sample_rate
    cast_rng, turn_rng = key.stream("speakers"), key.stream("turns")
    speeds = [1.0] * scene.speakers
    if config.speed:
        choices = key.stream("speed").integers(len(config.speed), size=scene.speakers)
        speeds = [config.speed[choice] for choice in choices.tolist()]
    for _ in range(CASTINGS):
        speakers = corpus.draw_speakers(cast_rng, scene.speakers)
        places = zip(speakers.tolist(), cast_rng.random(scene.speakers).tolist(), strict=True)
        buffers, passages = zip(
            *(corpus.passage(*place, words_needed(scene)) for place in places), strict=True
        )
        buffer_rates = [
            corpus.stores[buffer].sample_rate * speed for buffer, speed in zip(buffers, speeds, strict=True)
        ]
        steps = np.array([round(period(rate) * buffer_rate / rate) for buffer_rate in buffer_rates])
        source_words = np.concatenate(passages)
        script = write_script(source_words, [len(words) for words in passages], period(rate) / steps, scene)
        steered = steer(config.turns.draft(scene, script, turn_rng), scene, script, turn_rng)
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
    return Speech(speakers, Timeline(timeline), words, clips[:count].copy())
