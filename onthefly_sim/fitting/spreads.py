"""Observed values as the few quantiles of a `Spread`."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from onthefly_sim.turns.spread import LARGEST, NOTHING, OUTERMOST_SCORE, Spread

QUANTILES, FEW_QUANTILES, FEW_VALUES = 11, 5, 10
SMALLEST = 1e-6


def weighted_spread(values: np.ndarray, weights: np.ndarray, observed: int, digits: int) -> Spread:
    """With `digits` significant digits, and fewer quantiles if few values were really `observed`."""
    is_positive = values > SMALLEST
    if not is_positive.any():
        return NOTHING
    zero = weights[~is_positive].sum() / weights.sum()
    order = np.argsort(values[is_positive], kind="stable")
    values, weights = values[is_positive][order], weights[is_positive][order]
    scores = np.linspace(
        -OUTERMOST_SCORE, OUTERMOST_SCORE, FEW_QUANTILES if observed < FEW_VALUES else QUANTILES
    )
    quantiles = np.interp(ndtr(scores), (weights.cumsum() - weights / 2) / weights.sum(), values)
    return _rounded(quantiles, round(zero, 3), digits)


def spread_with_mean(values: np.ndarray, most: float) -> Spread:
    """Joining quantiles by lines shifts the mean a little, so they are scaled back, up to `most`."""
    spread = weighted_spread(values, np.ones(len(values)), len(values), 6)
    if not spread.table.any():
        return NOTHING
    scaled = np.array(spread.quantiles) * values.mean() / spread.table.mean()
    return _rounded(np.minimum(scaled, most), spread.zero, 3)


def significant(values: np.ndarray, digits: int) -> tuple[float, ...]:
    return tuple(float(f"{value:.{digits}g}") for value in np.clip(values, SMALLEST, LARGEST))


def _rounded(quantiles: np.ndarray, zero: float, digits: int) -> Spread:
    short = significant(quantiles, digits)
    return Spread(short[:1] if short[0] == short[-1] else short, zero)
