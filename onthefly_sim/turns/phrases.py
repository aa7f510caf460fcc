"""Fills turns with whole phrases or utterances, each speaker's in the order in which they were spoken.

Where each speaker begins decides all their turns, so these beginnings are what is searched. Below, an
utterance is a phrase too: the word pool marks where the session's unit ends.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.draft import total_talk, write_turn
from onthefly_sim.turns.pool import WordPool, extent, phrase_end, usual_length

TRIALS = 24
# A turn ends with its utterance. It goes on in a second turn only if it still lacks this much.
LEAST_CONTINUATION_FRAMES = 400
CONTINUATION_PAUSE_FRAMES = 15
# A speaker begins within so many words, which leaves enough of their run in the pool for the session.
BEGINNING_WORDS = 300
# Talk that is known not to fit weighs so many times more than another miss.
COST_OF_EXCESS = 4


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
    next_word = beginnings.copy()
    reserved = _reserve_first_turns(drafted, pool, beginnings, budget.hears_everyone)
    reserve, unsaid, free_turns = reserved.sum(), total_talk(drafted), len(drafted)
    for turn in drafted:
        free_turns -= turn.is_fixed
    count = talk = splices = 0
    holder_scale, is_full = 1.0, False
    for at, turn in enumerate(drafted):
        speaker, opening = turn.speaker, count
        is_needed = reserved[speaker] > 0 or count == 0
        reserve, reserved[speaker] = reserve - reserved[speaker], 0
        left, most = budget.wanted - talk - reserve, budget.most - talk - reserve
        deficit = max(budget.wanted - talk - unsaid, -turn.length)
        wanted = min(turn.length + 2 * deficit // (free_turns + 1), left)
        unsaid, free_turns = unsaid - turn.length, free_turns - (not turn.is_fixed)

        # One turn for each utterance that it takes, while `out` has a row left for every later one.
        while count <= len(out) - len(drafted) + at:
            first, last, length = turn.first, turn.first + turn.count - 1, turn.length
            if not turn.is_fixed:
                first, last, length = _take_phrases(pool, next_word[speaker], min(wanted, most), most)
            if count == opening:
                is_full = is_full or (not is_needed and length > min(2 * left, most))
                if is_full and not is_needed:
                    break
                gap = _adapted_gap(turn.gap, turn.length, length, holder_scale)
            elif length > min(2 * wanted, most):
                break
            else:
                gap = own_gap + CONTINUATION_PAUSE_FRAMES * pool.frame
            write_turn(out[count], speaker, gap, length)
            out[count].first, out[count].count = first, last + 1 - first
            count, talk, wanted, most = count + 1, talk + length, wanted - length, most - length
            splices += extent(pool.words, first, last)[1]
            if turn.is_fixed:
                break
            next_word[speaker] = last + 1 if last + 1 < pool.runs[speaker].stop else pool.runs[speaker].first
            least_continuation = LEAST_CONTINUATION_FRAMES * pool.frame if free_turns else 1
            if not pool.words[last].ends_utterance or wanted < least_continuation:
                break
        if turn.gap + turn.length > 0 and count > opening:
            holder_scale = out[count - 1].length / turn.length
    miss = max(0, abs(budget.wanted - talk) - splices * (pool.longest_splice // 4))
    return count, miss + COST_OF_EXCESS * max(0, talk - budget.most)


@kernel
def _reserve_first_turns(
    drafted: np.ndarray, pool: WordPool, beginnings: np.ndarray, is_needed: bool
) -> np.ndarray:
    """By speaker, the least samples of their first turn, which earlier turns must leave in the budget."""
    reserved = np.zeros(len(beginnings), np.int64)
    for turn in drafted:
        if is_needed and not reserved[turn.speaker]:
            first = beginnings[turn.speaker]
            phrase = usual_length(pool, first, phrase_end(pool.words, first))
            reserved[turn.speaker] = turn.length if turn.is_fixed else phrase
    return reserved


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
