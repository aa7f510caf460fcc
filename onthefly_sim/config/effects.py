"""The `effects` section of a config."""

from dataclasses import dataclass

from onthefly_sim.base.settings import Settings
from onthefly_sim.effects import Effect


@dataclass(frozen=True)
class Effects(Settings):
    """Effects by where they act, each list in its order.

    Attributes:
        speaker: On each speaker before the room, with a draw for each.
        speech: After those, with one draw for all speakers, as of a microphone that they share.
        mix: On speech and noise together.
    """

    speaker: tuple[Effect, ...] = ()
    speech: tuple[Effect, ...] = ()
    mix: tuple[Effect, ...] = ()

    @property
    def all(self) -> tuple[Effect, ...]:
        return (*self.speaker, *self.speech, *self.mix)
