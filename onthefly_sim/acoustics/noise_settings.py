"""The `noise` section of a config."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Range, Settings, convert

GENERATED = "generated"
GENERATORS = {GENERATED: "stationary"} | {
    f"{GENERATED}:{name}": name for name in ("events", "activity", "changing", "music", "breaths")
}
"""The sources that need no files, with their modules in `acoustics.generated`."""
CORPUS = "corpus"
"""The source that stands for the dataset's own corpus."""

MAX_CROSSFADE = 0.5

Sources = str | dict[str, float] | None


def parse_sources(value: Any) -> Sources:
    """One path, or paths with weights. A list weighs its paths equally."""
    if value is None:
        return None
    if not isinstance(value, Mapping | list | tuple):
        return parse_source(value)
    weights: dict[str, float] = {}
    for path, weight in value.items() if isinstance(value, Mapping) else [(path, 1) for path in value]:
        path, weight = parse_source(path), convert(weight, float)
        if weight < 0:
            raise ConfigError(f"the weight of {path} is {weight:g}; use 0 or more")
        weights[path] = weights.get(path, 0.0) + weight
    if not any(weights.values()):
        raise ConfigError(f"{value!r} leaves nothing to draw from; give at least one source a weight above 0")
    return weights


def parse_source(value: Any) -> str:
    path: str = GENERATED if value is None else convert(value, str)
    if not path.strip():
        raise ConfigError(f"a path is empty; name a folder or manifest, or use {GENERATED!r}")
    if path.startswith(f"{GENERATED}:") and path not in GENERATORS:
        raise ConfigError(f"{path!r} is unknown; the generated sources are {', '.join(GENERATORS)}")
    return path


def source_weights(sources: Sources) -> dict[str, float]:
    """The sources that can be drawn, with their weights."""
    if isinstance(sources, dict):
        return {path: weight for path, weight in sources.items() if weight}
    return {sources or GENERATED: 1.0}


@dataclass(frozen=True)
class Events(Settings):
    """Sparse sounds in front of the background, such as doors and barks.

    Attributes:
        per_minute: Their mean rate.
        level_db: An event's level over the background's.
        duration: Seconds. A shorter recording plays whole.
        source: As `Noise.source`. None: the background's sources.
    """

    per_minute: float = 4.0
    level_db: Range = (0.0, 12.0)
    duration: Range = (0.3, 3.0)
    source: Sources = field(default=None, metadata={"parse": parse_sources, "path": True})

    def check(self) -> None:
        self.require("per_minute", 0, 600)
        self.require("level_db", -60, 60)
        self.require("duration", 0.01, 120)


@dataclass(frozen=True)
class Layer(Settings):
    """More sound on top of the noise, with a level of its own.

    Attributes:
        source: As `Noise.source`, or "corpus" for other speakers far away. None: the background's sources.
        prob: Its share of the sessions with noise.
        level_db: Against the session's speech level; drawn for each clip of a layer with `per_minute`.
        per_minute: The mean rate of separate clips, drawn for each session. None: it plays throughout.
        duration: Seconds of each separate clip. A shorter recording plays whole.
        in_pauses: A clip opens each pause of at least the shortest `duration`, as music between items does.
    """

    source: Sources = field(default=None, metadata={"parse": parse_sources, "path": True})
    prob: float = 1.0
    level_db: Range = (-30.0, -15.0)
    per_minute: Range | None = None
    duration: Range = (0.3, 3.0)
    in_pauses: bool = False

    def check(self) -> None:
        self.require("prob", 0, 1)
        self.require("level_db", -120, 40)
        self.require("per_minute", 0, 600)
        self.require("duration", 0.01, 120)


@dataclass(frozen=True)
class Noise(Settings):
    """A background through the whole session, and optional events.

    Attributes:
        prob: The share of sessions with noise.
        snr_db: Speech power while somebody is active, over the power of background and events.
        source: A folder of audio, a lhotse manifest, a list of these, or a mapping from them to
            weights. None or "generated" is coloured noise. Each session uses one source.
        in_room: The chance that the noise comes from one place in the session's room, if it has one.
        crossfade: Seconds over which one recording gives way to the next.
        events: None for no events.
        layers: By any name. They do not count towards `snr_db`.
    """

    prob: float = 0.5
    snr_db: Range = (3.0, 20.0)
    source: Sources = field(default=None, metadata={"parse": parse_sources, "path": True})
    in_room: float = 0.0
    crossfade: float = 0.25
    events: Events | None = None
    layers: dict[str, Layer] | None = None

    def check(self) -> None:
        self.require("prob", 0, 1)
        self.require("in_room", 0, 1)
        self.require("snr_db", -60, 120)
        self.require("crossfade", 0.001, MAX_CROSSFADE)
