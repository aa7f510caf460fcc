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
    Labels,
    PathLike,
    RecordingLabels,
    read_labels,
)

Model = Literal["fitted", "markov"]

FITTED_KEYS = ("duration", "speakers", "silence", "overlap", "bridge", "turns")
LEAST_WINDOWS = 2
LEAST_TURNS = 20
SHORTEST_BRIDGE_SECONDS, USUAL_BRIDGE_SECONDS = 0.006, 0.2


def fit(
    labels: Labels, window: float | None = None, uem: PathLike | None = None, model: Model = "fitted"
) -> Config:
    """A config whose sessions take turns like the labelled conversations. No audio is read.

    Args:
        labels: An RTTM file or folder, a lhotse manifest, or lhotse supervisions or cuts.
        window: Seconds: the length of the sessions to train on. By default 90, or less for short recordings.
        uem: A UEM file or folder. Only windows inside its regions are used.
        model: "markov" fits the Markov model and two Beta distributions: shorter, and less like the labels.
    """
    return fit_turn_taking(read_labels(labels, uem), window, model)[0]


def fit_turn_taking(
    conversations: Sequence[RecordingLabels], window: float | None, model: Model
) -> tuple[Config, WindowSet]:
    """The config, and the windows that it was fitted to."""
    convert(model, Model)
    seconds, bridge = window_seconds(conversations, window), _fit_bridge(conversations)
    conversations = [
        one._replace(timeline=one.timeline.bridged(round(bridge * TICKS))) for one in conversations
    ]
    windows = list(cut_windows(conversations, seconds))
    turns = sum(len(one.timeline) for one in windows)
    if len(windows) < LEAST_WINDOWS or turns < LEAST_TURNS:
        raise DataError(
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
    return Config(**values), WindowSet(conversations, windows)


def _fit_bridge(conversations: Sequence[RecordingLabels]) -> float:
    """The usual bridge, or one just under the pauses that the labels keep within a speaker's talk."""
    gaps = np.concatenate([[], *(one.timeline.own_pauses() for one in conversations)])
    shortest = np.quantile(gaps, 0.01, method="higher") / TICKS if len(gaps) else np.inf
    if shortest >= USUAL_BRIDGE_SECONDS:
        return USUAL_BRIDGE_SECONDS
    return round(max(shortest - 0.004, SHORTEST_BRIDGE_SECONDS), 3)
