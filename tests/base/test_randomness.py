import numpy as np
import pytest

from onthefly_sim.base.randomness import Key

POINTS = np.array([Key(3, 1, index).low_discrepancy for index in range(4000)])


def test_every_small_batch_holds_both_halves_of_every_dimension():
    windows = np.lib.stride_tricks.sliding_window_view(POINTS < 0.5, 8, axis=0).sum(2)
    assert 2 <= windows.min() <= windows.max() <= 6


@pytest.mark.parametrize("stride", [1, 2, 3, 4, 6, 8, 12, 16, 32])
def test_strided_shards_are_unbiased(stride):
    assert np.abs(POINTS[stride - 1 :: stride].mean(0) - 0.5).max() < 0.02


def test_dimensions_are_no_more_correlated_than_independent_draws():
    assert np.abs(np.corrcoef(POINTS.T) - np.eye(POINTS.shape[1])).max() < 1 / np.sqrt(len(POINTS))


def test_no_two_keys_or_purposes_share_a_stream():
    keys = [
        Key(*parts)
        for parts in [
            (0, 0, 0),
            (1, 0, 0),
            (0, 1, 0),
            (0, 0, 1),
            (2**32, 0, 0),
            (0, 0, 0, "validation"),
            (0, 0, 0, "test"),
            (0, 0, 2**32),
        ]
    ]
    draws = [
        key.stream(purpose).random()
        for key in keys
        for purpose in ("turns", "levels", "effect a", "effect b")
    ]
    assert len(set(draws)) == len(draws)
