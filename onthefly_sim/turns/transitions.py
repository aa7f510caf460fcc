"""The four ways in which a turn follows the one that holds the floor: one definition for all uses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import convert

NAMES = ("hold", "switch", "interruption", "backchannel")
HOLD, SWITCH, INTERRUPTION, BACKCHANNEL = range(4)

Transitions = dict[str, Any]
"""A weight per transition, or such weights under `after_hold`, `after_switch` and so on."""

ROWS = tuple(f"after_{name}" for name in NAMES)
# Polok et al. 2026 (arXiv 2605.15442).
_PUBLISHED = {
    "flat": [0.25, 0.25, 0.25, 0.25],
    "callhome": [0.15, 0.21, 0.44, 0.20],
    "callhome_chain": [
        [0.26, 0.23, 0.27, 0.24],
        [0.11, 0.38, 0.31, 0.20],
        [0.09, 0.29, 0.33, 0.29],
        [0.31, 0.29, 0.31, 0.09],
    ],
}


def classify(timeline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each turn but the first, its transition and the row of the turn that held the floor.

    `timeline` is [turns, 3] of speaker, start and end, by start and then longest first. The floor
    belongs to the turn with the latest end. A turn that ends no later is a backchannel, one that
    starts before that end is an interruption, and the rest are holds or switches by their speaker.
    """
    speakers, starts, ends = timeline.T
    latest_end = np.maximum.accumulate(ends)[:-1]
    takes_floor = np.r_[True, ends[1:] > latest_end]
    holders = np.maximum.accumulate(np.where(takes_floor, np.arange(len(ends)), 0))[:-1]
    cases = [~takes_floor[1:], starts[1:] < latest_end, speakers[1:] == speakers[holders]]
    return np.select(cases, [BACKCHANNEL, INTERRUPTION, HOLD], SWITCH), holders


def parse_transitions(value: Any) -> Transitions:
    """Weights by name, from such weights, a published set's name, or four numbers or four rows of them."""
    if isinstance(value, str):
        if value not in _PUBLISHED:
            raise ConfigError(f"{value!r} is not one of {', '.join(_PUBLISHED)}; use one, or give weights")
        value = _PUBLISHED[value]
    if isinstance(value, Mapping):
        if not any(str(key).startswith("after_") for key in value):
            return _parse_row(value)
        if set(value) != set(ROWS):
            raise ConfigError(f"got the rows {', '.join(map(str, value))}; give exactly {', '.join(ROWS)}")
        return {name: _parse_row(value[name]) for name in ROWS}
    items = convert(value, tuple[Any, Any, Any, Any])
    if isinstance(items[0], Mapping | list | tuple | np.ndarray):
        return dict(zip(ROWS, map(_parse_row, items), strict=True))
    return _parse_row(items)


def _parse_row(value: Any) -> dict[str, float]:
    if not isinstance(value, Mapping):
        value = dict(zip(NAMES, convert(value, tuple[float, float, float, float]), strict=True))
    if unknown := [key for key in value if key not in NAMES]:
        raise ConfigError(f"unknown transition {unknown[0]!r}; the transitions are {', '.join(NAMES)}")
    row = {name: convert(value.get(name, 0), float) for name in NAMES}
    if min(row.values()) < 0 or not any(row.values()):
        raise ConfigError(f"{dict(value)} needs a positive weight and no negative one")
    return row


def as_matrix(transitions: Transitions) -> np.ndarray:
    """float64 [last transition, next transition], with rows that add up to 1."""
    rows = [transitions.get(row, transitions) for row in ROWS]
    weights = np.array([[row[name] for name in NAMES] for row in rows])
    return weights / weights.sum(1, keepdims=True)
