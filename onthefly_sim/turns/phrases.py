"""Fills turns with whole phrases or utterances, each speaker's in the order in which they were spoken.

Where each speaker begins decides all their turns, so these beginnings are what is searched. Below, an
utterance is a phrase too: the word pool marks where the session's unit ends.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.draft import write_turn
from onthefly_sim.turns.pool import WordPool, extent, phrase_end, usual_length

TRIALS = 24
# A turn ends with its utterance. It goes on in a second turn only if it still lacks this much.
LEAST_CONTINUATION_FRAMES = 400
CONTINUATION_PAUSE_FRAMES = 15
# A speaker begins within so many words, which leaves enough of their run in the pool for the session.
BEGINNING_WORDS = 300


class TalkBudget(NamedTuple):
    """Samples of talk, over all speakers.

    Attributes:
        wanted: What the turns should add up to.
        most: What is known not to fit.
        hears_everyone: Whether each speaker's first turn is kept at any cost.
    """

    wanted: int
    most: int
    hears_everyone: bool


@kernel
def search_phrases(
    drafted: np.ndarray,
    pool: WordPool,
    beginnings: np.ndarray,
    budget: TalkBudget,
    own_gap: int,
    out: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Move `beginnings` until the turns are near the budget. Fills `out`, and returns how many turns."""
    least_cost = say_in_order(drafted, pool, beginnings, budget, own_gap, out)[1]
    for _ in range(TRIALS):
        if least_cost == 0:
            break
        speaker = int(rng.random() * len(beginnings))
        before, beginnings[speaker] = beginnings[speaker], draw_beginning(pool, speaker, rng.random())
        cost = say_in_order(drafted, pool, beginnings, budget, own_gap, out)[1]
        if cost < least_cost:
            least_cost = cost
        else:
            beginnings[speaker] = before
    return say_in_order(drafted, pool, beginnings, budget, own_gap, out)[0]


@kernel
def draw_beginning(pool: WordPool, speaker: int, draw: float) -> int:
    """The first word of the phrase after a random word, so that long phrases are not favoured."""
    run = pool.runs[speaker]
    first = phrase_end(pool.words, run.first + int(draw * min(run.size, BEGINNING_WORDS))) + 1
    return first if first < run.stop else run.first


@kernel
def say_in_order(
    drafted: np.ndarray,
    pool: WordPool,
    beginnings: np.ndarray,
    budget: TalkBudget,
    own_gap: int,
    out: np.ndarray,
) -> tuple[int, int]:
    """Write the `drafted` turns into `out`, each with its speaker's next phrases from `beginnings` on.

    What a turn misses of its drafted length is made up by later ones, and the turns past the budget are
    left out. Returns the number of turns, and the samples of the budget that their splices cannot meet.
    """
    words, frame = pool.words, pool.frame
    next_word, reserved = beginnings.copy(), np.zeros(len(beginnings), np.int64)
    unsaid = free_turns = reserve = 0
    for turn in drafted:
        unsaid, free_turns = unsaid + turn.length, free_turns + 1 - turn.is_fixed
        if budget.hears_everyone and not reserved[turn.speaker]:
            first = beginnings[turn.speaker]
            reserved[turn.speaker] = (
                turn.length if turn.is_fixed else usual_length(pool, first, phrase_end(words, first))
            )
            reserve += reserved[turn.speaker]

    count = talk = splices = 0
    holder_scale, is_full = 1.0, False
    for at, turn in enumerate(drafted):
        speaker, run = turn.speaker, pool.runs[turn.speaker]
        is_needed, reserve, reserved[speaker] = (
            reserved[speaker] > 0 or count == 0,
            reserve - reserved[speaker],
            0,
        )
        left, most = budget.wanted - talk - reserve, budget.most - talk - reserve
        wanted = min(turn.length + max(left + reserve - unsaid, -turn.length) * 2 // (free_turns + 1), left)
        unsaid, free_turns, opening = unsaid - turn.length, free_turns - 1 + turn.is_fixed, count
        while count < len(out) - len(drafted) + at + 1:
            first, last, length = turn.first, turn.first + turn.count - 1, turn.length
            if not turn.is_fixed:
                first, last, length = _take_phrases(pool, next_word[speaker], min(wanted, most), most)
            if count > opening and length > min(2 * wanted, most):
                break
            if count == opening and not is_needed and (is_full or length > min(2 * left, most)):
                is_full = True
                break
            gap = own_gap + CONTINUATION_PAUSE_FRAMES * frame
            if count == opening:
                gap = _adapted_gap(turn.gap, turn.length, length, holder_scale)
            write_turn(out[count], speaker, gap, length)
            out[count].first, out[count].count = first, last + 1 - first
            count, talk, wanted, most = count + 1, talk + length, wanted - length, most - length
            splices += extent(words, first, last)[1]
            if turn.is_fixed:
                break
            next_word[speaker] = last + 1 if last + 1 < run.stop else run.first
            if not words[last].ends_utterance or wanted < (
                LEAST_CONTINUATION_FRAMES * frame if free_turns else 1
            ):
                break
        if turn.gap + turn.length > 0 and count > opening:
            holder_scale = out[count - 1].length / turn.length
    miss = max(0, abs(budget.wanted - talk) - splices * (pool.longest_splice // 4))
    return count, miss + 4 * max(0, talk - budget.most)


@kernel
def _take_phrases(pool: WordPool, first: int, wanted: int, most: int) -> tuple[int, int, int]:
    """The (first word, last word, samples) of the phrases of one utterance that come nearest to `wanted`."""
    last = phrase_end(pool.words, first)
    length = usual_length(pool, first, last)
    while length < wanted and not pool.words[last].ends_utterance:
        further = phrase_end(pool.words, last + 1)
        longer = usual_length(pool, first, further)
        if longer - wanted > wanted - length or longer > most:
            break
        last, length = further, longer
    return first, last, length


@kernel
def _adapted_gap(gap: int, drafted: int, length: int, holder_scale: float) -> int:
    """An overlap that covers the same share of the turn before, and is a backchannel only if it was one."""
    if gap >= 0:
        return gap
    early = int(-gap * holder_scale)
    if -gap < drafted:
        return -min(early, int(length * max(0.8, -gap / drafted)))
    return -max(early, length) if length <= drafted else -early


@kernel
def stretch_splices(turns: np.ndarray, pool: WordPool, deficit: int) -> int:
    """Lengthen all splices by `deficit` samples in all, or shorten them to half their longest at most.

    Returns the change.
    """
    limits, available, change = np.empty(len(turns), np.int64), 0, 0
    for at, turn in enumerate(turns):
        fixed, splices = extent(pool.words, turn.first, turn.first + turn.count - 1)
        splice = pool.longest_splice if deficit > 0 else pool.longest_splice // 2
        limits[at] = fixed + splices * splice + 2 * pool.padding - turn.length
        available += abs(limits[at])
    for at, turn in enumerate(turns):
        step = int(limits[at] * min(1.0, abs(deficit) / max(available, 1)))
        turn.length, change = turn.length + step, change + step
    return change
