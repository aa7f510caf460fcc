"""The `effects` section of a config."""

from dataclasses import dataclass, field
from typing import Any

from onthefly_sim.base.settings import Settings, convert
from onthefly_sim.effects import Effect


def _parse_effects(value: Any) -> tuple[Effect, ...]:
    return convert(() if value is None else value, tuple[Effect, ...])


@dataclass(frozen=True)
class Effects(Settings):
    """Effects by where they act, each list in its order.

    Attributes:
        speaker: On each speaker before the room, with a draw for each.
        speech: After those, on each speaker apart with one draw for all, as for one microphone.
        mix: On speech and noise together.
    """

    speaker: tuple[Effect, ...] = field(default=(), metadata={"parse": _parse_effects})
    speech: tuple[Effect, ...] = field(default=(), metadata={"parse": _parse_effects})
    mix: tuple[Effect, ...] = field(default=(), metadata={"parse": _parse_effects})

    @property
    def all(self) -> tuple[Effect, ...]:
        return (*self.speaker, *self.speech, *self.mix)
