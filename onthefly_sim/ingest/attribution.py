"""Joins what two files know of one recording: words from one, speakers and channels from the other."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np

from onthefly_sim.ingest.transcript import UNTIMED, Transcript, label_kind

# Turns are drawn loosely, so a word may reach this far into a neighbour's.
_SLACK = 0.02


def number_channels(transcripts: list[Transcript]) -> None:
    """Turn CTM and RTTM channel labels into numbers from 0, or None where they pick out nothing.

    Most tools write one label whatever the audio has, so a file's labels count only if they differ.
    """
    for origin in {t.origin for t in transcripts}:
        labelled = [t for t in transcripts if t.origin == origin and isinstance(t.channel, str)]
        labels = {str(t.channel).upper() for t in labelled}
        order = "ABCDEFGH" if labels <= set("ABCDEFGH") else "01234567" if "0" in labels else "12345678"
        for transcript in labelled:
            label = str(transcript.channel).upper()
            # NeMo writes the speaker in the channel's place.
            if len(labels) > 1 and labels <= set(order) and transcript.speaker != transcript.channel:
                transcript.channel = order.index(label)
                continue
            if len(labels) > 1 and not transcript.speaker:
                transcript.speaker, transcript.local = str(transcript.channel), len(label) == 1
            transcript.channel = None


def attribute(transcripts: list[Transcript]) -> list[Transcript]:
    """Put words, or failing those speech segments, into the turns that another file gives.

    A turn that gets none stays, so that it is reported and its speech avoided.
    """
    finest: Literal["words", "speech"] = "words" if any(t.kind == "words" for t in transcripts) else "speech"
    fine = [t for t in transcripts if t.kind == finest]
    origins = {t.origin for t in fine}
    coarse = [t for t in transcripts if t.kind != finest and t.origin not in origins]
    if not fine or not coarse:
        return transcripts
    turns = [replace(t, words=[turn], span=turn[:2]) for t in coarse for turn in t.words]
    starts, ends = np.array([turn.span for turn in turns]).reshape(-1, 2).T
    result = [t for t in transcripts if t.kind != finest and t.origin in origins]
    filled: dict[tuple[int, str], Transcript] = {}
    covered = np.zeros(len(turns), bool)
    for transcript in fine:
        possible = np.array([_may_hold(turn, transcript) for turn in turns], bool)
        if not possible.any() and transcript.speaker:
            # The two files name their speakers differently, so the words' own names stand.
            result.append(transcript)
            for start, end, _ in transcript.words:
                covered |= (starts < end) & (start < ends)
            continue
        strays = replace(transcript, words=[])
        for start, end, label in transcript.words:
            if transcript.kind == "words" and label_kind(label) == "pause":
                continue
            slack = min(_SLACK, (end - start) / 2)
            holders = np.flatnonzero(possible & (starts <= end - slack) & (start + slack <= ends)).tolist()
            if not holders:
                strays.words.append((start, end, UNTIMED))
            if finest == "words" and len({turns[i].speaker for i in holders}) == 1:
                holders = holders[:1]
            # A word in two people's turns is given to both, and so is left out as overlapped.
            for i in holders:
                fresh = replace(turns[i], words=[], kind=finest, origin=transcript.origin)
                fresh.speaker = fresh.speaker or transcript.speaker
                word = (
                    (start, end, label)
                    if finest == "words"
                    else (max(start, starts[i]), min(end, ends[i]), label)
                )
                filled.setdefault((i, transcript.origin), fresh).words.append(word)
                covered[i] = True
        if strays.words:
            result.append(strays)
    return [*result, *filled.values(), *(turn for turn, done in zip(turns, covered, strict=True) if not done)]


def _may_hold(turn: Transcript, words: Transcript) -> bool:
    return all(
        a is None or b is None or a == b
        for a, b in ((turn.speaker, words.speaker), (turn.channel, words.channel))
    )
