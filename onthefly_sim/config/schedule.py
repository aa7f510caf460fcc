"""Several configs in one run: blended by weight, or changing as training goes on."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.randomness import pick
from onthefly_sim.base.settings import convert
from onthefly_sim.config.config import Config


class Position(NamedTuple):
    """How far training has come: the epoch, and the sessions before this one over all epochs."""

    epoch: float
    session: float


class Choice(NamedTuple):
    """The config for one session. Its length and ratios lie `share` of the way toward another's."""

    config: Config
    toward: Config | None = None
    share: float = 0.0


@dataclass(frozen=True)
class Blend:
    """Each session follows one of several configs, drawn by weight.

    Example:
        >>> blend = Blend([Config.preset("ami"), Config.preset("callhome")], weights=[3, 1])
    """

    parts: Sequence[Schedule]
    weights: Sequence[float] = ()

    def __post_init__(self) -> None:
        weights = convert(self.weights, tuple[float, ...]) or (1.0,) * len(self.parts)
        if len(weights) != len(self.parts) or min(weights, default=0) < 0 or not any(weights):
            raise ConfigError(
                f"weights: got {self.weights}; give one for each config, none negative, not all 0"
            )
        object.__setattr__(self, "parts", [as_schedule(part) for part in self.parts])
        object.__setattr__(self, "weights", weights)

    def choose(self, position: Position, rng: np.random.Generator) -> Choice:
        return choose(self.parts[pick(self.weights, rng.random())], position, rng)


@dataclass(frozen=True)
class Curriculum:
    """Settings that change with the epoch or the step.

    Between two stages, session length and the two ratios move in a straight line. For every other
    setting, a growing share of the sessions follows the later stage. Validation uses the last stage.

    Attributes:
        stages: The config that holds at each epoch or step.
        sessions_per_step: The global batch size, to count in steps. Without it the keys are epochs.
        change: "sudden" keeps each stage until the next begins.

    Example:
        >>> rising = Curriculum({0: Config(overlap=0.05), 10: Config(overlap=0.3)})
    """

    stages: Mapping[int, Schedule]
    sessions_per_step: int | None = None
    change: Literal["gradual", "sudden"] = "gradual"

    def __post_init__(self) -> None:
        stages = {convert(at, int): as_schedule(config) for at, config in self.stages.items()}
        if not stages or min(stages) < 0:
            raise ConfigError(
                f"stages: got the keys {list(stages)}; give at least one epoch or step, from 0 on"
            )
        if self.sessions_per_step is not None and convert(self.sessions_per_step, int) < 1:
            raise ConfigError(f"sessions_per_step: got {self.sessions_per_step}; use the global batch size")
        convert(self.change, Literal["gradual", "sudden"])
        object.__setattr__(self, "stages", dict(sorted(stages.items())))

    @property
    def parts(self) -> list[Schedule]:
        return list(self.stages.values())

    def choose(self, position: Position, rng: np.random.Generator) -> Choice:
        now = (
            np.floor(position.session / self.sessions_per_step) if self.sessions_per_step else position.epoch
        )
        times, parts = list(self.stages), self.parts
        later = bisect_right(times, now)
        if later in (0, len(times)) or self.change == "sudden":
            return choose(parts[max(later - 1, 0)], position, rng)
        share = float((now - times[later - 1]) / (times[later] - times[later - 1]))
        is_later = rng.random() < share
        first, second = (choose(part, position, rng).config for part in parts[later - 1 : later + 1])
        return Choice(second, first, 1 - share) if is_later else Choice(first, second, share)


Schedule = Config | Blend | Curriculum


def as_schedule(value: Any) -> Schedule:
    """`value` itself, or the config in a dict."""
    if isinstance(value, Schedule):
        return value
    if isinstance(value, Mapping):
        return Config.from_dict(value)
    raise ConfigError(f"expected a Config, got {value!r}; use Config.preset(name) or Config.load(path)")


def choose(schedule: Schedule, position: Position, rng: np.random.Generator) -> Choice:
    return Choice(schedule) if isinstance(schedule, Config) else schedule.choose(position, rng)


def in_domain(config: Config, draw: float) -> tuple[str | None, Config]:
    """The name and config of the domain that a uniform `draw` selects."""
    if not config.domains:
        return None, config
    name = list(config.by_domain)[pick([domain.prob for domain in config.by_domain.values()], draw)]
    return name, config.by_domain[name].config


def walk(schedule: Schedule) -> list[Schedule]:
    """`schedule` and everything in it."""
    return (
        [schedule]
        if isinstance(schedule, Config)
        else [schedule, *(p for part in schedule.parts for p in walk(part))]
    )


def configs_in(schedule: Schedule) -> list[Config]:
    """With one for each domain."""
    return [part for part in walk(with_domains_blended(schedule)) if isinstance(part, Config)]


def with_domains_blended(schedule: Schedule) -> Schedule:
    """`schedule` with a blend in the place of each config that has domains."""

    def blended(config: Config) -> Schedule:
        if not config.domains:
            return config
        shares, parts = zip(*config.by_domain.values(), strict=True)
        return Blend(parts, shares)

    return map_configs(schedule, blended)


def map_configs(schedule: Schedule, change: Callable[[Config], Schedule]) -> Schedule:
    """`schedule` with each of its configs changed."""
    if isinstance(schedule, Config):
        return change(schedule)
    parts = [map_configs(part, change) for part in schedule.parts]
    if isinstance(schedule, Blend):
        return Blend(parts, schedule.weights)
    return replace(schedule, stages=dict(zip(schedule.stages, parts, strict=True)))
