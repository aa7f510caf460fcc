"""Time-constrained minimum-permutation word error rate (tcpWER), by meeteval."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from meeteval.io import SegLST
from meeteval.wer.wer.time_constrained import tcp_word_error_rate

import onthefly_sim as ots

FRAME_SECONDS = 0.02
COLLAR_SECONDS = 5


class WordErrors:
    """Sums errors over sessions. `normalise` is applied to both sides."""

    def __init__(self, normalise: Callable[[str], str]) -> None:
        self._normalise, self._errors, self._words = normalise, 0, 0

    def add(self, transcript: ots.Transcript, texts: Sequence[str], activity: np.ndarray) -> None:
        """Score one session, from each speaker's decoded text and activity [speakers, frames]."""
        reference = [
            segment | {"words": self._normalise(segment["words"])} for segment in transcript.seglst()
        ]
        found = [
            segment | {"session_id": transcript.session_id, "speaker": str(speaker)}
            for speaker, (text, active) in enumerate(zip(texts, activity, strict=True))
            for segment in timed_words(self._normalise(text), active)
        ]
        result = tcp_word_error_rate(SegLST(reference), SegLST(found), collar=COLLAR_SECONDS)
        self._errors, self._words = self._errors + result.errors, self._words + result.length

    @property
    def rate(self) -> float:
        return self._errors / max(self._words, 1)


def timed_words(text: str, activity: np.ndarray) -> list[dict[str, Any]]:
    """Spread words over their speaker's `activity` [frames] by their letters; no timestamps are decoded."""
    words, spoken = text.split(), activity.cumsum()
    letters = np.cumsum([0, *map(len, words)])
    starts = spoken.searchsorted(letters[:-1] / max(letters[-1], 1) * spoken[-1] + 1e-3) * FRAME_SECONDS
    return [
        {"start_time": start, "end_time": start + FRAME_SECONDS, "words": word}
        for start, word in zip(starts.tolist(), words, strict=True)
    ]
