"""Real conversations taken apart into the steps that the turn models put together."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onthefly_sim.fitting.labels import TICKS, Conversation
from onthefly_sim.fitting.windows import Window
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
        ("has_company", bool),  # Whether the recording has anybody to take turns with.
    ]
)


def steps_in(windows: Sequence[Window], conversations: Sequence[Conversation]) -> np.ndarray:
    """The steps that reach into each window, at their whole lengths."""
    found, source = [np.zeros(0, STEP)], -1
    for number, window in enumerate(windows):
        if window.source != source:
            source = window.source
            steps, edges = _take_apart(conversations[source].timeline)
        first = max(edges.searchsorted(window.start) - 1, 0)
        stop = min(int(edges.searchsorted(window.end)), len(steps))
        part, bounds = steps[first:stop].copy(), edges[first : stop + 1]
        spans = np.diff(bounds)
        inside = np.diff(np.clip(bounds, window.start, window.end))
        part["window"], part["weight"] = number, np.where(spans > 0, inside / np.maximum(spans, 1), 1)
        found.append(part[part["weight"] > 0])
    return np.concatenate(found)


def _take_apart(timeline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A step for each turn but the first, and the times at which they begin and the last one ends."""
    transitions, holders = classify(timeline)
    starts, ends = timeline[1:, 1], timeline[1:, 2]
    floor_starts, frontier = timeline[holders, 1], timeline[holders, 2]
    edges = np.maximum.accumulate(np.r_[timeline[0, 1], np.maximum(starts, np.minimum(ends, frontier))])
    alone_since = edges[:-1]
    lengths = np.select(
        [transitions == BACKCHANNEL, transitions == INTERRUPTION],
        [ends - starts, frontier - np.maximum(starts, alone_since)],
        starts - frontier,
    )
    steps = np.zeros(len(transitions), STEP)
    steps["last"], steps["next"] = np.r_[-1, transitions][:-1], transitions
    steps["alone"] = np.maximum(np.minimum(starts, frontier) - alone_since, 0) / TICKS
    steps["length"], steps["turn"] = lengths / TICKS, (ends - starts) / TICKS
    steps["covered"] = (frontier - starts) / (frontier - floor_starts)
    steps["has_company"] = (transitions >= SWITCH).any()
    return steps, edges


def count_transitions(steps: np.ndarray) -> np.ndarray:
    """float64 [last, next]."""
    known = steps[steps["last"] >= 0]
    cells = known["last"] * len(NAMES) + known["next"]
    return np.bincount(cells, known["weight"], len(NAMES) ** 2).reshape(len(NAMES), -1)


def with_company(steps: np.ndarray) -> np.ndarray:
    """`steps` without those of monologues, which can only hold, unless there are no others."""
    return steps[steps["has_company"]] if steps["has_company"].any() else steps


def domain_transitions(steps: np.ndarray) -> Transitions:
    """The chance of each transition after each."""
    counts = count_transitions(with_company(steps))
    overall = counts.sum(0) + 1e-9
    counts = counts + overall / overall.sum()
    return parse_transitions((counts / counts.sum(1, keepdims=True)).round(3))
