"""Opens a drafted conversation at a random instant, so that a session's edges are like its middle."""

import numpy as np

from onthefly_sim.turns.draft import COUNT, FIRST, GAP, LENGTH, SPEAKER
from onthefly_sim.turns.script import Script, count_uses

SHORTEST_PART_UNITS = 15


def open_anywhere(turns: np.ndarray, script: Script, point: float) -> tuple[np.ndarray, int]:
    """Join the end of `turns` to their start and cut the ring at `point` in [0, 1) of its length.

    Returns the new turns and the samples of silence after them. A turn under the cut becomes two,
    which get whole words of their own later.
    """
    rows, frontier = turns.tolist(), 0
    for row in rows:
        row[GAP] += frontier  # From here until the end, GAP holds the start.
        frontier = max(frontier, row[GAP] + row[LENGTH])
    ring, cut, shortest = frontier, int(point * frontier), SHORTEST_PART_UNITS * script.unit
    for row in rows[:]:
        before, after = cut - row[GAP], row[GAP] + row[LENGTH] - cut
        row[GAP] = -before % ring
        if 0 < before <= min(after, shortest):
            row[GAP] = 0
        elif before > 0 and after > shortest:
            count_uses(script, row[SPEAKER], row[FIRST], row[COUNT], -1)
            row[LENGTH], row[COUNT] = before, 0
            rows.append([row[SPEAKER], 0, after, 0, 0])
    rows.sort(key=lambda row: row[GAP])
    frontier = 0
    for row in rows:
        row[GAP], frontier = row[GAP] - frontier, max(frontier, row[GAP] + row[LENGTH])
    return np.array(rows, np.int64), max(ring - frontier, 0)
