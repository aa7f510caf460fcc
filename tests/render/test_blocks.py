"""The blocks of the convolution hold every sample once, and are as few as their placement promises."""

import numpy as np
import pytest
import torch

from onthefly_sim.render import fourier
from onthefly_sim.render.backends.cpu import CPU
from onthefly_sim.render.backends.device import DEVICE
from onthefly_sim.render.blocks import TRACK, cut_blocks
from onthefly_sim.render.convolution import Track, pack_convolution
from onthefly_sim.render.spans import ROW, spans


def count(*turns, hop=100):
    """Forward and inverse FFTs for (track, start, length) in one row."""
    track, start, length = np.array(turns).T
    tracks = np.array([(0, 0, 10**6, hop)] * (track.max() + 1), TRACK)
    blocks = cut_blocks(spans(start, start, length), track, tracks, 128, 1, 10**6)
    return len(blocks.track), len(blocks.groups) - 1


def test_a_turn_takes_no_more_blocks_than_its_length_needs_wherever_it_starts():
    assert count((0, 99, 200), (0, 1050, 100)) == (3, 3)


def test_a_turn_joins_a_group_only_if_that_saves_it_a_block():
    assert count((0, 0, 30), (1, 40, 150)) == (3, 2)
    assert count((0, 0, 30), (1, 90, 150)) == (3, 3)


def test_voices_that_overlap_for_long_share_their_inverse_transforms():
    assert count((0, 0, 5000), (1, 50, 4950)) == (100, 50)


@pytest.mark.parametrize("backend", [CPU, DEVICE])
@pytest.mark.parametrize("seed", range(12))
def test_any_spans_come_out_as_by_direct_convolution(seed, backend):
    rng, samples, taps, delay = np.random.default_rng(seed), 40_000, 300, 17
    number, rows = rng.integers(1, 40), rng.integers(2, size=5)
    lengths = rng.integers(1, rng.choice([50, 3000, 20_000]), number)
    starts, track_of = rng.integers(samples - lengths + 1), rng.integers(len(rows), size=number)
    source = rng.standard_normal(samples + 2 * ROW, np.float32)
    rirs = rng.standard_normal((len(rows), 1, taps), np.float32) / taps
    expected = np.zeros((2, samples + taps))
    for start, length, track in zip(starts, lengths, track_of, strict=True):
        heard = np.convolve(source[ROW : ROW + length], rirs[track, 0])
        expected[rows[track], start : start + len(heard)] += heard

    tracks = [Track(rir, delay, row * samples, samples) for rir, row in zip(rirs, rows, strict=True)]
    table = spans(np.full(number, ROW), starts, lengths)
    convolution = pack_convolution(table, np.ones(number), track_of, tracks, samples, 2 * samples, backend)
    found = convolution.add(torch.from_numpy(source)).view(2, -1)
    np.testing.assert_allclose(found, expected[:, delay : delay + samples], atol=1e-5)


@pytest.mark.parametrize("size", [2**12, 2**13, 2**14, 2**15, 2**17])
def test_a_transform_has_the_same_bits_in_any_batch(size):
    signals = torch.randn(19, size, generator=torch.Generator().manual_seed(0))
    spectra = fourier.forward(signals, size)
    back = fourier.inverse(spectra, size)
    for rows in (slice(3, 4), slice(5, 7), slice(1, 10)):
        assert torch.equal(fourier.forward(signals[rows].clone(), size), spectra[rows])
        assert torch.equal(fourier.inverse(spectra[rows].clone(), size), back[rows])
