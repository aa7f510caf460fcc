"""The speech of one session: its speakers, their turns, and the clips that play them."""

from __future__ import annotations

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Dimension, Key, pick
from onthefly_sim.config.config import Config
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.plan.speech import Speech
from onthefly_sim.plan.targets import SessionTargets, between
from onthefly_sim.plan.word_pool import gather_pool
from onthefly_sim.turns.controller import steer
from onthefly_sim.turns.draft import Scene

# Speakers whose words are too long for a very short session are replaced this many times.
SPEAKER_DRAWS = 30


def set_scene(config: Config, key: Key, targets: SessionTargets) -> Scene:
    rate = config.sample_rate
    speakers = list(config.speakers)[
        pick(list(config.speakers.values()), key.low_discrepancy[Dimension.SPEAKERS])
    ]
    at_once = min(config.max_simultaneous or speakers, speakers)
    overlap = targets.overlap if at_once > 1 or targets.overlap is None else 0.0
    bridge, padding = _draw_label_convention(config, key)
    length = round(targets.duration * rate)
    if not speakers:
        return Scene(length, rate, 0, 1.0, 0.0, 0, bridge, padding=padding)
    scene = Scene(
        length,
        rate,
        speakers,
        targets.silence,
        overlap,
        at_once,
        bridge,
        padding=padding,
        turn_unit=config.turn_unit,
    )
    return config.turns.set_scene(scene, key)


def _draw_label_convention(config: Config, key: Key) -> tuple[int, int]:
    """The session's bridge and label padding, in samples."""
    values = [config.bridge, config.label_padding]
    if any(isinstance(value, tuple) for value in values):
        draws = key.stream("label convention").random(2).tolist()
        values = list(map(between, values, draws))
    bridge, padding = (round(value * config.sample_rate) for value in values)
    # Padding closes a pause of up to twice its length.
    return max(bridge, 2 * padding + (padding > 0)), padding


def converse(corpus: Corpus, config: Config, scene: Scene, key: Key) -> Speech:
    """Draw the speakers, draft their turns, steer them, and cut the clips that play them."""
    if not scene.speakers:
        return Speech.empty()
    speaker_rng, turn_rng = key.stream("speakers"), key.stream("turns")
    speeds = [1.0] * scene.speakers
    if config.speed:
        choices = key.stream("speed").integers(len(config.speed), size=scene.speakers)
        speeds = [config.speed[choice] for choice in choices.tolist()]
    for _ in range(SPEAKER_DRAWS):
        speakers = corpus.draw_speakers(speaker_rng, scene.speakers)
        pool = gather_pool(corpus, config, scene, speakers, speaker_rng.random(scene.speakers), speeds)
        turns = steer(config.turns.draft(scene, pool, turn_rng), scene, pool, turn_rng)
        if turns is not None:
            return Speech.of_turns(turns, pool, speakers, scene.length)
    raise ConfigError(
        f"duration: {scene.speakers} speakers do not fit {scene.duration:g} s with the words of "
        "this corpus; use longer sessions or fewer speakers, or `crop` a longer one"
    )
