"""Sorts windows into kinds and describes each: the `fitted` turn model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.special import ndtri
from scipy.stats import rankdata

from onthefly_sim.fitting.quantiles import distribution_with_mean, significant, weighted_distribution
from onthefly_sim.fitting.steps import count_transitions, domain_transitions
from onthefly_sim.fitting.windows import Window
from onthefly_sim.turns.distribution import Distribution
from onthefly_sim.turns.fitted import Fitted
from onthefly_sim.turns.kinds import FIELDS, WAITS_FOR, Kind
from onthefly_sim.turns.profile import CLOSING, OPENING, OVERLAP, SHARES, SILENCE, Profile
from onthefly_sim.turns.transitions import HOLD, NAMES, ROWS, SWITCH

# More kinds would describe the recordings rather than their domain, and make the config long.
WINDOWS_PER_KIND = 100
MOST_KINDS = 12
# What each field counts for in telling kinds apart, beside 1 for the number of speakers.
EMPHASIS = Profile(1, 1, 1, 0.5, 0.3, 0.3, 1, 1, 0.5, 0.5, 0.5, 0.5, 0, 0, 0)
SILENT_EDGE = 0.15
MOST_WINDOWS_FOR_CENTRES = 5000
# What a kind has seldom seen is topped up with this many of the whole domain's steps and windows.
PRIOR_STEPS, PRIOR_WINDOWS = 3, 25
# Correlations are divided by this: those of other recordings are weaker than those that were measured.
SHRINKAGE = 1.1
# Seconds for a transition that the labels never make, should a user's settings call for it.
UNSEEN_SECONDS = 0.5


def fit_mixture(windows: Sequence[Window], speakers: np.ndarray, steps: np.ndarray) -> Fitted:
    """`speakers` is each window's count, and `steps` are those of `steps_in`."""
    profiles = np.array([window.profile for window in windows])
    groups = _group(profiles, speakers)
    # In order of overlap, the low-discrepancy draw of a kind also keeps the mean overlap tight.
    groups.sort(key=lambda members: profiles[members, OVERLAP].mean())
    profiles = np.array([_field_values(window) for window in windows])
    correlations = _correlate(np.column_stack([speakers, profiles]), groups)
    kinds = tuple(
        _describe(profiles[members], speakers[members], own, steps, np.isin(steps["window"], members))
        for members, own in zip(groups, correlations, strict=True)
    )
    shares = {}
    for count in np.unique(speakers[speakers > 1]).tolist():
        alike = [window.shares[:count] for window, has in zip(windows, speakers == count, strict=True) if has]
        shares[count] = significant(np.mean(alike, 0), 3)
    return Fitted(domain_transitions(steps), shares, windows[0].seconds, _resolution(steps), kinds)


def _field_values(window: Window) -> np.ndarray:
    """Its value of each of `FIELDS`, or NaN: the variety of a single pause would blur that of several."""
    pauses, overlaps, turns = window.durations.values()
    speakers, has_pause, has_overlap = len(window.shares), len(pauses) > 0, len(overlaps) > 0
    is_defined = (
        *(True, True, speakers > 1, has_overlap and speakers > 2),
        *(has_pause, has_pause, has_pause, has_overlap, True),
        *(len(lengths) > least for least in (1, 2) for lengths in (pauses, overlaps, turns)),
    )
    means = (lengths.sum() / max(len(lengths), 1) for lengths in (pauses, overlaps))
    return np.where(is_defined, window.profile._replace(pauses=next(means), overlaps=next(means)), np.nan)


def _resolution(steps: np.ndarray) -> float:
    """The most whole milliseconds, up to a second, that nearly all lengths are multiples of, in seconds."""
    lengths, counts = np.unique(np.rint(np.r_[steps["turn"], steps["length"]] * 1000), return_counts=True)
    fitting = (step for step in range(1000, 0, -1) if counts[lengths % step > 0].sum() <= 0.02 * counts.sum())
    return next(fitting) / 1000


def _group(profiles: np.ndarray, speakers: np.ndarray) -> list[np.ndarray]:
    """The numbers of the windows of each kind.

    Monologues, talk without overlap, and windows with a long silence at an edge (where recordings
    start and end) follow other laws than the rest, so they never share a kind with it.
    """
    has_silent_edge = profiles[:, SILENCE] * (profiles[:, OPENING] + profiles[:, CLOSING]) > SILENT_EDGE
    sort = np.where(has_silent_edge, 2, profiles[:, OVERLAP] > 0) + 3 * (speakers > 1)
    sorts = [np.flatnonzero(sort == value) for value in np.unique(sort)]
    spare, groups = min(len(profiles) / WINDOWS_PER_KIND, MOST_KINDS - len(sorts)), []
    for members in sorts:
        features = _normal_scores(np.column_stack([profiles[members], speakers[members]])) * (*EMPHASIS, 1)
        count = 1 + int(spare * len(members) / len(profiles))
        centres = kmeans(features[:: len(members) // MOST_WINDOWS_FOR_CENTRES + 1], count, 8, seed=0)[0]
        nearest = vq(features, centres)[0]
        groups += [members[nearest == centre] for centre in np.unique(nearest)]
    return groups


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Of each column, with 0 for NaN."""
    ranks = rankdata(values, axis=0, nan_policy="omit")
    return np.nan_to_num(ndtri((ranks - 0.5) / np.maximum(np.isfinite(values).sum(0), 1)))


def _correlate(values: np.ndarray, groups: list[np.ndarray]) -> list[np.ndarray]:
    """Each kind's correlations, drawn toward those within all kinds where it has few windows."""
    scores = [_normal_scores(values[members]) for members in groups]
    moments = [(own - own.mean(0)).T @ (own - own.mean(0)) for own in scores]
    # The small addition keeps a matrix valid where a field is constant.
    prior = PRIOR_WINDOWS * sum(moments) / len(values) + 0.1 * np.eye(values.shape[1])
    matrices = []
    for own in moments:
        deviations = np.where(np.diag(own) > 1e-9, np.sqrt(SHRINKAGE * np.diag(own + prior)), np.inf)
        matrices.append(((own + prior) / np.outer(deviations, deviations)).round(2) + 0.0)
    return matrices


def _describe(
    profiles: np.ndarray,
    speakers: np.ndarray,
    correlations: np.ndarray,
    steps: np.ndarray,
    is_own: np.ndarray,
) -> Kind:
    def seconds(field: str, chosen: np.ndarray) -> Distribution:
        if not chosen.any():
            return Distribution((UNSEEN_SECONDS,))
        weights, own = steps["weight"][chosen], is_own[chosen]
        return weighted_distribution(
            steps[field][chosen], weights * (own + PRIOR_STEPS / weights.sum()), own.sum(), 2
        )

    waits_for, last = np.maximum(steps["next"], SWITCH), np.maximum(steps["last"], HOLD)
    return Kind.from_dict(
        {
            "windows": dict(sorted(Counter(speakers.tolist()).items())),
            "profile": {
                name: distribution_with_mean(
                    values[np.isfinite(values)],
                    1.0 if name in SHARES else np.inf,
                    name not in ("silence", "overlap"),
                )
                for name, values in zip(FIELDS, profiles.T, strict=True)
            },
            "correlations": [row[:at] for at, row in enumerate(correlations) if at],
            "counts": count_transitions(steps[is_own]).round(),
            "lengths": {name: seconds("length", steps["next"] == at) for at, name in enumerate(NAMES)},
            "alone": {
                row: {
                    WAITS_FOR[event]: seconds("alone", (last == at) & (waits_for == event))
                    for event in range(SWITCH, len(NAMES))
                }
                for at, row in enumerate(ROWS)
            },
        }
    )
