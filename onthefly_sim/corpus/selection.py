"""The part of one store that a corpus uses."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from onthefly_sim.store import layout
from onthefly_sim.store.store import Store

# Of the time from an utterance's first word to its last; turns shorten its long pauses.
SPOKEN_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Selection:
    """Some speakers and utterance lengths of a store. It pickles as this description, not as arrays.

    Attributes:
        prefix: Put before speaker names, to keep those of combined corpora apart.
        chosen: One bit per speaker of the store, compressed. None chooses all.
        seconds: The shortest and longest utterance to use.
        groups: One int64 per speaker of the store, compressed: a checksum of their group's name, or -1.
    """

    store: Store
    prefix: str = ""
    chosen: bytes | None = None
    seconds: tuple[float, float] = (0.0, math.inf)
    groups: bytes | None = None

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

    def grouped(self, codes: Sequence[int]) -> Selection:
        """With these groups for `speakers`."""
        groups = np.full(len(self.store.speakers), -1, np.int64)
        groups[self.speakers] = codes
        return replace(self, groups=zlib.compress(groups.tobytes()))

    def group_codes(self) -> np.ndarray:
        """int64, for each of `speakers`."""
        if self.groups is None:
            return np.full(len(self.speakers), -1, np.int64)
        return np.frombuffer(zlib.decompress(self.groups), np.int64)[self.speakers]

    def word_counts(self) -> np.ndarray:
        """int64, for each of `speakers`."""
        return np.diff(self.index[1][self.index[2]])[self.speakers]

    def speech_seconds(self) -> np.ndarray:
        """float64, for each of `speakers`: about how long they can talk in turns without a repeat."""
        store, (order, _, speaker_first) = self.store, self.index
        firsts, counts = store.utterances[order, layout.FIRST_WORD], store.utterances[order, layout.WORDS]
        spans = store.words[firsts + counts - 1, 1] - store.words[firsts, 0]
        samples = np.diff(np.r_[0, spans.cumsum(dtype=np.int64)][speaker_first])[self.speakers]
        return SPOKEN_SHARE * samples / store.sample_rate

    @cached_property
    def dialogues(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """By name, the selected rows and their order, of the dialogues whose speakers are all selected."""
        if not self.store.has_dialogues:
            return {}
        stored, found = self.store.dialogues, {}
        is_present = np.isin(self.store.utterances[stored.rows, layout.SPEAKER], self.speakers)
        is_selected = np.isin(stored.rows, self.index[0])
        for number, (first, stop) in enumerate(pairwise(stored.first.tolist())):
            kept = first + np.flatnonzero(is_selected[first:stop])
            if len(kept) and is_present[first:stop].all():
                found[self.prefix + stored.names[number]] = stored.rows[kept], stored.order[kept]
        return found

    def circles(self) -> np.ndarray:
        """For each of `speakers`, the store's row of the first speaker whom dialogues link them to."""
        if not self.store.has_dialogues:
            return self.speakers
        from scipy.sparse import coo_array, csgraph

        stored, count = self.store.dialogues, len(self.store.speakers)
        talkers = self.store.utterances[stored.rows, layout.SPEAKER]
        openers = talkers[np.repeat(stored.first[:-1], np.diff(stored.first))]
        links = coo_array((np.ones(len(talkers)), (talkers, openers)), shape=(count, count))
        labels = csgraph.connected_components(links, directed=False)[1]
        return np.unique(labels, return_index=True)[1][labels[self.speakers]]

    def describe(self) -> list[Any]:
        """Plain values that are equal for equal content, wherever the store lies."""
        groups = [zlib.crc32(self.group_codes().data)] if self.groups else []
        return [self.store.fingerprint, zlib.crc32(self.speakers.data), *self.seconds, *groups]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.prefix, self.chosen, self.seconds, self.groups)
