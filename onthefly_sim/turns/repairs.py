"""Changes to the turns themselves, for what scaling pauses and overlaps cannot reach."""

from __future__ import annotations

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.draft import COLUMNS, COUNT, FIRST, GAP, LENGTH, SPEAKER, Scene
from onthefly_sim.turns.script import Script, count_uses, fill_turn

SHORTEST_TURN_UNITS = 20


def hear_everyone(turns: np.ndarray, scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """`turns` with one more, at a random place, for each speaker who has none."""
    missing = set(range(scene.speakers)).difference(turns[:, SPEAKER].tolist())
    if not missing:
        return turns
    rows = turns.tolist()
    fair_share = int(turns[:, LENGTH].sum()) // scene.speakers
    for speaker in rng.permutation(sorted(missing)).tolist():
        place, like = (rng.random(2) * (len(rows) + 1, len(rows))).astype(int).tolist()
        length = max(min(rows[like][LENGTH], fair_share), scene.samples(0.25))
        gap = rows[like][GAP]
        if place == 0:
            gap, rows[0][GAP] = rows[0][GAP], gap
        rows.insert(place, [speaker, gap, length, 0, 0])
    return np.array(rows, np.int64).reshape(-1, COLUMNS)


def change_talk(
    turns: np.ndarray, samples: int, attempt: int, script: Script, rng: np.random.Generator
) -> np.ndarray:
    """`turns` with `samples` more talk in all, or less, from other words in turns taken at random.

    A turn changes by a modest share of its length at first. Later attempts go further and may drop it.
    """
    share = max(0.3 + 0.1 * attempt, 1.3 * abs(samples) / turns[:, LENGTH].sum())
    order, points = rng.permutation(len(turns)), rng.random(len(turns))
    dropped = _change_talk(script, turns, samples, share, attempt >= 2, order, points)
    return turns[turns[:, LENGTH] > 0] if dropped else turns


@kernel
def _change_talk(
    script: Script,
    turns: np.ndarray,
    owed: int,
    share: float,
    may_drop: bool,
    order: np.ndarray,
    points: np.ndarray,
) -> bool:
    turns_of = np.zeros(len(script.words), np.int64)
    for at in range(len(turns)):
        turns_of[turns[at, SPEAKER]] += 1
    dropped = False
    for at in order:
        if abs(owed) <= script.unit // 8:
            break
        turn = turns[at]
        before = turn[LENGTH]
        if -turn[GAP] >= before and not may_drop:
            continue  # It lies inside another turn and should stay short.
        if may_drop and owed < -before and turns_of[turn[SPEAKER]] > 1:
            count_uses(script, turn[SPEAKER], turn[FIRST], turn[COUNT], np.int64(-1))
            turns_of[turn[SPEAKER]] -= 1
            turn[LENGTH], dropped = 0, True
        else:
            change = min(max(owed, -int(before * share)), int(before * share))
            shortest = min(before, SHORTEST_TURN_UNITS * script.unit) if share < 1 else 9 * script.unit
            length = max(before + change, shortest)
            if length != before:
                fill_turn(script, turn, length, 3 * script.unit * (change != owed), points[at])
        owed -= turn[LENGTH] - before
    return dropped


def close_own_pauses(
    turns: np.ndarray, starts: np.ndarray, samples: int, script: Script, rng: np.random.Generator
) -> np.ndarray:
    """`turns` with about `samples` less silence, from joining turns that only a pause parts."""
    ends = starts + turns[:, LENGTH]
    frontier = np.maximum.accumulate(ends)
    holder = np.maximum.accumulate(np.where(ends == frontier, np.arange(len(turns)), 0))
    pauses = starts[1:] - frontier[:-1]
    holds = rng.permutation(
        np.flatnonzero((turns[holder[:-1], SPEAKER] == turns[1:, SPEAKER]) & (pauses > 0))
    )
    closed = np.sort(holds[: np.searchsorted(np.cumsum(pauses[holds]), samples) + 1])
    for before in closed[::-1].tolist():
        earlier, later = turns[holder[before]], turns[before + 1]
        _forget_words(earlier, script)
        _forget_words(later, script)
        earlier[LENGTH] += later[LENGTH]
    return np.delete(turns, closed + 1, axis=0)


def change_backchannels(turns: np.ndarray, samples: int, longest: int, script: Script) -> bool:
    """Give the turns that lie inside others about `samples` more in all, or less. False if there are none."""
    inside = np.flatnonzero(turns[:, LENGTH] <= -turns[:, GAP])
    factor = min(max(1 + samples / max(turns[inside, LENGTH].sum(), 1), 0.6), 1.5)
    for at in inside.tolist():
        _forget_words(turns[at], script)
        turns[at, LENGTH] = min(turns[at, LENGTH] * factor, -turns[at, GAP], longest)
    return len(inside) > 0


def even_out(turns: np.ndarray, scene: Scene, script: Script, rng: np.random.Generator) -> None:
    """Make room for more overlap: turns become more alike in length, and some change speaker."""
    lengths = turns[:, LENGTH] ** 0.6
    turns[:, LENGTH] = lengths * (turns[:, LENGTH].sum() / lengths.sum())
    turns[:, COUNT] = script.uses[:] = 0
    for at in np.flatnonzero(rng.random(len(turns) - 1) < 0.6).tolist():
        if turns[at + 1, SPEAKER] == turns[at, SPEAKER]:
            turns[at + 1, SPEAKER] = (turns[at, SPEAKER] + rng.integers(1, scene.speakers)) % scene.speakers


def _forget_words(turn: np.ndarray, script: Script) -> None:
    count_uses(script, turn[SPEAKER], turn[FIRST], turn[COUNT], -1)
    turn[COUNT] = 0
