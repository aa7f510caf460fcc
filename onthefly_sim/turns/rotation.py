"""Rotates a drafted conversation in time, so that a session's edges are like its middle."""

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.draft import TURN, set_gaps, set_starts
from onthefly_sim.turns.pool import WordPool, forget_words

SHORTEST_PART_FRAMES = 15


@kernel
def rotate(turns: np.ndarray, pool: WordPool, draw: float) -> tuple[np.ndarray, int]:
    """Start `turns` at the share `draw` of their length, and move what lay before that to the end.

    Returns the new turns and the samples of silence after them. A turn that spans the new start
    becomes two, which get whole words of their own later.
    """
    length, count = set_starts(turns), len(turns)
    cut, shortest = int(draw * length), SHORTEST_PART_FRAMES * pool.frame + 2 * pool.padding
    parts, starts = np.empty(2 * count, TURN), np.zeros(2 * count, np.int64)
    for at, turn in enumerate(turns):
        before, after = cut - turn.start, turn.start + turn.length - cut
        starts[at] = -before % length
        if 0 < before <= min(after, shortest):
            starts[at] = 0
        elif before > 0 and after > shortest:
            forget_words(pool, turn)
            parts[count] = turn
            turn.length, parts[count].length, count = before, after, count + 1
        parts[at] = turn
    rotated = np.empty(count, TURN)
    for at, part in enumerate(np.argsort(starts[:count], kind="mergesort")):
        rotated[at] = parts[part]
        rotated[at].start = starts[part]
    return rotated, max(length - set_gaps(rotated), 0)
