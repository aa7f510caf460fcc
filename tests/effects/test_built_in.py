"""Each built-in effect, measured on signals whose right result is known."""

import numpy as np
import pytest
import torch
from scipy.signal import correlate, welch

from onthefly_sim import effects
from onthefly_sim.effects.codec import CODECS
from tests.support import FEW_ROOMS, decibels, render

NOISE = np.random.default_rng(0).normal(0, 0.05, 160_000)
# Two seconds loud, two seconds 30 dB down.
STEPS = NOISE * np.resize(np.repeat([1, 10**-1.5], 32_000), len(NOISE))
LOUD, SOFT = np.s_[72_000:88_000], np.s_[104_000:120_000]


def applied(effect, signal, rate=16000, seed=0):
    drawn = torch.tensor(np.array([effect.draw(np.random.default_rng(seed))]), dtype=torch.float32)
    return effect.apply(torch.tensor(signal, dtype=torch.float32)[None, None], drawn, rate)[0, 0].numpy()


def response_db(effect, hertz, rate=16000):
    (at, before), (_, after) = (
        welch(one, rate, nperseg=rate // 16) for one in (NOISE, applied(effect, NOISE, rate))
    )
    return np.interp(hertz, at, 10 * np.log10(after / before + 1e-20))


@pytest.mark.parametrize("rate", [16000, 44100])
def test_the_equaliser_follows_its_curve_and_tilt(rate):
    effect = effects.Equaliser(hz=[250, 1000, 4000], curves_db=[[0, 10, -10]], tilt_db=2, ripple_db=0)
    found = response_db(effect, [500, 1000, 2000, 4000, 7000], rate)
    assert found - found[0] == pytest.approx([0, 7, -1, -9, -9], abs=0.5)


def test_the_equaliser_keeps_the_level_of_speech(speech_corpus):
    plain, changed = (
        render(speech_corpus, 8, duration=10, effects={"speaker": one})[1].audio
        for one in ([], ["equaliser"])
    )
    assert not torch.allclose(plain, changed, atol=1e-3)
    assert decibels(changed) == pytest.approx(decibels(plain), abs=1)


def test_the_band_limit_is_6_db_down_at_its_edges():
    found = response_db(effects.BandLimit(low_hz=400, high_hz=5008), [150, 400, 2000, 5008, 5400])
    assert found[1:4] == pytest.approx([-6, 0, -6], abs=0.7)
    assert max(found[0], found[4]) < -55


@pytest.mark.parametrize("rate", [16000, 48000])
def test_a_telephone_line_has_its_quantisation_noise_under_4_khz(rate):
    tone = 0.2 * np.sin(2 * np.pi * 1013 * np.arange(2 * rate) / rate)
    error = (applied(effects.Telephone(), tone, rate) - tone)[1000:-1000]
    hertz, density = welch(error, rate)
    assert decibels(tone) - decibels(error) == pytest.approx(38, abs=2.5)
    assert density[hertz > 4200].sum() < 1e-4 * density.sum()


def test_drift_has_its_depth_and_no_steps():
    gain = 20 * np.log10(applied(effects.Drift(depth_db=3), np.ones(16000 * 120)))
    assert (gain.mean(), gain.std()) == pytest.approx((0, 3), abs=0.3)
    assert np.abs(np.diff(gain)).max() < 0.005


@pytest.mark.parametrize(
    ("effect", "difference"),
    [
        (effects.GainControl(strength=0.5, max_gain_db=40), 15),
        (effects.GainControl(strength=1, max_gain_db=4), 20),
        (effects.Gate(threshold_db=-20, depth_db=25), 55),
        (effects.Gate(threshold_db=-40), 30),
    ],
)
def test_gain_control_narrows_and_a_gate_widens_a_difference_of_30_db(effect, difference):
    found = applied(effect, STEPS)
    assert decibels(found[LOUD]) - decibels(found[SOFT]) == pytest.approx(difference, abs=0.7)


def test_a_gate_takes_nothing_from_an_onset():
    found = applied(effects.Gate(threshold_db=-20), STEPS)
    np.testing.assert_allclose(found[64_000:98_000], STEPS[64_000:98_000], atol=1e-6)


def test_packets_are_lost_at_their_rate_independently_and_differently_for_each_draw():
    effect = effects.PacketLoss(share=0.1, seconds=0.02)
    first, second = (applied(effect, np.ones(16000 * 200), seed=seed)[120::320] < 0.01 for seed in (0, 1))
    assert first.mean() == pytest.approx(0.1, abs=0.01)
    assert [(first & other).mean() for other in (second, np.roll(first, 1))] == pytest.approx(
        [0.01] * 2, abs=0.004
    )


def test_clipping_cuts_under_the_peak():
    limit = np.abs(NOISE).max() / 10 ** (6 / 20)
    np.testing.assert_allclose(
        applied(effects.Clipping(depth_db=6), NOISE), NOISE.clip(-limit, limit), atol=1e-6
    )


@pytest.mark.parametrize("rate", [16000, 44100])
@pytest.mark.parametrize("codec", CODECS)
def test_a_codec_changes_the_sound_and_delays_nothing(codec, rate):
    spectrum = np.fft.rfft(NOISE[: rate + 13]) * (np.abs(np.arange((rate + 13) // 2 + 1) - 900) < 700)
    signal = 3 * np.fft.irfft(spectrum, rate + 13)
    found = applied(effects.Codec(formats=codec), signal, rate)
    assert abs(correlate(found, signal).argmax() - (len(signal) - 1)) <= rate / 8000
    assert -60 < decibels(found - signal) - decibels(signal) < 0


def test_the_gpu_code_agrees_with_the_cpu_code_on_every_effect(corpus):
    names = ["drift", "packet_loss", "gain_control", "gate", "clipping", "band_limit", "equaliser"]
    chain = [{"effect": name, "prob": 0.5} for name in names]
    settings = {
        "duration": 3,
        "reverb": FEW_ROOMS,
        "stems": True,
        "effects": {"speaker": chain, "mix": chain},
    }
    on_cpu, on_device = (render(corpus, 6, device, **settings)[1] for device in ("cpu", "cuda"))
    for name in ("audio", "stems", "noise"):
        torch.testing.assert_close(getattr(on_device, name), getattr(on_cpu, name), atol=2e-5, rtol=0)
