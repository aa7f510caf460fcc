"""Everything that decides what a session is like."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from onthefly_sim.acoustics.noise import Noise
from onthefly_sim.acoustics.reverb import Reverb
from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Range, Settings, attributes, convert
from onthefly_sim.config.channel import Channel
from onthefly_sim.config.domains import ROUNDING, Domain, as_changes, changed_domain, changed_domains
from onthefly_sim.config.effects import Effects
from onthefly_sim.config.enrollment import Enrollment
from onthefly_sim.config.files import MOST_NESTING, base_path, preset_path, read_yaml, write_yaml
from onthefly_sim.config.levels import Levels
from onthefly_sim.config.merge import merged
from onthefly_sim.config.sounds import Sound
from onthefly_sim.corpus.speaker_choice import SpeakerChoice
from onthefly_sim.labels.targets import Targets
from onthefly_sim.turns import dialogue, fitted, markov, mixture, replay  # noqa: F401  (registers their names)
from onthefly_sim.turns.closed_loop import ClosedLoop
from onthefly_sim.turns.draft import TurnUnit
from onthefly_sim.turns.model import TurnModel
from onthefly_sim.turns.ratio import Ratio, parse_ratio

MOST_SPEAKERS = 16
LONGEST_SECONDS = 4 * 3600
LEAST_SECONDS_PER_SPEAKER = 0.25


def parse_speakers(value: Any) -> dict[int, float]:
    """Weights by speaker count, from such weights, one count, or a range with both ends."""
    if isinstance(value, Mapping):
        weights = convert(value, dict[int, float])
    else:
        low, high = (convert(end, int) for end in convert(value, Range))
        weights = dict.fromkeys(range(low, high + 1) if high - low <= MOST_SPEAKERS else (low, high), 1.0)
    if not all(0 <= count <= MOST_SPEAKERS for count in weights):
        raise ConfigError(f"{value} is out of range; use counts from 0 to {MOST_SPEAKERS}")
    if not any(weights.values()) or min(weights.values()) < 0:
        raise ConfigError(f"{value} needs a positive weight and no negative one")
    return {count: weight for count, weight in sorted(weights.items()) if weight}


@dataclass(frozen=True)
class Config(Settings):
    """The settings of a simulation. Each takes the same plain values as its key in a YAML file.

    Example:
        >>> Config(duration=60, speakers=[2, 4], reverb={"prob": 0.5}).max_speakers
        4
    """

    duration: float | Range = 90.0
    crop: float | Range | None = None
    sample_rate: int = 16_000
    speakers: dict[int, float] = field(default_factory=lambda: {4: 1.0}, metadata={"parse": parse_speakers})
    speaker_choice: SpeakerChoice = field(default=SpeakerChoice())
    max_simultaneous: int | None = None
    silence: Ratio | None = field(default=Ratio(0.1814, 0.0081), metadata={"parse": parse_ratio})
    overlap: Ratio | None = field(default=Ratio(0.1473, 0.0047), metadata={"parse": parse_ratio})
    bridge: float | Range = 0.2
    label_padding: float | Range = 0.0
    turns: TurnModel = field(default=ClosedLoop())
    turn_unit: TurnUnit = "word"
    backchannels: Literal["auto", "english"] | tuple[str, ...] | None = "auto"
    levels: Levels | None = field(default=Levels())
    speed: tuple[float, ...] | None = None
    reverb: Reverb | None = None
    noise: Noise | None = None
    noise_floor_db: Range | None = (-75.0, -55.0)
    room_tone: bool = True
    channel: tuple[Channel, ...] | None = None
    sounds: dict[str, Sound] | None = None
    effects: Effects = field(
        default=Effects(), metadata={"parse": lambda value: convert(value or {}, Effects)}
    )
    real_share: float = 0.0
    targets: Targets = field(default=Targets())
    enrollment: Enrollment | None = None
    stems: bool = False
    anechoic: bool = False
    domains: dict[str, Any] | None = None

    if TYPE_CHECKING:
        # The fields hold checked values, while the arguments may be any plain form of them.
        def __init__(self, **settings: Any) -> None: ...

    def check(self) -> None:
        self.require("duration", LEAST_SECONDS_PER_SPEAKER, LONGEST_SECONDS)
        shortest = convert(self.duration, Range)[0]
        if shortest < LEAST_SECONDS_PER_SPEAKER * self.max_speakers:
            raise ConfigError(
                f"duration: {shortest:g} s is too short for {self.max_speakers} speakers to be heard; allow "
                f"{LEAST_SECONDS_PER_SPEAKER} s for each, or take a `crop` of a longer session"
            )
        self.require("crop", 0.1, shortest)
        self.require("sample_rate", 8_000, 48_000)
        if self.sample_rate % 25:
            raise ConfigError(f"sample_rate: {self.sample_rate} is not supported; use a multiple of 25 Hz")
        self.require("max_simultaneous", 1)
        if self.max_simultaneous == 1 and self.max_speakers > 1 and self.overlap and self.overlap.mean:
            raise ConfigError(
                f"overlap: mean {self.overlap.mean:g} is impossible with max_simultaneous 1; set overlap to 0"
            )
        if self.silence and self.silence.mean == 1:
            raise ConfigError("silence: mean 1 leaves nobody to be heard; use less, or `speakers: 0`")
        if self.enrollment and self.enrollment.reverb_prob and not self.reverb:
            raise ConfigError(
                "enrollment: reverb_prob needs rooms; set `reverb`, with `prob: 0` for dry sessions"
            )
        self.require("bridge", 0, 2)
        self.require("label_padding", 0, 0.5)
        self.require("speed", 0.5, 2)
        self.require("noise_floor_db", -140, 0)
        self.require("real_share", 0, 1)
        if sum(channel.prob for channel in self.channel or ()) > 1 + 1e-9:
            raise ConfigError(
                "channel: a session gets one channel at most; make the `prob`s add up to 1 or less"
            )
        if any(
            channel.band_hz and channel.band_hz[0] > self.sample_rate / 2 - 300
            for channel in self.channel or ()
        ):
            raise ConfigError(f"channel: band_hz leaves nothing under {self.sample_rate / 2:g} Hz; lower it")
        heard = convert(self.crop or self.duration, Range)[0]
        if not self.targets.grid.count(round(heard * self.sample_rate), self.sample_rate):
            raise ConfigError(f"targets: {heard:g} s holds no frame; use longer sessions or shorter frames")
        if self.width < self._enrolled:
            raise ConfigError(f"targets: width {self.width} cannot hold {self._enrolled} speakers; raise it")
        if self.domains is not None:
            # Kept as differences, so that equal domains are equal however they were written.
            named = {name: domain for name, domain in self.by_domain.items() if name is not None}
            object.__setattr__(self, "domains", as_changes(named, merged(self, {"domains": None})))

    @cached_property
    def by_domain(self) -> dict[str | None, Domain]:
        """By name, each domain's `prob` and whole `config`. Any remaining sessions are under None."""
        base = merged(self, {"domains": None})
        found = dict[str | None, Domain](changed_domains({}, base, self.domains or {}).items())
        rest = 1 - sum(domain.prob for domain in found.values())
        return found | {None: Domain(rest, base)} if rest > ROUNDING else found

    def __hash__(self) -> int:
        return hash((self.duration, self.silence, self.overlap, tuple(self.speakers.items())))

    @property
    def max_speakers(self) -> int:
        if self.domains:
            return max(config.max_speakers for _, config in self.by_domain.values())
        longest = self.duration[1] if isinstance(self.duration, tuple) else self.duration
        return self.turns.speakers_in(longest) or max(self.speakers)

    @property
    def _enrolled(self) -> int:
        """The most speakers that a session has columns for, heard or absent."""
        return self.max_speakers + (self.enrollment.absent if self.enrollment else 0)

    @property
    def width(self) -> int:
        """The size of the speaker axis."""
        return self.targets.width or max(self._enrolled, 1)

    def replace(self, **changes: Any) -> Config:
        """A copy with `changes`. A dict changes only the keys it names, but replaces `speakers` whole.

        A change holds for all sessions, also where one of the `domains` had its own value.
        """
        return self._changed(changes)

    def _changed(self, changes: dict[Any, Any]) -> Config:
        if not self.domains or (own := changes.get("domains", {})) is None:
            return merged(self, changes)
        changes = changes | {"domains": None}
        base = merged(self, changes)
        domains = {name: changed_domain(name, self.by_domain[name], changes) for name in self.domains}
        return merged(base, {"domains": as_changes(changed_domains(domains, base, own), base)})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Config:
        """Read a YAML or JSON file. With `extends: PRESET_OR_FILE` it holds changes, as for `replace`."""
        return cls._load(Path(path), ())

    @classmethod
    def _load(cls, path: Path, extending: tuple[Path, ...]) -> Config:
        try:
            if path.resolve() in extending or len(extending) > MOST_NESTING:
                raise ConfigError("it extends itself, directly or through other files; break the circle")
            values = read_yaml(path)
            if not isinstance(values, dict) or "extends" not in values:
                return cls.from_dict(values)
            base = base_path(values.pop("extends"), path.parent)
            return cls._load(base, (*extending, path.resolve()))._changed(values)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Config:
        """A config that ships with the package, with `changes` as in `replace`."""
        return cls.load(preset_path(name)).replace(**changes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every setting as YAML, so that later changes of defaults cannot alter it."""
        configs = [self, *(config for _, config in self.by_domain.values())]
        for part in (part for config in configs for part in (config.turns, *config.effects.all)):
            if lost := sorted(attributes(part).keys() - {field.name for field in fields(part)}):
                raise ConfigError(f"{part.name} would be saved without {lost}; make it a frozen dataclass")
        write_yaml(self.to_dict(), Path(path))
