"""Lays turns on the time axis under the rules that always hold, with their gaps scaled."""

from typing import NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.draft import Draft, Scene

# Entries of the running state of a layout. Each speaker's latest end follows from ENDS on.
LATEST_END, SECOND_END, EARLIEST_START, SPEECH, OVERLAP, ENDS = range(6)
GOLDEN_RATIO = 0.6180339887498949
LEAST_OVERLAP_SCALE, MOST_OVERLAP_SCALE = -2.0, 3.0
MOST_PAUSE_SCALE = 1e7
SEARCH_STEPS = 40


class Rules(NamedTuple):
    """The bounds of a layout in samples, as in `Scene` and `Draft`.

    Attributes:
        usual_gap: The mean size of a pause that was an overlap, or the reverse.
        phase: In [0, 1). It decides which gaps change their sign first.
    """

    length: int
    speakers: int
    max_simultaneous: int
    own_gap: int
    tail: int
    stagger: int
    least_pause: int
    most_pause: int
    least_overlap: int
    most_overlap: int
    longest_inside: int
    usual_gap: int
    phase: float


def rules_for(scene: Scene, draft: Draft, phase: float = 0.0) -> Rules:
    rate, duration = scene.sample_rate, scene.duration
    seconds = (draft.stagger, *draft.pause_bounds, *draft.overlap_bounds, draft.longest_inside)
    bounds = [round(bound * rate) if bound < duration else scene.length for bound in seconds]
    return Rules._make(
        (scene.length, scene.speakers, scene.max_simultaneous, scene.own_gap, draft.tail, *bounds,
         round(0.4 * rate), phase)
    )  # fmt: skip


@kernel
def empty_state(rules: Rules) -> np.ndarray:
    state = np.zeros(ENDS + rules.speakers, np.int64)
    for speaker in range(rules.speakers):
        state[ENDS + speaker] = -rules.own_gap
    return state


@kernel(inline="always")
def place(state: np.ndarray, rules: Rules, speaker: int, start: int, length: int) -> int:
    """Add a turn at `start`, or as soon after as the rules allow, and return where it starts."""
    start = max(start, state[EARLIEST_START], state[ENDS + speaker] + rules.own_gap)
    while rules.max_simultaneous < rules.speakers:
        talking, first_to_stop = 0, state[LATEST_END]
        for other in range(ENDS, len(state)):
            if state[other] > start:
                talking += 1
                first_to_stop = min(first_to_stop, state[other])
        if talking < rules.max_simultaneous:
            break
        start = first_to_stop
    end, latest, second = start + length, state[LATEST_END], state[SECOND_END]
    # Turns come in order of start, so from here on the two latest ends tell how many are talking.
    state[SPEECH] += max(0, end - max(start, latest))
    state[OVERLAP] += max(0, min(end, latest) - max(start, second))
    state[LATEST_END], state[SECOND_END] = max(end, latest), max(second, min(end, latest))
    state[EARLIEST_START], state[ENDS + speaker] = start + rules.stagger, end
    return start


@kernel
def lay_out(
    turns: np.ndarray, rules: Rules, overlap_scale: float, pause_scale: float
) -> tuple[int, int, int]:
    """Set the starts of `turns`. Returns the samples of speech and of overlap, and the last end.

    Pauses are multiplied by `pause_scale`. `overlap_scale` is logarithmic, and at 0 overlaps are as
    drafted. From -1 to 1 they go from half to double, while turns that lie inside another stay where
    they are. Beyond that, overlaps turn into pauses one after another, or pauses into overlaps, in a
    low-discrepancy order. Overlap grows with the scale without jumps, so a search can meet any target
    in its reach.
    """
    state = empty_state(rules)
    factor = 2.0 ** (max(overlap_scale, -1.0) + 3 * max(overlap_scale - 1, 0.0))
    inside_factor = 2.0 ** (4 * max(overlap_scale - 1, 0.0))
    flipped = (abs(overlap_scale) - 1) * (len(turns) + 1)
    for at in range(len(turns)):
        speaker, drafted, length = turns[at].speaker, turns[at].gap, turns[at].length
        latest, own_end = state[LATEST_END], state[ENDS + speaker]
        gap = drafted * (1.0 if drafted >= 0 else factor if -drafted < length else inside_factor)
        if flipped > 0 and at > 0 and (drafted < 0) == (overlap_scale < 0) and own_end < latest:
            rank = (rules.phase + at * GOLDEN_RATIO) % 1.0
            other = (
                rules.usual_gap * (0.2 + 1.6 * (rank * 61 % 1.0)) * (1.0 if overlap_scale < 0 else -factor)
            )
            gap += min(max(flipped - rank * len(turns), 0.0), 1.0) * (other - gap)
        if gap < 0 and overlap_scale > LEAST_OVERLAP_SCALE and own_end + rules.own_gap <= latest:
            early = int(min(max(-gap, rules.least_overlap), rules.most_overlap))
            if length > rules.longest_inside:
                early = min(early, length - rules.stagger)
            # Steering adds no third voice: that would use up speech and add no overlap.
            start = max(latest - early, min(latest + drafted, state[SECOND_END]))
        else:
            least = max(own_end + rules.own_gap - latest, rules.least_pause if at else 0)
            start = latest + int(min(least + max(gap - least, 0.0) * pause_scale, rules.most_pause))
        turns[at].start = place(state, rules, speaker, start, length)
    return state[SPEECH], state[OVERLAP], state[LATEST_END]


@kernel
def solve_overlap(turns: np.ndarray, rules: Rules, ratio: float, guess: float, pause_scale: float) -> float:
    """The overlap scale that gives this overlap `ratio`, or the end of its range that comes nearest."""
    bracket = LEAST_OVERLAP_SCALE, MOST_OVERLAP_SCALE, np.nan, np.nan
    for step in range(SEARCH_STEPS):
        speech, overlap, _ = lay_out(turns, rules, guess, pause_scale)
        miss = overlap - ratio * speech
        if abs(miss) <= len(turns) + 2:
            return guess
        guess, bracket = narrow(bracket, guess, miss, step)
        if bracket[0] == bracket[1]:
            break
    return bracket[0]


@kernel
def solve_pauses(turns: np.ndarray, rules: Rules, overlap_scale: float, guess: float) -> float:
    """The pause scale at which turns and tail fill the session, if possible without passing its end."""
    bracket = 0.0, MOST_PAUSE_SCALE, np.nan, np.nan
    for step in range(SEARCH_STEPS):
        miss = lay_out(turns, rules, overlap_scale, guess)[2] + int(rules.tail * guess) - rules.length + 0.5
        if -(len(turns) + 2) <= miss <= 0.5:
            return guess
        guess, bracket = narrow(bracket, guess, miss, step)
        if bracket[0] == bracket[1]:
            break
    return bracket[0]


Bracket = tuple[float, float, float, float]
"""Where the root of a rising function lies: low, high, and the values there, or NaN if not yet known."""


@kernel
def narrow(bracket: Bracket, guess: float, miss: float, step: int) -> tuple[float, Bracket]:
    """The next guess and bracket, given the value `miss` at `guess`.

    It steps outward until both signs are seen, and then goes by false position with damping.
    """
    low, high, low_miss, high_miss = bracket
    if miss < 0:
        low, low_miss, high_miss = guess, miss, high_miss / 2
    else:
        high, high_miss, low_miss = guess, miss, low_miss / 2
    if np.isnan(low_miss):
        guess = max(low, guess - 0.3 * 2.0**step)
    elif np.isnan(high_miss):
        guess = min(high, guess + 0.3 * 3.0**step)
    else:
        guess = low + (high - low) * low_miss / (low_miss - high_miss)
    return guess, (low, high, low_miss, high_miss)
