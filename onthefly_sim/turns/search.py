"""Finds a conversation of a fitted kind that is close to one session's profile.

A conversation is a function of a table of uniform draws, one row per step: a transition, a stretch
in which the speaker with the floor talks alone, and a pause or an overlap. The search redraws single
steps and keeps the changes that come nearer (simulated annealing). All times are seconds.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.profile import measure
from onthefly_sim.turns.transitions import BACKCHANNEL, HOLD, SWITCH

# Entries of the state of a walk. Each speaker's latest end follows from ENDS on.
ALONE_SINCE, LATEST_START, HOLDER_ROW, LAST, ROWS, ENDS = range(6)
NEXT_DRAW, ALONE_DRAW, LENGTH_DRAW, SPEAKER_DRAW = range(4)

# The effort for one part of a session, in steps walked. Each trial also costs about TRIAL_STEPS.
EFFORT, TRIAL_STEPS = 30_000, 8
FIRST_TEMPERATURE, LAST_TEMPERATURE = 1.0, 0.06
# Distances are in tolerances.
DISTANCE_OF_UNHEARD_SPEAKER = 10.0
SHORTEST_TURN = 0.04


class TurnStatistics(NamedTuple):
    """What one session's steps are drawn from.

    Attributes:
        transitions: [last, next], added up along each row.
        alone, lengths: As in `Kind.tables`.
        shares: Of the talk, by speaker.
        margins: The silence that opens the session, and that closes it.
        run_up: How long before the first margin ends the walk may start, so that it opens mid-turn.
        allows_third_voice: Whether a turn may start while two others talk.
    """

    transitions: np.ndarray
    alone: np.ndarray
    lengths: np.ndarray
    shares: np.ndarray
    own_gap: float
    margins: tuple[float, float]
    run_up: float
    allows_third_voice: bool


@kernel(inline="always")
def _next_speaker(state: np.ndarray, shares: np.ndarray, holder: int, free_by: float, draw: float) -> int:
    """One of the others, by share, who stopped by `free_by`; failing that, the first to stop."""
    total, chosen = 0.0, -1
    for other in range(len(shares)):
        if other != holder:
            total += shares[other] if state[ENDS + other] <= free_by else 0.0
            if chosen < 0 or state[ENDS + other] < state[ENDS + chosen]:
                chosen = other
    remaining = draw * total
    for other in range(len(shares)):
        if other != holder and state[ENDS + other] <= free_by and remaining >= 0:
            remaining, chosen = remaining - shares[other], other
    return chosen


@kernel
def _walk(
    state: np.ndarray, statistics: TurnStatistics, draws: np.ndarray, until: float, turns: np.ndarray
) -> int:
    """Add steps to `state` and `turns` until one starts after the time `until`; return how many."""
    transitions, alones, lengths, shares, own_gap, _, _, allows_third_voice = statistics
    since, latest, size = state[ALONE_SINCE], state[LATEST_START], lengths.shape[1]
    row, last, count = int(state[HOLDER_ROW]), int(state[LAST]), int(state[ROWS])
    step, holder = 0, int(turns[row, 0])
    while step < len(draws) and latest < until:
        transition = HOLD
        for earlier in range(BACKCHANNEL):
            transition += draws[step, NEXT_DRAW] >= transitions[last, earlier]
        alone = alones[last, transition, int(draws[step, ALONE_DRAW] * size)]
        length = lengths[transition, int(draws[step, LENGTH_DRAW] * size)]
        start, speaker = since + alone, holder
        if transition <= SWITCH:
            length = max(length, own_gap) if transition == HOLD else length
            start = max(start, turns[row, 1] + SHORTEST_TURN) + length
        elif alone == 0 and allows_third_voice:
            start = latest + (since - latest) * _second_draw(draws[step, ALONE_DRAW])
        if transition != HOLD:
            speaker = _next_speaker(state, shares, holder, start - own_gap, draws[step, SPEAKER_DRAW])
            start = max(start, state[ENDS + speaker] + own_gap)

        # The turn with the floor grows to hold whatever happens during it.
        if transition <= SWITCH:
            floor_end, since, end = start - length, start, start
        elif transition == BACKCHANNEL:
            end = start + length
            floor_end = since = max(end, since)
        else:
            floor_end = since = end = max(start, since) + length
        turns[row, 2] = state[ENDS + holder] = floor_end
        turns[count, 0], turns[count, 1], turns[count, 2], state[ENDS + speaker] = speaker, start, end, end
        if transition != BACKCHANNEL:
            holder, row = speaker, count
        latest, last, count, step = start, transition, count + 1, step + 1
    state[ALONE_SINCE], state[LATEST_START] = since, latest
    state[HOLDER_ROW], state[LAST], state[ROWS] = row, last, count
    return step


@kernel(inline="always")
def _second_draw(draw: float) -> float:
    """A second uniform draw, from the low digits of one."""
    return draw * 1e6 - int(draw * 1e6)


@kernel
def _open(state: np.ndarray, statistics: TurnStatistics, opening: float, turns: np.ndarray) -> None:
    """Start the walk before the session. `opening` in [0, 1) decides when, and with whom."""
    remaining = _second_draw(opening)
    for speaker in range(len(statistics.shares)):
        state[ENDS + speaker] = -np.inf
        if remaining >= 0:
            remaining, turns[0, 0] = remaining - statistics.shares[speaker], speaker
    start = statistics.margins[0] - statistics.run_up * (0.2 + 0.8 * opening)
    state[ALONE_SINCE] = state[LATEST_START] = turns[0, 1] = start
    state[LAST], state[ROWS] = SWITCH, 1


@kernel
def find_conversation(
    statistics: TurnStatistics,
    goal: np.ndarray,
    tolerances: np.ndarray,
    duration: float,
    parts: int,
    draws: np.ndarray,
    turns: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Fill float64 `turns` with rows of speaker, start and end, and return how many.

    `goal` is a profile followed by each speaker's share. The turns reach past both ends of the session.
    It is searched in `parts`, so the work grows with its length only. `draws` is scratch space
    for the steps of one part.
    """
    speakers = len(statistics.shares)
    kept, state = np.zeros(ENDS + speakers), np.zeros(ENDS + speakers)
    found, before = np.zeros(len(goal)), np.zeros(4)
    profile, talk = found[:-speakers], found[-speakers:]
    opening, first = rng.random(), 0
    for part in range(parts):
        low, high = duration * part / parts, duration * (part + 1) / parts
        while first < kept[HOLDER_ROW] and turns[first, 2] <= low:
            first += 1
        for step in range(len(draws)):
            for column in range(4):
                draws[step, column] = rng.random()
        least, steps, effort, is_done = np.inf, 1, 0, False
        while not is_done:
            # The last trial changes nothing: it walks the conversation that was kept.
            is_done = effort >= EFFORT
            step, old_opening = int(rng.random() * (steps + 1)), opening
            step, reopens = min(step, steps - 1), step == steps and part == 0
            changed = int(rng.random() * 6)  # One of the step's draws, or all of them.
            for column in range(4):
                before[column] = draws[step, column]
                if not (is_done or reopens) and (changed == column or changed >= 4):
                    draws[step, column] = rng.random()
            if reopens and not is_done:
                opening = rng.random()

            for at in range(len(state)):
                state[at] = kept[at]
            if part == 0:
                _open(state, statistics, opening, turns)
            taken = _walk(state, statistics, draws, high - statistics.margins[1], turns)
            measure(turns[first : int(state[ROWS])], low, high, statistics.margins, profile, talk)
            distance = 0.0
            for at in range(len(goal)):
                distance += abs(found[at] - goal[at]) / tolerances[at]
            for speaker in range(speakers):
                distance += DISTANCE_OF_UNHEARD_SPEAKER * (talk[speaker] * (high - low) < SHORTEST_TURN)

            temperature = FIRST_TEMPERATURE * (LAST_TEMPERATURE / FIRST_TEMPERATURE) ** (effort / EFFORT)
            if distance <= least - temperature * np.log(1 - rng.random()):
                least, steps = distance, max(taken, 1)
            else:
                opening = old_opening
                for column in range(4):
                    draws[step, column] = before[column]
            effort += taken + TRIAL_STEPS
        for at in range(len(state)):
            kept[at] = state[at]
    return int(kept[ROWS])
