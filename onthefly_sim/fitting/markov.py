"""Fits the Markov model: a dozen numbers instead of a mixture."""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq

from onthefly_sim.fitting.steps import domain_transitions
from onthefly_sim.turns.markov import Markov
from onthefly_sim.turns.ratio import Ratio
from onthefly_sim.turns.transitions import BACKCHANNEL, HOLD, INTERRUPTION, SWITCH


def fit_markov(steps: np.ndarray) -> Markov:
    """From the steps of `steps_in`. What the labels never do keeps its published value."""
    values = {}
    for name, transition in (("hold_pause", HOLD), ("switch_pause", SWITCH)):
        if len(chosen := steps[steps["next"] == transition]):
            values[name] = min(np.average(chosen["length"], weights=chosen["weight"]), 3600)
    if len(chosen := steps[steps["next"] != BACKCHANNEL]):
        logs = np.log(chosen["turn"])
        mean = np.average(logs, weights=chosen["weight"])
        values["turn_median"] = np.clip(np.exp(mean), 0.1, 3600)
        values["turn_sigma"] = min(np.sqrt(np.average((logs - mean) ** 2, weights=chosen["weight"])), 3)
    if len(chosen := steps[steps["next"] == BACKCHANNEL]):
        values["backchannel"] = np.clip(np.quantile(chosen["length"], [0.1, 0.9]), 0.05, 10)
    if len(chosen := steps[steps["next"] == INTERRUPTION]):
        values["interruption_scale"] = _truncated_scale(chosen["covered"].mean())
    rounded = {name: np.round(value, 3).tolist() for name, value in values.items()}
    return Markov.from_dict({"transitions": domain_transitions(steps), **rounded})


def _truncated_scale(mean: float) -> float:
    """The scale at which the model's truncated exponential has this mean."""
    low, high = Markov.interruption_bounds

    def mean_at(scale: float) -> float:
        return low + scale - (high - low) / np.expm1((high - low) / scale)

    least, most = 0.01, 10.0
    mean = np.clip(mean, mean_at(least), mean_at(most))
    return brentq(lambda scale: mean_at(scale) - mean, least, most)


def fit_ratio(values: np.ndarray) -> Ratio:
    """The Beta distribution with the mean and variance of `values`."""
    mean = min(round(float(values.mean()), 4), 0.99) if len(values) else 0.0
    return Ratio(mean, mean and round(min(float(values.var()), 0.9 * mean * (1 - mean)), 5))
