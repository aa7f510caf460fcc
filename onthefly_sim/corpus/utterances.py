"""Source utterances as turn models name them: those of a speaker, and the lines of a dialogue."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onthefly_sim.store import layout
from onthefly_sim.store.store import Store


class SourceUtterance(NamedTuple):
    """An utterance of a corpus, or a part of one between two pauses.

    Attributes:
        speaker: The name in `corpus.speakers`.
        duration: Seconds from the start of the first word to the end of the last.
        time: Seconds into a recorded conversation at which it starts; otherwise None.
        row, first_word, word_count: Its place in the arrays of `store`.
    """

    speaker: str
    duration: float
    time: float | None
    store: Store
    row: int
    first_word: int
    word_count: int

    @property
    def text(self) -> str:
        return " ".join(self.store.text(range(self.first_word, self.first_word + self.word_count))).strip()

    @property
    def recording(self) -> str:
        """The name of the recording that it is from."""
        return self.store.origin(self.row)[0]


def read_utterances(
    store: Store,
    rows: np.ndarray,
    speakers: Sequence[str],
    least_pause: float = np.inf,
    order: np.ndarray | None = None,
) -> list[SourceUtterance]:
    """The utterances at `rows`, by these `speakers`, parted wherever they pause for `least_pause` seconds.

    With a dialogue's `order` for each row they are sorted by it, and then by time.
    """
    table, rate = store.utterances[rows], store.sample_rate
    counts = table[:, layout.WORDS]
    owner = np.repeat(np.arange(len(rows)), counts)
    ids = np.arange(counts.sum()) + (table[:, layout.FIRST_WORD] - counts.cumsum() + counts)[owner]
    starts, ends = store.words[ids].T
    is_first = np.r_[True, (np.diff(owner) != 0) | (starts[1:] - ends[:-1] >= least_pause * rate)]
    firsts = np.flatnonzero(is_first[: len(ids)])
    stops, owner = np.r_[firsts[1:], len(ids)][: len(firsts)], owner[firsts]
    times = (table[owner, layout.OFFSET] + starts[firsts]) / rate
    is_recorded = order is not None and not order.any()
    columns = (
        owner,
        (ends[stops - 1] - starts[firsts]) / rate,
        times,
        rows[owner],
        ids[firsts],
        stops - firsts,
    )
    places = slice(None) if order is None else np.lexsort((times, order[owner]))
    return [
        SourceUtterance(speakers[at], duration, time if is_recorded else None, store, row, first, count)
        for at, duration, time, row, first, count in zip(
            *(one[places].tolist() for one in columns), strict=True
        )
    ]
