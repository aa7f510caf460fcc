"""Interval arithmetic against boolean masks."""

import numpy as np
import pytest

from onthefly_sim.timeline import Timeline

LENGTH = 200


def mask(timeline, speakers=3):
    active = np.zeros((speakers, LENGTH), int)
    for speaker, start, end in timeline:
        active[speaker, max(start, 0) : end] += 1
    return active


@pytest.mark.parametrize("seed", range(20))
def test_every_operation_agrees_with_masks(seed):
    rng = np.random.default_rng(seed)
    starts = rng.integers(5, 160, seed)
    raw = Timeline.of(rng.integers(3, size=seed), starts, starts + rng.integers(1, 30, seed))
    timeline = raw.bridged()
    active = mask(timeline)
    count = active.sum(0)
    assert (active == (mask(raw) > 0)).all()
    assert (mask(timeline.union())[0] == (count > 0)).all()
    assert (mask(timeline.active(2))[0] == (count > 1)).all()
    assert (mask(timeline.gaps(0, LENGTH))[0] == (count == 0)).all()
    assert (mask(timeline.crop(50, 120))[:, :70] == active[:, 50:120]).all()
    assert (mask(timeline.padded(1, 1)) == active | np.roll(active, 1, 1) | np.roll(active, -1, 1)).all()
    assert timeline.ratios(LENGTH) == pytest.approx(
        (np.mean(count == 0), np.sum(count > 1) / max(np.sum(count > 0), 1))
    )
    shares, edges = np.zeros((20, 3), np.float32), np.arange(0, LENGTH + 1, 10)
    timeline.add_coverage(edges[:-1], edges[1:], shares)
    assert np.allclose(shares.T, active.reshape(3, 20, 10).mean(2))


def test_only_a_speakers_own_shorter_pauses_are_bridged():
    timeline = Timeline.of([1, 0, 1, 1], [0, 12, 14, 25], [10, 13, 20, 30])
    assert timeline.bridged(5).tolist() == [[1, 0, 20], [0, 12, 13], [1, 25, 30]]
    ordered, arrivals = timeline.in_arrival_order()
    assert (ordered.speaker.tolist(), arrivals) == ([0, 1, 0, 0], [1, 0])


def test_own_pauses_and_the_most_at_once():
    timeline = Timeline.of(speaker=[0, 1, 0, 2, 1], start=[0, 5, 12, 10, 13], end=[10, 11, 20, 14, 15])
    assert timeline.own_pauses().tolist() == [2, 2]
    assert (timeline.most_at_once(), timeline[:3].most_at_once(), timeline[:0].most_at_once()) == (3, 2, 0)
