"""Labelled conversations as the steps that the turn models make: one for each change of turn."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onthefly_sim.fitting.windows import Window
from onthefly_sim.timeline import Timeline
from onthefly_sim.turns.labels import TICKS, RecordingLabels
from onthefly_sim.turns.transitions import (
    BACKCHANNEL,
    INTERRUPTION,
    NAMES,
    SWITCH,
    Transitions,
    classify,
    parse_transitions,
)

STEP = np.dtype(
    [
        ("window", np.int64),
        ("weight", np.float64),  # The share of the step that lies in its window.
        ("last", np.int64),  # The transition before; -1 if unknown.
        ("next", np.int64),
        ("alone", np.float64),  # Seconds, as in `Kind`.
        ("length", np.float64),  # Seconds, as in `Kind`.
        ("turn", np.float64),  # Seconds of the turn that the step begins.
        ("covered", np.float64),  # The share of the floor's turn that is left when it does.
        ("has_turn_taking", bool),  # False in a monologue.
    ]
)


def steps_in(windows: Sequence[Window], conversations: Sequence[RecordingLabels]) -> np.ndarray:
    """The steps that reach into each window, at their whole lengths."""
    found, source = [np.zeros(0, STEP)], -1
    for number, window in enumerate(windows):
        if window.source != source:
            source = window.source
            steps, edges = _split_into_steps(conversations[source].timeline)
        first = max(edges.searchsorted(window.start) - 1, 0)
        stop = min(int(edges.searchsorted(window.end)), len(steps))
        part, bounds = steps[first:stop].copy(), edges[first : stop + 1]
        spans = np.diff(bounds)
        inside = np.diff(np.clip(bounds, window.start, window.end))
        part["window"], part["weight"] = number, np.where(spans > 0, inside / np.maximum(spans, 1), 1)
        found.append(part[part["weight"] > 0])
    return np.concatenate(found)


def _split_into_steps(timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """A step for each turn but the first, and the times at which they begin and the last one ends."""
    transitions, holders = classify(timeline.rows)
    starts, ends = timeline.start[1:], timeline.end[1:]
    floor_starts, latest_end = timeline.start[holders], timeline.end[holders]
    edges = np.maximum.accumulate(np.r_[timeline.start[0], np.maximum(starts, np.minimum(ends, latest_end))])
    alone_since = edges[:-1]
    lengths = np.select(
        [transitions == BACKCHANNEL, transitions == INTERRUPTION],
        [ends - starts, latest_end - np.maximum(starts, alone_since)],
        starts - latest_end,
    )
    steps = np.zeros(len(transitions), STEP)
    steps["last"], steps["next"] = np.r_[-1, transitions][:-1], transitions
    steps["alone"] = np.maximum(np.minimum(starts, latest_end) - alone_since, 0) / TICKS
    steps["length"], steps["turn"] = lengths / TICKS, (ends - starts) / TICKS
    steps["covered"] = (latest_end - starts) / (latest_end - floor_starts)
    steps["has_turn_taking"] = (transitions >= SWITCH).any()
    return steps, edges


def count_transitions(steps: np.ndarray) -> np.ndarray:
    """float64 [last, next]."""
    known = steps[steps["last"] >= 0]
    cells = known["last"] * len(NAMES) + known["next"]
    return np.bincount(cells, known["weight"], len(NAMES) ** 2).reshape(len(NAMES), -1)


def without_monologues(steps: np.ndarray) -> np.ndarray:
    """`steps` without those of monologues, which can only hold, unless there are no others."""
    return steps[steps["has_turn_taking"]] if steps["has_turn_taking"].any() else steps


def domain_transitions(steps: np.ndarray) -> Transitions:
    """The chance of each transition after each."""
    counts = count_transitions(without_monologues(steps))
    overall = counts.sum(0) + 1e-9
    counts = counts + overall / overall.sum()
    return parse_transitions((counts / counts.sum(1, keepdims=True)).round(3))
