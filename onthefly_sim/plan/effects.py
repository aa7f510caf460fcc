"""The effects that a session draws, and its channel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import Key, pick
from onthefly_sim.config.channel import Channel
from onthefly_sim.config.config import Config
from onthefly_sim.effects import Effect, Mulaw


class DrawnEffect(NamedTuple):
    """An effect on some signals.

    Attributes:
        order: Its place among the config's effects.
        columns: The speakers who get it; 0 for the mix.
        numbers: float32 [columns, numbers], from `Effect.draw`.
        seeds: For each of the signals, if the effect runs on the host.
    """

    effect: Effect
    order: int
    columns: list[int]
    numbers: np.ndarray
    seeds: list[int]


@dataclass(frozen=True, eq=False)
class DrawnEffects:
    """In order, for the speakers and the mix. The channel's `codec` comes last, on the mix alone."""

    speaker: tuple[DrawnEffect, ...] = ()
    mix: tuple[DrawnEffect, ...] = ()
    codec: tuple[DrawnEffect, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.speaker or self.mix or self.codec)


_NONE = DrawnEffects()
_MULAW = DrawnEffect(Mulaw(), 0, [0], np.empty((1, 0), np.float32), [])


def draw_effects(config: Config, key: Key, speakers: int) -> tuple[Channel | None, DrawnEffects]:
    channel, effects = None, config.effects
    if config.channel:
        shares = [channel.prob for channel in config.channel]
        channel = [*config.channel, None][pick([*shares, 1 - sum(shares)], key.stream("channel").random())]
    if not (channel or effects.all):
        return None, _NONE
    on_speakers = list(_draw(effects.speaker, "speaker", key, speakers))
    for effect, order, _, numbers, seeds in _draw(effects.speech, "speech", key, min(speakers, 1)):
        everybody, order = list(range(speakers)), len(effects.speaker) + order
        on_speakers.append(
            DrawnEffect(effect, order, everybody, numbers.repeat(speakers, 0), seeds * speakers)
        )
    codec = (_MULAW,) if channel and channel.codec else ()
    return channel, DrawnEffects(tuple(on_speakers), tuple(_draw(effects.mix, "mix", key, 1)), codec)


def _draw(effects: tuple[Effect, ...], place: str, key: Key, signals: int) -> Iterator[DrawnEffect]:
    """Streams go by name, so that adding an effect changes the draws of no other kind."""
    seen: Counter[str] = Counter()
    for order, effect in enumerate(effects):
        seen[effect.name] += 1
        rng = key.stream(f"effect {place} {effect.name} {seen[effect.name]}")
        columns = [column for column, use in enumerate(rng.random(signals).tolist()) if use < effect.prob]
        if columns:
            numbers = draw_numbers(effect, rng, len(columns))
            seeds = rng.integers(2**32, size=len(columns)).tolist() if effect.on_host else []
            yield DrawnEffect(effect, order, columns, numbers, seeds)


def draw_numbers(effect: Effect, rng: np.random.Generator, signals: int) -> np.ndarray:
    """float32 [signals, numbers]."""
    drawn = [effect.draw(rng) for _ in range(signals)]
    try:
        numbers = np.array(drawn, np.float32).reshape(signals, -1)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all():
        raise ConfigError(
            f"effects: {effect.name} drew {drawn[:2]}; return a list of finite numbers, as many each time"
        )
    return numbers
