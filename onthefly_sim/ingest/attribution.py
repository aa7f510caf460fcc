"""Joins what two files know of one recording: words from one, speakers and channels from the other."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np

from onthefly_sim.ingest.alignment import UNTIMED, Alignment, label_kind

# Turns are drawn loosely, so a word may reach this far into a neighbour's.
_SLACK = 0.02


def number_channels(alignments: list[Alignment]) -> None:
    """Turn CTM and RTTM channel labels into numbers from 0, or None where they pick out nothing.

    Most tools write one label whatever the audio has, so a file's labels count only if they differ.
    """
    for origin in {t.origin for t in alignments}:
        labelled = [t for t in alignments if t.origin == origin and isinstance(t.channel, str)]
        labels = {str(t.channel).upper() for t in labelled}
        order = "ABCDEFGH" if labels <= set("ABCDEFGH") else "01234567" if "0" in labels else "12345678"
        for alignment in labelled:
            label = str(alignment.channel).upper()
            # NeMo writes the speaker in the channel's place.
            if len(labels) > 1 and labels <= set(order) and alignment.speaker != alignment.channel:
                alignment.channel = order.index(label)
                continue
            if len(labels) > 1 and not alignment.speaker:
                alignment.speaker, alignment.local = str(alignment.channel), len(label) == 1
            alignment.channel = None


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
    filled: dict[tuple[int, str], Alignment] = {}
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
                fresh = replace(turns[i], words=[], kind=finest, origin=alignment.origin)
                fresh.speaker = fresh.speaker or alignment.speaker
                word = (
                    (start, end, label)
                    if finest == "words"
                    else (max(start, starts[i]), min(end, ends[i]), label)
                )
                filled.setdefault((i, alignment.origin), fresh).words.append(word)
                covered[i] = True
        if strays.words:
            result.append(strays)
    return [*result, *filled.values(), *(turn for turn, done in zip(turns, covered, strict=True) if not done)]


def _may_hold(turn: Alignment, words: Alignment) -> bool:
    return all(
        a is None or b is None or a == b
        for a, b in ((turn.speaker, words.speaker), (turn.channel, words.channel))
    )
