"""Turns laid on the time axis under the rules that always hold, with two knobs for the controller."""

from typing import NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.draft import GAP, LENGTH, SPEAKER, Draft, Scene

# Entries of the running state of a layout. Each speaker's latest end follows from ENDS on.
FRONTIER, SECOND_END, EARLIEST, SPEECH, OVERLAP, ENDS = range(6)
GOLDEN = 0.6180339887498949
LOWEST_KNOB, HIGHEST_KNOB = -2.0, 3.0


class Rules(NamedTuple):
    """The bounds of a layout, in samples."""

    speakers: int
    max_simultaneous: int
    own_gap: int
    stagger: int
    least_pause: int
    most_pause: int
    least_overlap: int
    most_overlap: int
    longest_inside: int
    usual_gap: int


def rules_for(scene: Scene, draft: Draft) -> Rules:
    seconds = (*draft.pause_bounds, *draft.overlap_bounds, draft.longest_inside)
    bounds = (scene.samples(min(bound, scene.duration)) for bound in seconds)
    return Rules._make(
        (scene.speakers, scene.max_simultaneous, scene.own_gap, scene.samples(draft.stagger), *bounds,
         scene.samples(0.4))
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
    start = max(start, state[EARLIEST], state[ENDS + speaker] + rules.own_gap)
    while rules.max_simultaneous < rules.speakers:
        talking, first_to_stop = 0, state[FRONTIER]
        for other in range(ENDS, len(state)):
            if state[other] > start:
                talking += 1
                first_to_stop = min(first_to_stop, state[other])
        if talking < rules.max_simultaneous:
            break
        start = first_to_stop
    end, frontier, second = start + length, state[FRONTIER], state[SECOND_END]
    # Turns come in order of start, so from here on the two latest ends tell how many are talking.
    state[SPEECH] += max(0, end - max(start, frontier))
    state[OVERLAP] += max(0, min(end, frontier) - max(start, second))
    state[FRONTIER], state[SECOND_END] = max(end, frontier), max(second, min(end, frontier))
    state[EARLIEST], state[ENDS + speaker] = start + rules.stagger, end
    return start


@kernel
def lay_out(
    turns: np.ndarray, rules: Rules, phase: float, knob: float, pause_scale: float, starts: np.ndarray
) -> tuple[int, int, int]:
    """Fill `starts` and return the samples of (speech, overlap) and the last end.

    At `knob` 0 overlaps are as drafted. From -1 to 1 they go from half to double, while turns that
    lie inside another stay where they are. Beyond that, overlaps turn into pauses one after another,
    or pauses into overlaps, in an order that `phase` in [0, 1) spreads evenly over the session.
    Overlap grows with the knob without jumps, so a search can meet any target in its reach.
    """
    state = empty_state(rules)
    overlap_scale = 2.0 ** (max(knob, -1.0) + 3 * max(knob - 1, 0.0))
    inside_scale = 2.0 ** (4 * max(knob - 1, 0.0))
    turned = (abs(knob) - 1) * (len(turns) + 1)
    for at in range(len(turns)):
        speaker, drafted, length = turns[at, SPEAKER], turns[at, GAP], turns[at, LENGTH]
        frontier = state[FRONTIER]
        gap = drafted * (1.0 if drafted >= 0 else overlap_scale if -drafted < length else inside_scale)
        if turned > 0 and at > 0 and (drafted < 0) == (knob < 0) and state[ENDS + speaker] < frontier:
            rank = (phase + at * GOLDEN) % 1.0
            other_gap = (
                rules.usual_gap * (0.2 + 1.6 * (rank * 61 % 1.0)) * (1.0 if knob < 0 else -overlap_scale)
            )
            gap += min(max(turned - rank * len(turns), 0.0), 1.0) * (other_gap - gap)
        if gap < 0 and knob > LOWEST_KNOB and state[ENDS + speaker] + rules.own_gap <= frontier:
            early = int(min(max(-gap, rules.least_overlap), rules.most_overlap))
            if length > rules.longest_inside:
                early = min(early, length - rules.stagger)
            # Steering adds no third voice: that would use up speech and add no overlap.
            start = max(frontier - early, min(frontier + drafted, state[SECOND_END]))
        else:
            least = max(state[ENDS + speaker] + rules.own_gap - frontier, rules.least_pause if at else 0)
            start = frontier + int(min(least + max(gap - least, 0.0) * pause_scale, rules.most_pause))
        starts[at] = place(state, rules, speaker, start, length)
    return state[SPEECH], state[OVERLAP], state[FRONTIER]


@kernel
def solve(
    turns: np.ndarray,
    rules: Rules,
    phase: float,
    tail: int,
    knob: float,
    pause_scale: float,
    overlap: float,
    length: int,
    starts: np.ndarray,
) -> float:
    """The knob that gives the `overlap` ratio or, given a `length`, the pause scale that fills it.

    Returns the nearest end of the range when the goal is out of reach. The length is never exceeded
    where it can be met.
    """
    low, high = (0.0, 1e7) if length else (LOWEST_KNOB, HIGHEST_KNOB)
    low_miss = high_miss = np.nan
    guess = pause_scale if length else knob
    for step in range(40):
        if length:
            miss = lay_out(turns, rules, phase, knob, guess, starts)[2] + int(tail * guess) - length + 0.5
        else:
            speech, overlapped, _ = lay_out(turns, rules, phase, guess, pause_scale, starts)
            miss = overlapped - overlap * speech
        if -(len(turns) + 2) <= miss <= (0.5 if length else len(turns) + 2):
            return guess
        if miss < 0:
            low, low_miss, high_miss = guess, miss, high_miss / 2
        else:
            high, high_miss, low_miss = guess, miss, low_miss / 2
        if low == high:
            break
        if np.isnan(low_miss):
            guess = max(low, guess - 0.3 * 2.0**step)
        elif np.isnan(high_miss):
            guess = min(high, guess + 0.3 * 3.0**step)
        else:
            guess = low + (high - low) * low_miss / (low_miss - high_miss)
    return low
