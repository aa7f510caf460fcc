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

    parts: Sequence[Program]
    weights: Sequence[float] = ()

    def __post_init__(self) -> None:
        weights = convert(self.weights, tuple[float, ...]) or (1.0,) * len(self.parts)
        if len(weights) != len(self.parts) or min(weights, default=0) < 0 or not any(weights):
            raise ConfigError(
                f"weights: got {self.weights}; give one for each config, none negative, not all 0"
            )
        object.__setattr__(self, "parts", [as_program(part) for part in self.parts])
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

    stages: Mapping[int, Program]
    sessions_per_step: int | None = None
    change: Literal["gradual", "sudden"] = "gradual"

    def __post_init__(self) -> None:
        stages = {convert(at, int): as_program(config) for at, config in self.stages.items()}
        if not stages or min(stages) < 0:
            raise ConfigError(
                f"stages: got the keys {list(stages)}; give at least one epoch or step, from 0 on"
            )
        if self.sessions_per_step is not None and convert(self.sessions_per_step, int) < 1:
            raise ConfigError(f"sessions_per_step: got {self.sessions_per_step}; use the global batch size")
        convert(self.change, Literal["gradual", "sudden"])
        object.__setattr__(self, "stages", dict(sorted(stages.items())))

    @property
    def parts(self) -> list[Program]:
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


Program = Config | Blend | Curriculum


def as_program(value: Any) -> Program:
    """`value` itself, or the config in a dict."""
    if isinstance(value, Program):
        return value
    if isinstance(value, Mapping):
        return Config.from_dict(value)
    raise ConfigError(f"expected a Config, got {value!r}; use Config.preset(name) or Config.load(path)")


def choose(program: Program, position: Position, rng: np.random.Generator) -> Choice:
    return Choice(program) if isinstance(program, Config) else program.choose(position, rng)


def walk(program: Program) -> list[Program]:
    """`program` and everything in it."""
    return (
        [program]
        if isinstance(program, Config)
        else [program, *(p for part in program.parts for p in walk(part))]
    )


def configs_in(program: Program) -> list[Config]:
    return [part for part in walk(program) if isinstance(part, Config)]


def map_configs(program: Program, change: Callable[[Config], Config]) -> Program:
    """`program` with each of its configs changed."""
    if isinstance(program, Config):
        return change(program)
    parts = [map_configs(part, change) for part in program.parts]
    if isinstance(program, Blend):
        return Blend(parts, program.weights)
    return replace(program, stages=dict(zip(program.stages, parts, strict=True)))
