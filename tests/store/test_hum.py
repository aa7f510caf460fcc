import numpy as np
import pytest

from onthefly_sim.store.hum import hum_power, remove_hum


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 48000])
@pytest.mark.parametrize("hertz", [0, 20, 50, 60, 82, 120, 440, 560, 3000])
def test_tones_go_or_stay_with_their_phase(rate, hertz):
    tone = np.cos(2 * np.pi * hertz * np.arange(2 * rate) / rate).astype(np.float32)
    expected = tone * (hertz > 70)
    assert np.abs(remove_hum(tone, rate) - expected)[rate // 8 : -rate // 8].max() < 0.004
    assert hum_power(tone, rate) == pytest.approx(np.mean((tone - expected) ** 2), rel=0.5, abs=1e-3)


@pytest.mark.parametrize("length", [1, 2, 100])
def test_dc_goes_from_the_shortest_audio(length):
    assert np.abs(remove_hum(np.ones(length, np.float32), 16000)).max() < 1e-5
