"""Observed values as the few quantiles of a `Distribution`."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr, ndtri

from onthefly_sim.turns.distribution import ALWAYS_ZERO, LARGEST, OUTERMOST_SCORE, Distribution

QUANTILES, FEW_QUANTILES, FEW_VALUES = 9, 5, 10
SMALLEST = 1e-6
# With fewer values than this, smoothing fits a log-normal distribution.
LEAST_VALUES_FOR_CURVE = 30


def weighted_distribution(
    values: np.ndarray, weights: np.ndarray, observed: int, digits: int, smooth: bool = False
) -> Distribution:
    """With `digits` significant digits, and fewer quantiles if few values were really `observed`.

    `smooth` puts a cubic through the quantiles' logarithms, which keeps the chance of a few recordings out.
    """
    is_positive = values > SMALLEST
    if not is_positive.any():
        return ALWAYS_ZERO
    zero = weights[~is_positive].sum() / weights.sum()
    order = np.argsort(values[is_positive], kind="stable")
    values, weights = values[is_positive][order], weights[is_positive][order]
    scores = np.linspace(
        -OUTERMOST_SCORE, OUTERMOST_SCORE, FEW_QUANTILES if observed < FEW_VALUES else QUANTILES
    )
    ranks = (weights.cumsum() - weights / 2) / weights.sum()
    quantiles = np.interp(ndtr(scores), ranks, values)
    if smooth and len(values) > 2:
        curve = np.polyfit(ndtri(ranks), np.log(values), 1 if len(values) < LEAST_VALUES_FOR_CURVE else 3)
        quantiles = np.clip(np.maximum.accumulate(np.exp(np.polyval(curve, scores))), values[0], values[-1])
    return _rounded(quantiles, round(zero, 3), digits)


def distribution_with_mean(values: np.ndarray, most: float, smooth: bool) -> Distribution:
    """Joining quantiles by lines shifts the mean a little, so they are scaled back, up to `most`."""
    distribution = weighted_distribution(values, np.ones(len(values)), len(values), 6, smooth)
    if not distribution.table.any():
        return ALWAYS_ZERO
    scaled = np.array(distribution.quantiles) * values.mean() / distribution.table.mean()
    return _rounded(np.minimum(scaled, most), distribution.zero, 3)


def significant(values: np.ndarray, digits: int) -> tuple[float, ...]:
    return tuple(float(f"{value:.{digits}g}") for value in np.clip(values, SMALLEST, LARGEST))


def _rounded(quantiles: np.ndarray, zero: float, digits: int) -> Distribution:
    short = significant(quantiles, digits)
    return Distribution(short[:1] if short[0] == short[-1] else short, zero)
