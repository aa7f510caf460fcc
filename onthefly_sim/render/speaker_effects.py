"""Effects on speakers. Filters at the end of the list join the RIR; others need a row for each speaker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from onthefly_sim.effects import Filter, Gain
from onthefly_sim.plan.effects import DrawnEffect
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.render.backends.backend import Backend
from onthefly_sim.render.effects import PackedEffect, apply_effects, pack_effects, unequal_lengths
from onthefly_sim.render.spans import DST, LEN, ROW, Operation, spans


def split_filters(effects: Sequence[DrawnEffect]) -> tuple[Sequence[DrawnEffect], Sequence[DrawnEffect]]:
    """The effects up to the last that is no filter, and the filters after it."""
    count = len(effects)
    while count and isinstance(effects[count - 1].effect, Filter):
        count -= 1
    return effects[:count], effects[count:]


def combined_filters(session: SessionPlan, filters: Sequence[DrawnEffect], rate: int) -> np.ndarray | None:
    """float32 [speakers, taps]: `filters` and the channel's band limit; one row without `filters`."""
    band = session.channel.taps(rate) if session.channel else None
    if not filters:
        return None if band is None else band[None]
    rows = [np.ones(1, np.float32) if band is None else band] * max(len(session.speakers), 1)
    for effect, _, columns, numbers, _ in filters:
        assert isinstance(effect, Filter)
        all_taps = effect.taps(torch.from_numpy(numbers), rate).expand(len(columns), -1)
        for column, taps in zip(columns, all_taps.numpy(), strict=True):
            rows[column] = np.convolve(rows[column], taps)
    combined = np.zeros((len(rows), max(map(len, rows))), np.float32)
    for out, taps in zip(combined, rows, strict=True):
        out[(len(out) - len(taps)) // 2 :][: len(taps)] = taps
    return combined


@dataclass(frozen=True)
class PackedSpeakerEffects:
    into_rows: Operation
    effects: list[PackedEffect]
    samples: int
    sample_rate: int
    lengths: torch.Tensor | None

    def apply(self, source: torch.Tensor) -> torch.Tensor:
        """A new flat source: the speakers' rows, with their effects."""
        rows = self.into_rows.add(source)
        apply_effects(self.effects, rows[ROW:-ROW].view(-1, 1, self.samples), self.sample_rate, self.lengths)
        return rows


class SpeakerRows:
    """Gives each speaker with an effect a dry row of `samples`."""

    def __init__(self, samples: int, sample_rate: int) -> None:
        self._samples, self._sample_rate = samples, sample_rate
        self._lengths: list[int] = []
        self._spans: list[tuple[np.ndarray, np.ndarray]] = []
        self._drawn: list[tuple[DrawnEffect, list[int]]] = []

    def add(
        self,
        effects: Sequence[DrawnEffect],
        table: np.ndarray,
        gain: np.ndarray,
        turn: np.ndarray,
        column: np.ndarray,
        length: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take the spans of one session's speakers with `effects`.

        Returns the spans that play their rows, one for each turn, and the turn and column of each.
        """
        columns = sorted({column for effect in effects for column in effect.columns})
        rows = np.zeros(columns[-1] + 1, np.int64)
        rows[columns] = np.arange(len(columns)) + len(self._lengths)
        self._lengths += [length] * len(columns)
        self._drawn += [(effect, rows[effect.columns].tolist()) for effect in effects]
        moved = table.copy()
        moved[:, DST] += ROW + rows[column] * self._samples
        self._spans.append((moved, gain))

        order = np.lexsort((table[:, DST], column))
        firsts = np.flatnonzero(np.diff(turn[order], prepend=-1))
        turn, column, starts = turn[order[firsts]], column[order[firsts]], table[order[firsts], DST]
        is_last = np.diff(column, append=-1) != 0
        ends = np.where(is_last, length, np.roll(starts, -1))
        if all(isinstance(effect.effect, Gain) for effect in effects):
            # Silence stays silent, so the room can skip it.
            ends = np.minimum(ends, np.maximum.reduceat((table[:, DST] + table[:, LEN])[order], firsts))
        else:
            starts[np.roll(is_last, 1)] = 0
        return spans(ROW + rows[column] * self._samples + starts, starts, ends - starts), turn, column

    def pack(self, backend: Backend) -> PackedSpeakerEffects | None:
        if not (count := len(self._lengths)):
            return None
        table, gain = map(np.concatenate, zip(*self._spans, strict=True))
        into_rows = backend.add_spans(table, gain, count * self._samples + 2 * ROW)
        effects = pack_effects(self._drawn, count, self._sample_rate, 1)
        lengths = unequal_lengths(self._lengths, self._samples)
        return PackedSpeakerEffects(into_rows, effects, self._samples, self._sample_rate, lengths)
