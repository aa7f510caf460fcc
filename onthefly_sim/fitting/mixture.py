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
from onthefly_sim.turns.kinds import WAITS_FOR, Kind
from onthefly_sim.turns.profile import OVERLAP, SHARES, Profile
from onthefly_sim.turns.spread import NOTHING, OUTERMOST_SCORE, Spread
from onthefly_sim.turns.transitions import HOLD, NAMES, ROWS, SWITCH

# More kinds would describe the recordings rather than their domain, and make the config long.
WINDOWS_PER_KIND = 30
MOST_KINDS = 10
QUANTILES, FEW_QUANTILES, FEW_VALUES = 11, 5, 10
EMPHASIS = np.array([1, 1, 1, 0.5, 0.3, 0.3, 1, 1, 0.5, 0.5, 0.5, 0.5, 1])
PRIOR_WINDOWS = 10
# A kind's durations are topped up with this many of the whole domain's, for what it has seldom seen.
PRIOR_STEPS = 3.0
# Seconds for a transition that the labels never make, should a user's settings call for it.
UNSEEN_SECONDS = 0.5


def fit_mixture(windows: Sequence[Window], speakers: np.ndarray, steps: np.ndarray) -> Fitted:
    """`speakers` is each window's count, and `steps` are those of `steps_in`."""
    profiles = np.array([window.profile for window in windows])
    groups = _group(profiles, speakers)
    # In order of overlap, the evenly spread draw of a kind also keeps the mean overlap tight.
    groups.sort(key=lambda members: profiles[members, OVERLAP].mean())
    shares = {
        count: [
            _short(share)
            for share in np.mean([w.shares[:count] for w in windows if len(w.shares) == count], 0)
        ]
        for count in sorted({len(window.shares) for window in windows} & set(speakers.tolist()) - {1})
    }
    kinds = [
        _describe(
            profiles[members], speakers[members], correlations, steps, np.isin(steps["window"], members)
        )
        for members, correlations in zip(
            groups, _correlate(np.column_stack([speakers, profiles]), groups), strict=True
        )
    ]
    return Fitted.from_dict(
        {
            "transitions": domain_transitions(steps),
            "shares": shares,
            "window": windows[0].seconds,
            "resolution": _resolution(steps["turn"]),
            "kinds": kinds,
        }
    )


def _resolution(seconds: np.ndarray) -> float:
    """The most whole milliseconds, up to a second, that nearly all these lengths are multiples of."""
    lengths, counts = np.unique(np.rint(seconds * 1000).astype(np.int64), return_counts=True)
    return (
        max(step for step in range(1, 1001) if counts[lengths % step == 0].sum() >= 0.98 * len(seconds))
        / 1000
    )


def _group(profiles: np.ndarray, speakers: np.ndarray) -> list[np.ndarray]:
    """The numbers of the windows of each kind. Monologues, and talk without overlap, are kept apart."""
    features = np.column_stack([profiles, speakers])
    total, groups = min(len(profiles) / WINDOWS_PER_KIND, MOST_KINDS), []
    has_overlap = profiles[:, OVERLAP] > 0
    for members in map(np.flatnonzero, (speakers == 1, (speakers > 1) & ~has_overlap, has_overlap)):
        if len(members):
            scores = _normal_scores(features[members]) * EMPHASIS
            count = max(1, round(total * len(members) / len(profiles)))
            centres = kmeans(scores[:: len(scores) // 5000 + 1], count, iter=8, seed=0)[0]
            nearest = vq(scores, centres)[0]
            groups += [members[nearest == centre] for centre in np.unique(nearest)]
    return groups


def _normal_scores(values: np.ndarray) -> np.ndarray:
    return ndtri((rankdata(values, axis=0) - 0.5) / len(values))


def _correlate(profiles: np.ndarray, groups: list[np.ndarray]) -> list[np.ndarray]:
    """Each kind's correlations, drawn toward those within all kinds where it has few windows."""
    scores = [_normal_scores(profiles[members]) for members in groups]
    moments = [(own - own.mean(0)).T @ (own - own.mean(0)) for own in scores]
    # The identity keeps a matrix valid where a field is constant, and after rounding.
    prior = PRIOR_WINDOWS * sum(moments) / len(profiles) + 0.1 * np.eye(profiles.shape[1])
    deviations = [np.sqrt(1.01 * np.diag(own + prior)) for own in moments]
    return [((own + prior) / np.outer(sd, sd)).round(3) for own, sd in zip(moments, deviations, strict=True)]


def _describe(
    profiles: np.ndarray,
    speakers: np.ndarray,
    correlations: np.ndarray,
    steps: np.ndarray,
    is_own: np.ndarray,
) -> Kind:
    def durations(field: str, chosen: np.ndarray) -> Spread:
        if not chosen.any():
            return Spread((UNSEEN_SECONDS,))
        weights = steps["weight"][chosen]
        return _spread(
            steps[field][chosen],
            weights * (is_own[chosen] + PRIOR_STEPS / weights.sum()),
            is_own[chosen].sum(),
        )

    waits_for = np.maximum(steps["next"], SWITCH)
    last = np.where(steps["last"] < 0, HOLD, steps["last"])
    return Kind.from_dict(
        {
            "windows": dict(sorted(Counter(speakers.tolist()).items())),
            "profile": {
                name: _spread_with_mean(values, 1.0 if name in SHARES else 1e6)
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


def _spread(values: np.ndarray, weights: np.ndarray, observed: int) -> Spread:
    is_positive = values > 1e-6
    if not is_positive.any():
        return NOTHING
    zero = weights[~is_positive].sum() / weights.sum()
    order = np.argsort(values[is_positive], kind="stable")
    values, weights = values[is_positive][order], weights[is_positive][order]
    levels = ndtr(
        np.linspace(-OUTERMOST_SCORE, OUTERMOST_SCORE, FEW_QUANTILES if observed < FEW_VALUES else QUANTILES)
    )
    quantiles = np.interp(levels, (weights.cumsum() - weights / 2) / weights.sum(), values)
    return Spread(_shortened(quantiles), round(zero, 3))


def _spread_with_mean(values: np.ndarray, most: float) -> Spread:
    """Joining quantiles by lines shifts the mean a little, so they are scaled to restore it."""
    spread = _spread(values, np.ones(len(values)), len(values))
    if not spread.table.any():
        return spread
    scaled = np.array(spread.quantiles) * values.mean() / spread.table.mean()
    return Spread(_shortened(scaled, most), spread.zero)


def _shortened(quantiles: np.ndarray, most: float = 1e6) -> tuple[float, ...]:
    short = tuple(map(_short, np.clip(quantiles, 1e-6, most)))
    return short[:1] if short[0] == short[-1] else short


def _short(value: float) -> float:
    return float(f"{value:.3g}")
