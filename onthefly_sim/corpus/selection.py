"""The part of one store that a corpus uses."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from onthefly_sim.store import layout
from onthefly_sim.store.store import Store


@dataclass(frozen=True, eq=False)
class Selection:
    """Some speakers and utterance lengths of a store. It pickles as this description, not as arrays.

    Attributes:
        prefix: Put before speaker names, to keep those of combined corpora apart.
        chosen: One bit per speaker of the store, compressed. None chooses all.
        seconds: The shortest and longest utterance to use.
    """

    store: Store
    prefix: str = ""
    chosen: bytes | None = None
    seconds: tuple[float, float] = (0.0, math.inf)

    @cached_property
    def index(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The store's `spoken_order`, `words_before` and `speaker_first`, for the selected lengths."""
        store = self.store
        if self.seconds == (0.0, math.inf):
            return store.spoken_order, store.words_before, store.speaker_first
        seconds = store.utterances[store.spoken_order, layout.SAMPLES] / store.sample_rate
        kept = np.flatnonzero((self.seconds[0] <= seconds) & (seconds <= self.seconds[1]))
        words_before = np.r_[0, np.cumsum(np.diff(store.words_before)[kept])]
        index = store.spoken_order[kept], words_before, np.searchsorted(kept, store.speaker_first)
        for array in index:
            # Read-only like the memory maps, so that one compiled kernel serves both.
            array.flags.writeable = False
        return index

    @cached_property
    def speakers(self) -> np.ndarray:
        """int64: the store's rows of the chosen speakers who have an utterance left."""
        present = np.diff(self.index[2]) > 0
        if self.chosen is not None:
            bits = np.frombuffer(zlib.decompress(self.chosen), np.uint8)
            present &= np.unpackbits(bits, count=len(present)).astype(bool)
        return np.flatnonzero(present)

    def names(self) -> list[str]:
        return [self.prefix + name for name in self.store.speakers.take(self.speakers)]

    def utterances(self) -> np.ndarray:
        """int64: the store's rows of the selected utterances."""
        order = self.index[0]
        return order[np.isin(self.store.utterances[order, layout.SPEAKER], self.speakers)]

    def keeping(self, keep: np.ndarray) -> Selection:
        """Only those of `speakers` where bool `keep` is true."""
        chosen = np.zeros(len(self.store.speakers), bool)
        chosen[self.speakers[keep]] = True
        return replace(self, chosen=zlib.compress(np.packbits(chosen).tobytes()))

    def describe(self) -> list[Any]:
        """Plain values that are equal for equal content, wherever the store lies."""
        return [self.store.fingerprint, zlib.crc32(self.speakers.data), *self.seconds]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.prefix, self.chosen, self.seconds)
