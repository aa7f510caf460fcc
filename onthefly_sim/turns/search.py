"""Finds a conversation of a fitted kind that is close to one session's profile.

A conversation is a function of a table of random points, one row per step: a transition, a stretch
in which the speaker with the floor talks alone, and a pause or an overlap. The search redraws single
steps and keeps the changes that come nearer (simulated annealing). All times are seconds.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

from onthefly_sim.turns.transitions import BACKCHANNEL, HOLD, INTERRUPTION, SWITCH

# Entries of the state of a walk. Each speaker's latest end, then each one's talk, follow from ENDS on.
ALONE_SINCE, LATEST_START, HOLDER, HOLDER_ROW, LAST, TURNS, SILENCE, OVERLAP, PAUSES, OVERLAPS, ENDS = range(
    11
)
NEXT_POINT, ALONE_POINT, LENGTH_POINT, SPEAKER_POINT = range(4)

STEPS_PER_WINDOW = 14_000
MOST_TRIALS = 900
FIRST_TEMPERATURE, LAST_TEMPERATURE = 3.0, 0.15
SHORTEST_TURN = 0.04


class Habits(NamedTuple):
    """How the people of one session take turns.

    Attributes:
        transitions: [last, next], added up along each row.
        alone, lengths: As in `Kind.tables`.
        shares: Of the talk, by speaker.
        run_up: How long before the session the walk may start, so that it opens mid-turn.
    """

    transitions: np.ndarray
    alone: np.ndarray
    lengths: np.ndarray
    shares: np.ndarray
    own_gap: float
    run_up: float
    may_pile_on: bool


@njit(cache=True, inline="always")
def _within(start: float, end: float, horizon: float) -> float:
    return max(0.0, min(end, horizon) - max(start, 0.0))


@njit(cache=True, inline="always")
def _newcomer(state: np.ndarray, shares: np.ndarray, holder: int, free_by: float, point: float) -> int:
    """One of the others, by share, who stopped by `free_by`; failing that, the first to stop."""
    total, chosen = 0.0, -1
    for other in range(len(shares)):
        if other != holder:
            total += shares[other] if state[ENDS + other] <= free_by else 0.0
            if chosen < 0 or state[ENDS + other] < state[ENDS + chosen]:
                chosen = other
    remaining = point * total
    for other in range(len(shares)):
        if other != holder and state[ENDS + other] <= free_by and remaining >= 0:
            remaining, chosen = remaining - shares[other], other
    return chosen


@njit(cache=True)
def _walk(
    state: np.ndarray, habits: Habits, points: np.ndarray, until: float, horizon: float, turns: np.ndarray
) -> int:
    """Add steps to `state` and `turns` until the time `until`, counting up to `horizon`; return how many."""
    transitions, alones, lengths, shares, own_gap, _, may_pile_on = habits
    size, talk = lengths.shape[1], ENDS + len(shares)
    since, latest = state[ALONE_SINCE], state[LATEST_START]
    holder, row, last, count = int(state[HOLDER]), int(state[HOLDER_ROW]), int(state[LAST]), int(state[TURNS])
    step = 0
    while step < len(points) and count < len(turns) and latest < until:
        kind = 0
        while kind < BACKCHANNEL and points[step, NEXT_POINT] >= transitions[last, kind]:
            kind += 1
        alone = alones[last, kind, int(points[step, ALONE_POINT] * size)]
        length = lengths[kind, int(points[step, LENGTH_POINT] * size)]
        start, speaker = since + alone, holder
        if kind == HOLD:
            length = max(length, own_gap)
        if kind <= SWITCH:
            start = max(start, turns[row, 1] + SHORTEST_TURN) + length
        elif alone == 0 and may_pile_on:
            start = latest + (since - latest) * (points[step, ALONE_POINT] * 1e4 % 1.0)
        if kind != HOLD:
            speaker = _newcomer(state, shares, holder, start - own_gap, points[step, SPEAKER_POINT])
            start = max(start, state[ENDS + speaker] + own_gap)

        if kind <= SWITCH:
            end, following = start - length, start
            silent = _within(end, start, horizon)
            state[SILENCE] += silent
            state[PAUSES] += silent > 0
        else:
            end = following = (
                max(start + length, since) if kind == BACKCHANNEL else max(start, since) + length
            )
            overlapped = _within(max(start, since), end, horizon)
            state[OVERLAP] += overlapped
            state[OVERLAPS] += overlapped > 0 and (start >= since or since <= 0)
        state[talk + holder] += _within(since, end, horizon)
        turns[row, 2] = state[ENDS + holder] = end
        if kind >= INTERRUPTION:
            end = start + length if kind == BACKCHANNEL else end
            state[talk + speaker] += _within(start, end, horizon)
        turns[count, 0], turns[count, 1], turns[count, 2] = speaker, start, max(start, end)
        state[ENDS + speaker] = max(start, end)
        if kind != BACKCHANNEL:
            holder, row = speaker, count
        since, latest, last, count, step = following, start, kind, count + 1, step + 1
    state[ALONE_SINCE], state[LATEST_START] = since, latest
    state[HOLDER], state[HOLDER_ROW], state[LAST], state[TURNS] = holder, row, last, count
    return step


@njit(cache=True)
def _distance(state: np.ndarray, shares: np.ndarray, goal: np.ndarray, horizon: float, is_end: bool) -> float:
    """How far a walk is from `goal`, the four totals from SILENCE on per second, in tolerable misses."""
    distance = max(0.0, horizon - state[LATEST_START])
    for at in range(4):
        wanted = goal[at] * horizon
        if at < 2:
            tolerance = 0.04 + 0.03 * min(wanted, horizon - wanted)
        else:
            wanted, tolerance = max(wanted, 1.0 * (goal[at - 2] > 0)), 0.6 + 0.06 * wanted
        distance += abs(state[SILENCE + at] - wanted) / tolerance
    all_talk = max(horizon - state[SILENCE] + state[OVERLAP], 1e-3)
    for speaker in range(len(shares)):
        talk = state[ENDS + len(shares) + speaker]
        distance += abs(talk / all_talk - shares[speaker]) / (0.03 if speaker == 0 else 0.1)
        distance += 10.0 * (is_end and talk < SHORTEST_TURN)
    return distance


@njit(cache=True)
def _open(state: np.ndarray, habits: Habits, opening: float, turns: np.ndarray) -> None:
    """Start the walk before the session. `opening` in [0, 1) decides when, and with whom."""
    start, holder = -habits.run_up * (0.2 + 0.8 * opening), 0
    remaining = opening * 1e4 % 1.0
    for speaker in range(len(habits.shares)):
        state[ENDS + speaker] = -np.inf
        if remaining >= 0:
            remaining, holder = remaining - habits.shares[speaker], speaker
    state[ALONE_SINCE] = state[LATEST_START] = turns[0, 1] = start
    state[HOLDER] = turns[0, 0] = holder
    state[LAST], state[TURNS] = SWITCH, 1


@njit(cache=True)
def find_conversation(
    habits: Habits,
    goal: np.ndarray,
    duration: float,
    windows: int,
    points: np.ndarray,
    turns: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Fill float64 `turns` with rows of speaker, start and end, and return how many.

    The turns reach past both ends of the session. It is searched one window after another, so the
    work grows with its length only. `points` is scratch space for the steps of one window.
    """
    kept = np.zeros(ENDS + 2 * len(habits.shares))
    state, before = kept.copy(), np.empty(4)
    opening = rng.random()
    for window in range(windows):
        horizon, is_end = duration * (window + 1) / windows, window + 1 == windows
        for step in range(len(points)):
            for column in range(4):
                points[step, column] = rng.random()
        distance, steps, progress, is_done = np.inf, 1, 0.0, False
        while not is_done:
            is_done = progress >= 1 or distance < 1
            step, old_opening = int(rng.random() * (steps + 1)), opening
            step, reopens = min(step, steps - 1), step == steps and window == 0
            change = rng.random()
            for column in range(4):
                before[column] = points[step, column]
                if not (is_done or reopens) and (change < 0.4 or int((change - 0.4) / 0.15) == column):
                    points[step, column] = rng.random()
            if reopens and not is_done:
                opening = rng.random()
            for at in range(len(state)):
                state[at] = kept[at]
            if window == 0:
                _open(state, habits, opening, turns)
            taken = _walk(state, habits, points, horizon, duration if is_done else horizon, turns)
            found = _distance(state, habits.shares, goal, horizon, is_end)
            temperature = FIRST_TEMPERATURE * (LAST_TEMPERATURE / FIRST_TEMPERATURE) ** progress
            if found <= distance - temperature * np.log(1 - rng.random()):
                distance, steps = found, max(taken, 1)
            else:
                opening = old_opening
                for column in range(4):
                    points[step, column] = before[column]
            progress += max(taken / STEPS_PER_WINDOW, 1 / MOST_TRIALS)
        for at in range(len(state)):
            kept[at] = state[at]
    return int(kept[TURNS])
