"""Sorts windows into kinds and describes each: the `fitted` turn model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from onthefly_sim.fitting.steps import count_transitions, domain_transitions
from onthefly_sim.fitting.windows import Window
from onthefly_sim.turns.fitted import Fitted
from onthefly_sim.turns.kinds import WAITS_FOR, Kind, Profile
from onthefly_sim.turns.spread import OUTERMOST_SCORE, Spread
from onthefly_sim.turns.transitions import HOLD, NAMES, ROWS, SWITCH

# More kinds would describe the recordings rather than their domain, and make the config long.
WINDOWS_PER_KIND = 30
MOST_KINDS = 12
QUANTILES = 11
# A kind's durations are topped up with this many of the whole domain's, for what it has seldom seen.
PRIOR_STEPS = 3.0
# Seconds for a transition that the labels never make, should a user's settings call for it.
UNSEEN_SECONDS = 0.5


def fit_mixture(windows: Sequence[Window], speakers: np.ndarray, steps: np.ndarray) -> Fitted:
    """`speakers` is each window's count, and `steps` are those of `steps_in`."""
    profiles = np.array([window.profile for window in windows])
    groups = _group(windows, profiles, speakers)
    # In order of silence, the evenly spread draw of a kind also keeps the mean silence tight.
    groups.sort(key=lambda members: profiles[members, 0].mean())
    shares = {
        count: [
            _short(share)
            for share in np.mean([w.shares[:count] for w in windows if len(w.shares) == count], 0)
        ]
        for count in sorted({len(window.shares) for window in windows} & set(speakers.tolist()) - {1})
    }
    kinds = [_describe(profiles[g], speakers[g], steps, np.isin(steps["window"], g)) for g in groups]
    return Fitted.from_dict({"transitions": domain_transitions(steps), "shares": shares, "kinds": kinds})


def _group(windows: Sequence[Window], profiles: np.ndarray, speakers: np.ndarray) -> list[np.ndarray]:
    """The numbers of the windows of each kind. Monologues have kinds of their own."""
    typical = [
        [
            np.log(window.durations[name]).mean() if len(window.durations[name]) else -3
            for name in ("pause", "segment")
        ]
        for window in windows
    ]
    features = np.column_stack([profiles, typical, speakers])
    total, groups = min(len(windows) / WINDOWS_PER_KIND, MOST_KINDS), []
    for members in (np.flatnonzero(speakers == 1), np.flatnonzero(speakers > 1)):
        if len(members):
            scores, count = (
                _normal_scores(features[members]),
                max(1, round(total * len(members) / len(windows))),
            )
            centres = kmeans(scores[:: len(scores) // 5000 + 1], count, iter=8, seed=0)[0]
            nearest = vq(scores, centres)[0]
            groups += [members[nearest == centre] for centre in np.unique(nearest)]
    return groups


def _normal_scores(values: np.ndarray) -> np.ndarray:
    return ndtri((rankdata(values, axis=0) - 0.5) / len(values))


def _describe(profiles: np.ndarray, speakers: np.ndarray, steps: np.ndarray, is_own: np.ndarray) -> Kind:
    def durations(field: str, chosen: np.ndarray) -> Spread:
        if not chosen.any():
            return Spread((UNSEEN_SECONDS,))
        weights = steps["weight"][chosen]
        return _spread(steps[field][chosen], weights * (is_own[chosen] + PRIOR_STEPS / weights.sum()))

    scores = _normal_scores(profiles)
    scores -= scores.mean(0)
    # Each diagonal entry gains a little, so that few windows, or a constant, still give a valid matrix.
    moments = scores.T @ scores
    deviations = np.sqrt(1.02 * np.diag(moments) + 0.5)
    correlations = (moments / np.outer(deviations, deviations)).round(3)
    waits_for = np.maximum(steps["next"], SWITCH)
    last = np.where(steps["last"] < 0, HOLD, steps["last"])
    return Kind.from_dict(
        {
            "windows": dict(sorted(Counter(speakers.tolist()).items())),
            "profile": {
                name: _spread_with_mean(values, np.inf if name in ("pauses", "overlaps") else 1.0)
                for name, values in zip(Profile._fields, profiles.T, strict=True)
            },
            "correlations": [row[:at] for at, row in enumerate(correlations) if at],
            "counts": count_transitions(steps[is_own]).round(),
            "lengths": {name: durations("length", steps["next"] == at) for at, name in enumerate(NAMES)},
            "alone": {
                row: {
                    WAITS_FOR[event]: durations("alone", (last == at) & (waits_for == event))
                    for event in range(SWITCH, len(NAMES))
                }
                for at, row in enumerate(ROWS)
            },
        }
    )


def _spread(values: np.ndarray, weights: np.ndarray) -> Spread:
    is_positive = values > 1e-6
    if not is_positive.any():
        return Spread((1.0,), 1.0)
    zero = weights[~is_positive].sum() / weights.sum()
    order = np.argsort(values[is_positive], kind="stable")
    values, weights = values[is_positive][order], weights[is_positive][order]
    levels = ndtr(np.linspace(-OUTERMOST_SCORE, OUTERMOST_SCORE, QUANTILES))
    quantiles = np.interp(levels, (weights.cumsum() - weights / 2) / weights.sum(), values)
    return Spread(_shortened(quantiles), round(zero, 3))


def _spread_with_mean(values: np.ndarray, most: float) -> Spread:
    """Joining quantiles by lines shifts the mean a little, so they are scaled to restore it."""
    spread = _spread(values, np.ones(len(values)))
    if not spread.table.any():
        return spread
    scaled = np.array(spread.quantiles) * values.mean() / spread.table.mean()
    return Spread(_shortened(np.minimum(scaled, most)), spread.zero)


def _shortened(quantiles: np.ndarray) -> tuple[float, ...]:
    short = tuple(map(_short, np.minimum(quantiles, 1e6)))
    return short[:1] if short[0] == short[-1] else short


def _short(value: float) -> float:
    return float(f"{value:.3g}")
