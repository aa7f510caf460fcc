"""From labelled conversations to a config that reproduces their turn-taking."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.base.settings import convert
from onthefly_sim.config.config import LEAST_SECONDS_PER_SPEAKER, MOST_SPEAKERS, Config
from onthefly_sim.fitting.markov import fit_markov, fit_ratio
from onthefly_sim.fitting.mixture import fit_mixture
from onthefly_sim.fitting.stats import WindowSet
from onthefly_sim.fitting.steps import steps_in
from onthefly_sim.fitting.windows import cut_windows, window_seconds
from onthefly_sim.turns.labels import (
    TICKS,
    RecordingLabels,
)

Model = Literal["fitted", "markov"]

LEAST_WINDOWS = 2
LEAST_TURNS = 20
SHORTEST_BRIDGE_SECONDS, USUAL_BRIDGE_SECONDS = 0.006, 0.2


class TooFewTurns(DataError):
    """The labels are sound, but too short to fit turn-taking to."""


def fit_turn_taking(
    conversations: Sequence[RecordingLabels], window: float | None, model: Model
) -> tuple[dict[str, Any], WindowSet]:
    """The keys of a config, and the windows that they were fitted to."""
    convert(model, Model)
    seconds, bridge = window_seconds(conversations, window), _fit_bridge(conversations)
    conversations = [
        one._replace(timeline=one.timeline.bridged(round(bridge * TICKS))) for one in conversations
    ]
    windows = list(cut_windows(conversations, seconds))
    turns = sum(len(one.timeline) for one in windows)
    if len(windows) < LEAST_WINDOWS or turns < LEAST_TURNS:
        raise TooFewTurns(
            f"too little data to fit: {len(windows)} windows of {seconds:g} s with {turns} turns, where "
            f"{LEAST_WINDOWS} windows and {LEAST_TURNS} turns are the least; add recordings, or use a "
            "shorter window"
        )
    most = min(MOST_SPEAKERS, int(seconds / LEAST_SECONDS_PER_SPEAKER))
    speakers = np.minimum([len(one.shares) for one in windows], most)
    steps = steps_in(windows, conversations)
    values: dict[str, Any] = {"duration": seconds, "speakers": Counter(speakers.tolist()), "bridge": bridge}
    if model == "markov":
        silence, overlap = np.array([one.profile[:2] for one in windows]).T
        values.update(
            silence=fit_ratio(silence), overlap=fit_ratio(overlap[speakers > 1]), turns=fit_markov(steps)
        )
    else:
        values.update(silence=None, overlap=None, turns=fit_mixture(windows, speakers, steps))
    keys = {key: value for key, value in Config(**values).to_dict().items() if key in values}
    return keys, WindowSet(conversations, windows)


def own_pause_quantile(conversations: Sequence[RecordingLabels], share: float) -> float:
    """Seconds that this share of the pauses within a speaker's talk stay under; infinite without any."""
    pauses = np.concatenate([[], *(one.timeline.own_pauses() for one in conversations)])
    return float(np.quantile(pauses, share, method="higher")) / TICKS if len(pauses) else np.inf


def _fit_bridge(conversations: Sequence[RecordingLabels]) -> float:
    """The usual bridge, or one just under the pauses that the labels keep within a speaker's talk."""
    shortest = own_pause_quantile(conversations, 0.01)
    if shortest >= USUAL_BRIDGE_SECONDS:
        return USUAL_BRIDGE_SECONDS
    return round(max(shortest - 0.004, SHORTEST_BRIDGE_SECONDS), 3)
