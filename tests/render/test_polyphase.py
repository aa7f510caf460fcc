import numpy as np
import pytest
import torch

from onthefly_sim.render.polyphase import frame, polyphase, reach

RATIOS = [(320, 960), (320, 882), (352, 320), (311, 320), (320, 160), (882, 320), (640, 441), (3840, 160)]


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize(("step", "period"), RATIOS)
def test_a_tone_comes_out_as_if_sampled_at_the_new_rate(step, period, portable):
    (advance, outputs), half = frame(step, period), int(reach(step, period))
    radians = 0.3 * np.pi * min(1, period / step)
    tone = np.sin(radians * np.arange(-half, 13 * advance + half))
    found = torch.ones(2, 13 * outputs - 7)
    polyphase(step, period, portable).add(torch.tensor(np.stack([tone, -tone]), dtype=torch.float32), found)
    expected = np.sin(radians * np.arange(found.shape[1]) * step / period)
    np.testing.assert_allclose(found, [1 + expected, 1 - expected], atol=5e-4)


@pytest.mark.parametrize(("step", "period"), RATIOS)
def test_the_vector_code_stays_inside_rows_of_any_length(step, period):
    rng, bands = np.random.default_rng(0), polyphase(step, period, False)
    for samples, outputs in rng.integers(1, 3000, (20, 2)).tolist():
        source, target = torch.full((1, samples + 9000), torch.nan), torch.zeros(1, outputs + 9000)
        source[:, :samples] = torch.from_numpy(rng.normal(size=samples))
        bands.add(source[:, :samples], target[:, :outputs])
        padded = torch.zeros(1, outputs)
        bands.add(source.nan_to_num(), padded)
        assert torch.equal(target[:, :outputs], padded)
        assert not target[:, outputs:].any()
