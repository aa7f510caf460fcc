"""The settings under `enrollment`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from onthefly_sim.base.settings import Settings


@dataclass(frozen=True)
class Enrollment(Settings):
    """Speech of each speaker that the session does not play. One number stands for `seconds`.

    Attributes:
        reverb_prob: The chance that it is heard in a room of its own, from those of `reverb`.
        absent: So many more speakers, who are not in the session, take the columns after those who are.
    """

    seconds: float = 3.0
    reverb_prob: float = 0.0
    absent: int = 0

    def check(self) -> None:
        self.require("seconds", 0.25, 120)
        self.require("reverb_prob", 0, 1)
        self.require("absent", 0, 16)

    @classmethod
    def parse(cls, value: Any) -> Enrollment:
        return cls.from_dict(value if isinstance(value, Mapping) else {"seconds": value})
