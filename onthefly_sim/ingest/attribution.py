"""Joins what two files know of one recording: words from one, speakers and channels from the other."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from onthefly_sim.ingest.alignment import UNTIMED, Alignment, label_kind
from onthefly_sim.io.speaker_labels import is_placeholder

# Turns are drawn loosely, so a word may reach this far into a neighbour's.
_SLACK = 0.02
_LETTERS = "ABCDEFGH"


def number_channels(alignments: list[Alignment]) -> None:
    """Turn CTM and RTTM channel labels into numbers from 0, or None where they pick out nothing.

    Most tools write `1` or `0` whatever the audio has, so these count only beside another channel.
    """
    labels: dict[str, set[str]] = {}
    for alignment in alignments:
        if isinstance(alignment.channel, str):
            labels.setdefault(alignment.origin, set()).add(alignment.channel.upper())
    numbered = {alignment.channel for alignment in alignments if isinstance(alignment.channel, int)}
    for alignment in alignments:
        if not isinstance(alignment.channel, str):
            continue
        label, own = alignment.channel, labels[alignment.origin]
        order = _LETTERS if own <= set(_LETTERS) else "01234567" if "0" in own else "12345678"
        # NeMo writes the speaker in the channel's place.
        channel = order.index(label.upper()) if own <= set(order) and alignment.speaker != label else None
        if len(own) > 1 and channel is None and not alignment.speaker:
            alignment.speaker, alignment.local = label, is_placeholder(label, or_digit=True)
        is_default = label == "0" or (label == "1" and {"2"} not in labels.values())
        if len(own) == 1 and (is_default or (numbered and channel not in numbered)):
            channel = None
        alignment.channel = channel


def attribute(alignments: list[Alignment]) -> list[Alignment]:
    """Put words, or failing those speech segments, into the turns that another file gives.

    A turn that gets none stays, so that it is reported and its speech avoided.
    """
    finest: Literal["words", "speech"] = "words" if any(t.kind == "words" for t in alignments) else "speech"
    fine = [t for t in alignments if t.kind == finest]
    origins = {t.origin for t in fine}
    coarse = [t for t in alignments if t.kind != finest and t.origin not in origins]
    if not fine or not coarse:
        return alignments
    turns = [replace(t, words=[turn], span=turn[:2]) for t in coarse for turn in t.words]
    starts, ends = np.array([turn.span for turn in turns]).reshape(-1, 2).T
    result = [t for t in alignments if t.kind != finest and t.origin in origins]
    filled: dict[tuple[Any, ...], Alignment] = {}
    covered = np.zeros(len(turns), bool)
    for alignment in fine:
        possible = np.array([_may_hold(turn, alignment) for turn in turns], bool)
        if not possible.any() and alignment.speaker:
            # The two files name their speakers differently, so the words' own names stand.
            result.append(alignment)
            for start, end, _ in alignment.words:
                covered |= (starts < end) & (start < ends)
            continue
        strays = replace(alignment, words=[])
        for start, end, label in alignment.words:
            if alignment.kind == "words" and label_kind(label) == "pause":
                continue
            slack = min(_SLACK, (end - start) / 2)
            holders = np.flatnonzero(possible & (starts <= end - slack) & (start + slack <= ends)).tolist()
            if not holders:
                strays.words.append((start, end, UNTIMED))
            if finest == "words" and len({turns[i].speaker for i in holders}) == 1:
                holders = holders[:1]
            # A word in two people's turns is given to both, and so is left out as overlapped.
            for i in holders:
                key = i, alignment.origin, alignment.speaker, alignment.channel
                if key not in filled:
                    fresh = replace(turns[i], words=[], kind=finest, origin=alignment.origin)
                    if not fresh.speaker:
                        fresh.speaker, fresh.local, fresh.firm = (
                            alignment.speaker,
                            alignment.local,
                            alignment.firm,
                        )
                    if fresh.channel is None:
                        fresh.channel = alignment.channel
                    filled[key] = fresh
                word = (
                    (start, end, label)
                    if finest == "words"
                    else (max(start, starts[i]), min(end, ends[i]), label)
                )
                filled[key].words.append(word)
                covered[i] = True
        if strays.words:
            result.append(strays)
    return [*result, *filled.values(), *(turn for turn, done in zip(turns, covered, strict=True) if not done)]


def _may_hold(turn: Alignment, words: Alignment) -> bool:
    return all(
        a is None or b is None or a == b
        for a, b in ((turn.speaker, words.speaker), (turn.channel, words.channel))
    )
