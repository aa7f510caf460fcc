"""Laughter, breaths and the other sounds that a store's alignments marked in brackets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.store import layout

if TYPE_CHECKING:
    from onthefly_sim.store.store import Store


@dataclass(frozen=True, eq=False)
class VocalSounds:
    """Arrays of [sounds], sorted by speaker.

    Attributes:
        kinds: The names that `kind` counts in, such as `laughter`.
        speaker: Rows of `Store.speakers`.
        start, length: Samples of `Store.buffer`. They hold the marked stretch with no margin.
        level: RMS, where full scale is 1.
        speech_level: RMS of the speaker's nearest utterance, on the same scale.
        speaker_first: int64 [speakers + 1], where each speaker's sounds begin.
    """

    kinds: list[str]
    speaker: np.ndarray
    kind: np.ndarray
    start: np.ndarray
    length: np.ndarray
    level: np.ndarray
    speech_level: np.ndarray
    speaker_first: np.ndarray

    @classmethod
    def of(cls, store: Store) -> VocalSounds:
        order = np.argsort(store.sounds[:, layout.SPEAKER], kind="stable")
        table = store.sounds[order]
        speaker, nearest = table[:, layout.SPEAKER], table[:, layout.NEAREST_UTTERANCE]
        return cls(
            store.sound_kinds.take(range(len(store.sound_kinds))),
            speaker,
            table[:, layout.KIND],
            table[:, layout.BUFFER_START],
            table[:, layout.SAMPLES],
            store.sound_level[order],
            store.level[nearest] * store.sound_gain[order] / store.gain[nearest],
            speaker.searchsorted(np.arange(len(store.speakers) + 1)),
        )

    def __len__(self) -> int:
        return len(self.speaker)
