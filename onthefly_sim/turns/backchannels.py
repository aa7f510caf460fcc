"""Gives short turns that lie inside others the words of a backchannel."""

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.draft import as_int64
from onthefly_sim.turns.pool import WordPool, count_uses, forget_words, phrase_end, usual_length

LONGEST_BACKCHANNEL_FRAMES = 100
# Among a speaker's least used backchannels, lengths within this of the nearest are chosen at random.
LENGTH_LEEWAY_FRAMES = 50


@kernel
def fill_backchannels(turns: np.ndarray, pool: WordPool, speakers: int, draws: np.ndarray) -> None:
    """Give each such turn one of its speaker's backchannels, if there are any, and keep it inside."""
    for at, turn in enumerate(turns):
        longest = min(-turn.gap, LONGEST_BACKCHANNEL_FRAMES * pool.frame + 2 * pool.padding)
        if turn.is_fixed or turn.length > longest:
            continue
        run, best, least_cost = pool.runs[speakers + turn.speaker], -1, np.inf
        first, noise = run.first, draws[at]
        while first < run.stop:
            last, noise = phrase_end(pool.words, first), noise * 97 % 1.0
            miss = abs(usual_length(pool, first, last) - turn.length) / (LENGTH_LEEWAY_FRAMES * pool.frame)
            cost = 10 * pool.uses[pool.words[first].source] + miss + noise
            if cost < least_cost:
                best, least_cost = first, cost
            first = last + 1
        if best >= 0:
            forget_words(pool, turn)
            last = phrase_end(pool.words, best)
            turn.first, turn.count, turn.length = best, last + 1 - best, usual_length(pool, best, last)
            turn.gap, turn.is_fixed = min(turn.gap, -turn.length), True
            count_uses(pool, turn.first, turn.count, as_int64(1))
