"""How loud each turn is."""

from dataclasses import dataclass

import numpy as np

from onthefly_sim.base.settings import Range, Settings


@dataclass(frozen=True)
class Levels(Settings):
    """RMS of active speech: dBFS for the session, plus offsets in dB for each speaker and turn."""

    session_db: Range = (-32.0, -22.0)
    speaker_db: Range = (-3.0, 3.0)
    turn_db: Range = (-1.5, 1.5)

    def check(self) -> None:
        self.require("session_db", -80, 0)
        self.require("speaker_db", -60, 60)
        self.require("turn_db", -60, 60)

    def draw(
        self, rng: np.random.Generator, turn_speakers: np.ndarray, speakers: int
    ) -> tuple[float, np.ndarray]:
        """The RMS of the session, and of each turn as float64 [turns], with full scale at 1."""
        session = rng.uniform(*self.session_db)
        offsets = rng.uniform(*self.speaker_db, speakers)[turn_speakers]
        turns = session + offsets + rng.uniform(*self.turn_db, len(turn_speakers))
        return 10 ** (session / 20), 10 ** (turns / 20)
