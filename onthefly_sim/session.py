"""A session as users get it: its plan, with methods to hear, see and convert it."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from onthefly_sim.plan.session import SessionPlan


class Session(SessionPlan):
    """One conversation. It holds no audio, and the methods load their libraries when called."""

    def load_audio(self) -> np.ndarray:
        """Mix the session now: float32 [samples], or [channels, samples] for an array."""
        from onthefly_sim.render.on_cpu import mix_session

        return mix_session(self)["audio"]

    def to_cut(self) -> Any:
        """A lhotse cut with the audio in memory, and supervisions with word alignments."""
        from onthefly_sim.toolkits import to_cut

        return to_cut(self)

    def to_annotation(self) -> Any:
        """Who speaks when, as a `pyannote.core.Annotation`."""
        from onthefly_sim.toolkits import to_annotation

        return to_annotation(self)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """A matplotlib figure of the waveform and a lane for each speaker, saved if `path` is given."""
        from onthefly_sim.preview.picture import plot

        return plot([self], path)

    def _repr_html_(self) -> str | None:
        from onthefly_sim.preview.page import notebook_frame

        return notebook_frame(self)
