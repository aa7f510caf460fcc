"""Changes to the turns themselves, for what scaling pauses and overlaps cannot reach."""

from __future__ import annotations

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.draft import TURN, as_int64, total_talk, without_empty, write_turn
from onthefly_sim.turns.pool import NO_LIMIT, WordPool, fill_turn, forget_words

SHORTEST_TURN_FRAMES, SHORTEST_WORD_FRAMES, SHORTEST_ADDED_FRAMES = 20, 9, 25


@kernel
def turns_by_speaker(turns: np.ndarray, speakers: int) -> np.ndarray:
    counts = np.zeros(speakers, np.int64)
    for turn in turns:
        counts[turn.speaker] += 1
    return counts


@kernel
def _shuffled(count: int, rng: np.random.Generator) -> np.ndarray:
    """As `rng.permutation(count)`, which takes numba five seconds to compile."""
    order, mask = np.arange(count), 2**32 - 1
    for last in range(count - 1, 0, -1):
        while mask >> 1 >= last:
            mask >>= 1
        other = last + 1
        while other > last:
            other = int(rng.integers(0, 2**32)) & mask
        order[last], order[other] = order[other], order[last]
    return order


@kernel
def hear_everyone(turns: np.ndarray, speakers: int, pool: WordPool, rng: np.random.Generator) -> np.ndarray:
    """`turns` with one more, at a random place, for each speaker who has none."""
    counts = turns_by_speaker(turns, speakers)
    missing = [speaker for speaker in range(speakers) if counts[speaker] == 0]
    count, fair_share = len(turns), total_talk(turns) // speakers
    grown = np.empty(count + len(missing), TURN)
    for at in range(count):
        grown[at] = turns[at]
    for choice in _shuffled(as_int64(len(missing)), rng):
        place = int(rng.random() * (count + 1))
        like = grown[int(rng.random() * count)]
        gap, length = like.gap, max(min(like.length, fair_share), SHORTEST_ADDED_FRAMES * pool.frame)
        if place == 0:
            gap, grown[0].gap = grown[0].gap, gap
        for at in range(count, place, -1):
            grown[at] = grown[at - 1]
        write_turn(grown[place], missing[choice], gap, length)
        count += 1
    return grown


@kernel
def change_talk(
    turns: np.ndarray, deficit: int, attempt: int, speakers: int, pool: WordPool, rng: np.random.Generator
) -> np.ndarray:
    """`turns` with `deficit` samples more talk in all, or less, from other words in turns taken at random.

    A turn changes by a modest share of its length at first. Later attempts go further and may drop it.
    """
    share, may_drop = max(0.3 + 0.1 * attempt, 1.3 * abs(deficit) / total_talk(turns)), attempt >= 2
    shortest = (SHORTEST_TURN_FRAMES if share < 1 else SHORTEST_WORD_FRAMES) * pool.frame + 2 * pool.padding
    counts = turns_by_speaker(turns, speakers)
    order, draws = _shuffled(len(turns), rng), uniform_draws(len(turns), rng)
    for at in order:
        if abs(deficit) <= pool.frame // 8:
            break
        turn = turns[at]
        before = turn.length
        if -turn.gap >= before and not may_drop:
            continue  # It lies inside another turn and should stay short.
        if may_drop and deficit < -before and counts[turn.speaker] > 1:
            forget_words(pool, turn)
            counts[turn.speaker] -= 1
            turn.length = 0
        elif not turn.is_fixed:
            change = min(max(deficit, -int(before * share)), int(before * share))
            length = max(before + change, min(before, shortest) if share < 1 else shortest)
            if length != before:
                fill_turn(pool, turn, length, 3 * pool.frame * (change != deficit), NO_LIMIT, draws[at])
        deficit -= turn.length - before
    return without_empty(turns)


@kernel
def uniform_draws(count: int, rng: np.random.Generator) -> np.ndarray:
    draws = np.empty(count)
    for at in range(count):
        draws[at] = rng.random()
    return draws


@kernel
def close_own_pauses(turns: np.ndarray, samples: int, pool: WordPool, rng: np.random.Generator) -> np.ndarray:
    """Laid-out `turns` with about `samples` less silence, from merging turns that only a pause parts."""
    # For each turn that goes on after its own speaker's pause: the earlier turn, itself, and the pause.
    holds, count, holder, latest_end = np.empty((len(turns), 3), np.int64), 0, 0, 0
    for at, turn in enumerate(turns):
        if at and turn.speaker == turns[holder].speaker and turn.start > latest_end:
            holds[count, 0], holds[count, 1], holds[count, 2] = holder, at, turn.start - latest_end
            count += 1
        if turn.start + turn.length >= latest_end:
            holder, latest_end = at, turn.start + turn.length
    is_closed = np.zeros(count, np.int64)
    for hold in _shuffled(as_int64(count), rng):
        is_closed[hold], samples = True, samples - holds[hold, 2]
        if samples <= 0:
            break
    for hold in range(count - 1, -1, -1):
        if is_closed[hold]:
            earlier, later = turns[holds[hold, 0]], turns[holds[hold, 1]]
            forget_words(pool, earlier)
            forget_words(pool, later)
            earlier.length, later.length = earlier.length + later.length, 0
    return without_empty(turns)


@kernel
def resize_backchannels(turns: np.ndarray, samples: int, longest: int, pool: WordPool) -> bool:
    """Give the turns that lie inside others about `samples` more in all, or less. False if there are none."""
    inside = 0
    for turn in turns:
        inside += turn.length * (turn.length <= -turn.gap and not turn.is_fixed)
    factor = min(max(1 + samples / max(inside, 1), 0.6), 1.5)
    for turn in turns:
        if turn.length <= -turn.gap and not turn.is_fixed:
            forget_words(pool, turn)
            turn.length = max(1, min(int(turn.length * factor), -turn.gap, longest))
    return inside > 0


@kernel
def even_out(turns: np.ndarray, speakers: int, pool: WordPool, rng: np.random.Generator) -> None:
    """Let more overlap fit: turns become more alike in length, and some change speaker."""
    talk, evened = total_talk(turns), 0.0
    for turn in turns:
        evened += turn.length**0.6
    for turn in turns:
        forget_words(pool, turn)
        turn.length = max(1, int(turn.length**0.6 * (talk / evened)))
    for at, draw in enumerate(uniform_draws(len(turns) - 1, rng)):
        if draw < 0.6 and turns[at + 1].speaker == turns[at].speaker:
            turns[at + 1].speaker = (turns[at].speaker + rng.integers(1, speakers)) % speakers
