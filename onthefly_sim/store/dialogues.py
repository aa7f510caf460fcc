"""The utterances of a store that belong to conversations, in the order in which they were spoken."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.store import layout

if TYPE_CHECKING:
    from onthefly_sim.store.store import Store


@dataclass(frozen=True, eq=False)
class Dialogues:
    """Dialogue `d` is the utterances `rows[first[d] : first[d + 1]]`.

    Attributes:
        rows: int64, sorted by dialogue, by `order`, and by the time of the first word in its recording.
        order: float64, for each of `rows`: the place of its line in a script. The utterances that one line
            was cut into share it. It is 0 throughout a recorded conversation, whose channels share a clock.
    """

    names: layout.Strings
    first: np.ndarray
    rows: np.ndarray
    order: np.ndarray

    @classmethod
    def of(cls, store: Store) -> Dialogues:
        rows = np.flatnonzero(store.dialogue >= 0)
        table = store.utterances[rows]
        time = table[:, layout.OFFSET] + store.words[table[:, layout.FIRST_WORD], 0]
        rows = rows[np.lexsort((time, store.dialogue_order[rows], store.dialogue[rows]))]
        first = store.dialogue[rows].searchsorted(np.arange(len(store.dialogue_names) + 1))
        return cls(store.dialogue_names, first, rows, store.dialogue_order[rows])

    def __len__(self) -> int:
        return len(self.names)
