"""What a whole window is like, in fifteen numbers. Fitting and generating measure it with the same code."""

from typing import NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel


class Profile(NamedTuple):
    """Ratios, rates, and how talk and lengths are spread.

    Attributes:
        balance: The share of the speech in which the busiest speaker is silent, over the most it can be.
        crowding: The share of the overlap in which three or more talk.
        opening, closing: The shares of the silence before the first turn and after the last.
        pauses, overlaps: How many there are in a minute.
        cut_ins: Turns a minute that neither end a pause nor open an overlap: they follow
            without a gap, or join an overlap.
        pause_variety, overlap_variety, turn_variety: The logarithm of the mean length over the
            geometric mean: 0 where all are equally long.
        pause_skew, overlap_skew, turn_skew: The logarithm of the geometric mean over the harmonic, as a
            share of that of the mean over the harmonic: over 0.5 where a few are much shorter than the
            rest, and under it where a few are much longer.
    """

    silence: float
    overlap: float
    balance: float
    crowding: float
    opening: float
    closing: float
    pauses: float
    overlaps: float
    cut_ins: float
    pause_variety: float
    overlap_variety: float
    turn_variety: float
    pause_skew: float
    overlap_skew: float
    turn_skew: float


SILENCE, OVERLAP, BALANCE, CROWDING, OPENING, CLOSING = range(6)
PAUSES, OVERLAPS, CUT_INS, PAUSE_VARIETY, OVERLAP_VARIETY, TURN_VARIETY = range(6, 12)
PAUSE_SKEW, OVERLAP_SKEW, TURN_SKEW = range(12, 15)
SHARES = Profile._fields[:PAUSES] + Profile._fields[PAUSE_SKEW:]
"""The fields that cannot pass 1."""

# Seconds. Shorter gaps and overlaps are rounding.
_NOTHING = 1e-7


Tally = tuple[int, float, float, float, float]
"""Of lengths: their count, sum, sum of inverses, product, and the logarithm of earlier products."""


@kernel(inline="always")
def _tally(tally: Tally, seconds: float) -> Tally:
    """Add a length. The product saves a logarithm for each, which is slow."""
    count, total, inverses, product, logarithm = tally
    if seconds > _NOTHING:
        count, total, inverses, product = (
            count + 1,
            total + seconds,
            inverses + 1 / seconds,
            product * seconds,
        )
        if not 1e-200 < product < 1e200:
            product, logarithm = 1.0, logarithm + np.log(product)
    return count, total, inverses, product, logarithm


@kernel(inline="always")
def _variety_and_skew(tally: Tally) -> tuple[float, float]:
    count, total, inverses, product, logarithm = tally
    if count < 2:
        return 0.0, 0.5
    geometric = (logarithm + np.log(product)) / count
    above, below = max(0.0, np.log(total / count) - geometric), max(0.0, geometric + np.log(inverses / count))
    return above, (below + _NOTHING) / (above + below + 2 * _NOTHING)


@kernel
def measure(
    turns: np.ndarray,
    low: float,
    high: float,
    margins: tuple[float, float],
    profile: np.ndarray,
    talk: np.ndarray,
) -> None:
    """Fill `profile`, and each speaker's share of the `talk`, for the seconds from `low` to `high`.

    `turns` is float64 [turns, 3] of speaker, start and end, in order of start. What lies in the
    `margins`, seconds after `low` and before `high`, is taken as silent.
    """
    pauses = overlaps = lengths = (0, 0.0, 0.0, 1.0, 0.0)
    latest = second = third = overlap_start = low
    crowded, cut_ins, first = 0.0, 0, high
    for speaker in range(len(talk)):
        talk[speaker] = 0.0
    for row in range(len(turns)):
        start, end = max(turns[row, 1], low + margins[0]), min(turns[row, 2], high - margins[1])
        if end > start:
            talk[int(turns[row, 0])] += end - start
            lengths, pauses = _tally(lengths, end - start), _tally(pauses, start - latest)
            cut_ins += start > low and (start <= second or abs(start - latest) <= _NOTHING)
            if start > second + _NOTHING:
                overlaps = _tally(overlaps, second - overlap_start)
                overlap_start = second = start
            crowded += max(0.0, min(end, second) - max(start, third))
            third, second = max(third, min(end, second)), max(second, min(end, latest))
            first, latest = min(first, start), max(latest, end)
    pauses, overlaps = _tally(pauses, high - latest), _tally(overlaps, second - overlap_start)

    most, speech, minutes = 0.0, max(high - low - pauses[1], _NOTHING), (high - low) / 60
    for speaker in range(len(talk)):
        most = max(most, talk[speaker])
        talk[speaker] /= max(lengths[1], _NOTHING)
    profile[SILENCE], profile[OVERLAP] = pauses[1] / (high - low), overlaps[1] / speech
    profile[BALANCE] = max(0.0, 1 - most / speech) * len(talk) / max(len(talk) - 1, 1)
    profile[CROWDING] = crowded / max(overlaps[1], _NOTHING)
    profile[OPENING] = (first - low) / max(pauses[1], _NOTHING)
    profile[CLOSING] = (high - latest) / max(pauses[1], _NOTHING)
    profile[PAUSES], profile[OVERLAPS] = pauses[0] / minutes, overlaps[0] / minutes
    profile[CUT_INS] = cut_ins / minutes
    profile[PAUSE_VARIETY], profile[PAUSE_SKEW] = _variety_and_skew(pauses)
    profile[OVERLAP_VARIETY], profile[OVERLAP_SKEW] = _variety_and_skew(overlaps)
    profile[TURN_VARIETY], profile[TURN_SKEW] = _variety_and_skew(lengths)
