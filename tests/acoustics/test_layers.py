"""Noise layers and the generated sources, measured in the audio."""

import numpy as np
import pytest
import soundfile
from scipy.signal import periodogram

import onthefly_sim as ots
from onthefly_sim.acoustics.noise_settings import GENERATORS
from tests.support import decibels, render, write_corpus

QUIET = {"duration": 20, "stems": True, "noise_floor_db": None, "levels": {"session_db": -35}}


def with_layers(**layers):
    return {"prob": 1, "snr_db": 120, "layers": layers}


@pytest.fixture
def hum(tmp_path):
    soundfile.write(tmp_path / "hum.wav", 0.3 * np.sin(np.arange(16000 * 30) / 5), 16000)
    return tmp_path / "hum.wav"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_layer_has_its_own_level_and_leaves_the_rest_as_it_was(corpus, hum, device):
    noise = {"prob": 1, "snr_db": 10}
    _, plain = render(corpus, 8, device, noise=noise, **QUIET)
    layers = {"hum": {"source": hum, "level_db": -12, "prob": 0.5}}
    _, batch = render(corpus, 8, device, noise=noise | {"layers": layers}, **QUIET)
    added = [decibels(one + 1e-12) for one in batch.noise - plain.noise]
    assert sorted({round(level, 1) if level > -120 else 0 for level in added}) == [-47, 0]
    assert (batch.stems == plain.stems).all()


def test_separate_clips_come_at_their_rate_and_length(corpus, hum):
    layer = {"source": hum, "per_minute": 30, "duration": 0.2, "level_db": 0}
    _, batch = render(corpus, 20, noise=with_layers(hum=layer), **QUIET)
    assert (batch.noise.abs() > 1e-4).float().mean() == pytest.approx(1 - np.exp(-30 / 60 * 0.2), rel=0.2)


@pytest.mark.parametrize("per_minute", [None, 100])
def test_distant_talk_is_by_the_corpus_other_speakers_alone(tmp_path, per_minute):
    hertz = {"a": 200, "b": 300, "c": 400, "held out": 500}
    words = [(start, start + 4000) for start in range(800, 44000, 4800)]
    voices = [
        (name, 0.1 * np.sin(np.arange(48000) * np.pi * own / 8000), words) for name, own in hertz.items()
    ]
    corpus = write_corpus(tmp_path / "store", voices).exclude(["held out"])
    noise = with_layers(talk={"source": "corpus", "per_minute": per_minute})
    made, batch = render(corpus, 6, speakers=2, noise=noise, **QUIET)
    for session, heard in zip(made, batch.noise.numpy(), strict=True):
        at, power = periodogram(heard, 16000)
        (other,) = set("abc") - set(session.speakers)
        assert power[np.abs(at - hertz[other]) < 40].sum() > 0.95 * power.sum()
    assert render(corpus, 2, speakers=3, noise=noise, **QUIET)[1].noise.abs().max() < 1e-5


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize("name", sorted(set(GENERATORS.values()) - {"stationary"}))
def test_generated_sounds_repeat_exactly_and_change_over_time(name, rate):
    generate = pytest.importorskip(f"onthefly_sim.acoustics.generated.{name}").generate
    sounds = [generate(number, rate) for number in range(10 if name in ("events", "breaths") else 2)]
    assert np.array_equal(sounds[1], generate(1, rate))
    for sound in sounds:
        levels = [decibels(frame + 1e-12) for frame in np.array_split(sound, len(sound) * 30 // rate)]
        assert np.ptp(levels) > 6


def test_replace_changes_or_removes_one_layer():
    config = ots.Config(noise=with_layers(a={"prob": 0.1, "level_db": -5}, b={}, c={}))
    changed = config.replace(noise={"layers": {"a": {"prob": 0.2}, "b": None}})
    assert changed == ots.Config(noise=with_layers(a={"prob": 0.2, "level_db": -5}, c={}))
    with pytest.raises(ots.ConfigError, match="no 'bb' to remove; did you mean 'b'"):
        config.replace(noise={"layers": {"bb": None}})


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ({"source": "generated:rain"}, "the generated sources are .*generated:music"),
        ({"source": "corpus"}, r"`noise.layers` only"),
        ({"layers": {"talk": {"prob": 3}}}, "layers: talk: prob: 3.0 is out of range"),
    ],
)
def test_a_bad_layer_is_named(corpus, noise, message):
    with pytest.raises(ots.ConfigError, match=message):
        ots.SessionDataset(corpus, ots.Config(noise=noise))
