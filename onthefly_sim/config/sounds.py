"""The `sounds` section of a config."""

from dataclasses import dataclass, field
from typing import Literal

from onthefly_sim.acoustics.noise_settings import CORPUS, parse_source
from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Range, Settings


@dataclass(frozen=True)
class Sound(Settings):
    """Something that speakers do besides speaking, such as breathing or laughing, heard from where they are.

    Attributes:
        source: A folder, file or manifest; "generated:breaths"; or "corpus" for each speaker's own sounds,
            which their alignments marked with this entry's name in brackets.
        prob: The share of sessions with it.
        per_minute: The mean rate for each speaker, at random times while that speaker is silent.
        before_turns: The share of turns that it comes just before.
        level_db: Against the speaker's speech; for "corpus", against the level at which it was recorded.
        label: "none" leaves it out of the labels, and "target" gives it frame targets of its own. With
            "speech" it takes the place of a few words, so that the labels and ratios stay as they are.
    """

    source: str = field(
        default=CORPUS, metadata={"parse": lambda value: parse_source(value or CORPUS), "path": True}
    )
    prob: float = 1.0
    per_minute: float = 1.0
    before_turns: float = 0.0
    level_db: Range = (-6.0, 0.0)
    label: Literal["none", "speech", "target"] = "none"

    def check(self) -> None:
        self.require("prob", 0, 1)
        self.require("per_minute", 0, 60)
        self.require("before_turns", 0, 1)
        self.require("level_db", -80, 40)
        if self.before_turns and self.label == "speech":
            raise ConfigError("before_turns: a sound labelled as speech lies inside a turn; use per_minute")
