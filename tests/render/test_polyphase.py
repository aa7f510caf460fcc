import numpy as np
import pytest
import torch

from onthefly_sim.render.polyphase import polyphase

RATIOS = [(320, 960), (320, 882), (352, 320), (311, 320), (320, 160), (882, 320), (640, 441), (3840, 160)]


@pytest.mark.parametrize(("down", "up"), RATIOS)
def test_a_tone_comes_out_as_if_sampled_at_the_new_rate(down, up):
    resampler, radians = polyphase(down, up), 0.3 * np.pi * min(1, up / down)
    tone = np.sin(radians * np.arange(-resampler.margin, 13 * resampler.inputs + resampler.margin))
    found = torch.full((13 * resampler.outputs,), torch.nan)
    resampler.apply(torch.tensor(tone, dtype=torch.float32), found)
    np.testing.assert_allclose(found, np.sin(radians * np.arange(len(found)) * down / up), atol=5e-4)
