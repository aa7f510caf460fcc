"""Users' effects, through the public names alone."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.signal import fftconvolve

import onthefly_sim as ots
from onthefly_sim.effects import Filter
from tests.support import FEW_ROOMS, render

both_paths = pytest.mark.parametrize("device", ["cpu", "cuda"], ids=["cpu code", "gpu code"])
SCENE = {"duration": [4, 5], "stems": True, "anechoic": True, "reverb": FEW_ROOMS | {"move_prob": 0.5}}
SCENE |= {"levels": {"session_db": -35}, "speed": [0.9, 1]}


@dataclass(frozen=True)
class Attenuate(ots.Effect):
    least: float = 0.2

    def draw(self, rng):
        return [rng.uniform(self.least, 0.8)]

    def apply(self, audio, drawn, sample_rate):
        return audio * drawn[:, :1, None]


@dataclass(frozen=True)
class Echo(ots.Effect):
    def apply(self, audio, drawn, sample_rate):
        return audio + 0.5 * torch.nn.functional.pad(audio, (4000, -4000))


@dataclass(frozen=True)
class Smooth(Filter):
    def draw(self, rng):
        return rng.random(5) / 3

    def taps(self, drawn, sample_rate):
        return drawn


@dataclass(frozen=True)
class Same(ots.Effect):
    def apply(self, audio, drawn, sample_rate):
        return audio


class Hiss(ots.Effect):
    """Draws from the global generators, as outside libraries do."""

    on_host = True

    def apply(self, audio, drawn, sample_rate):
        return audio.numpy() + 0.01 * np.random.randn(*audio.shape) * random.random() * torch.rand(1).item()


def gains(found, plain):
    return (found * plain).sum(-1) / plain.square().sum(-1)


@both_paths
@pytest.mark.parametrize("rate", [16000, 48000])
def test_each_speaker_gets_a_draw_and_nothing_else_changes(corpus, device, rate):
    settings = SCENE | {"sample_rate": rate, "effects": {"speaker": [Same()]}}
    _, plain = render(corpus, 6, device, **settings)
    _, batch = render(corpus, 6, device, **settings | {"effects": {"speaker": [Same(), Attenuate(prob=0.6)]}})
    found = gains(batch.stems, plain.stems)
    assert torch.equal(batch.targets, plain.targets)
    for name in ("stems", "anechoic"):
        torch.testing.assert_close(
            getattr(batch, name), getattr(plain, name) * found[..., None], atol=1e-5, rtol=0
        )
    torch.testing.assert_close(batch.stems.sum(1) + plain.noise, batch.audio, atol=1e-5, rtol=0)
    changed = found[found < 0.999]
    assert 8 <= len(changed) == len(changed.unique()) <= 20
    assert 0.2 <= changed.min() < changed.max() <= 0.8


@both_paths
def test_an_effect_that_does_nothing_changes_no_sound(corpus, device):
    _, plain = render(corpus, 3, device, noise={"prob": 1}, **SCENE)
    effects = {place: [Same(prob=0.7)] for place in ("speaker", "speech", "mix")}
    _, batch = render(corpus, 3, device, noise={"prob": 1}, effects=effects, **SCENE)
    for name in ("audio", "stems", "noise", "anechoic"):
        torch.testing.assert_close(getattr(batch, name), getattr(plain, name), atol=1e-5, rtol=0)


@both_paths
@pytest.mark.parametrize("place", ["speech", "mix"])
def test_one_draw_serves_all_speakers_and_the_parts_still_add_up(corpus, device, place):
    _, plain = render(corpus, 4, device, noise={"prob": 1}, **SCENE)
    _, batch = render(corpus, 4, device, noise={"prob": 1}, effects={place: [Attenuate()]}, **SCENE)
    found = gains(batch.stems, plain.stems)
    torch.testing.assert_close(found, found[:, :1].expand(-1, 4), atol=1e-4, rtol=0)
    torch.testing.assert_close(batch.stems.sum(1) + batch.noise, batch.audio, atol=1e-5, rtol=0)
    assert len(found[:, 0].unique()) == 4
    if place == "mix":
        torch.testing.assert_close(batch.audio, plain.audio * found[:, :1], atol=1e-5, rtol=0)


@both_paths
def test_what_an_effect_adds_between_turns_passes_through_the_room(corpus, device):
    made, batch = render(corpus, 3, device, effects={"speaker": [Echo()]}, **SCENE | {"reverb": FEW_ROOMS})
    _, dry = render(corpus, 3, device, **SCENE | {"reverb": None})
    for session, stems, sources in zip(made, batch.stems, dry.stems, strict=True):
        echoed = Echo().apply(sources[:, : session.length], None, 16000).numpy()
        wet = fftconvolve(echoed, session.room.responses[:, 0], axes=1)[:, session.room.lead :]
        np.testing.assert_allclose(stems[:, : session.length], wet[:, : session.length], atol=1e-5)
        assert not stems[:, session.length :].any()


@both_paths
@pytest.mark.parametrize("reverb", [None, FEW_ROOMS | {"move_prob": 0.5, "microphones": {"count": 2}}])
def test_filters_that_join_the_rir_sound_as_they_do_when_applied(corpus, device, reverb):
    settings = SCENE | {"reverb": reverb, "channel": {"codec": None}}
    filters = [Smooth(prob=0.6), {"effect": "equaliser", "prob": 0.6}]
    joined, applied = (
        render(corpus, 4, device, effects={"speaker": filters + more}, **settings)[1]
        for more in ([], [Same()])
    )
    for name in ("stems", "anechoic"):
        error = getattr(joined, name) - getattr(applied, name)
        assert error.square().mean() < 1e-4 * getattr(joined, name).square().mean()


def test_distortion_of_the_mix_goes_to_the_noise_and_padding_stays_silent(corpus):
    effects = {"mix": ["clipping", Echo(), "gain_control"]}
    for device in ("cpu", "cuda"):
        made, batch = render(corpus, 3, device, effects=effects, **SCENE)
        torch.testing.assert_close(batch.stems.sum(1) + batch.noise, batch.audio, atol=1e-5, rtol=0)
        assert not any(
            audio[session.length :].any() for session, audio in zip(made, batch.audio, strict=True)
        )


def test_a_host_effect_is_seeded_by_its_session_and_leaves_the_global_generators_alone(corpus):
    config = ots.Config(duration=2, effects={"speaker": [Hiss()], "mix": [Hiss()]})
    dataset = ots.SessionDataset(corpus, config, sessions_per_epoch=4)
    np.random.seed(0)
    alone = [dataset.session(index).load_audio() for index in range(4)]
    assert np.random.rand() == np.random.RandomState(0).rand()
    from_workers = torch.cat([batch.audio for batch in ots.SessionLoader(dataset, 2, 2, "cpu")])
    assert np.array_equal(from_workers, alone)
    assert np.array_equal(dataset.collate([dataset.session(1)], "cuda").to("cpu").audio[0], alone[1])
    assert np.abs(np.corrcoef(alone) - np.eye(4)).max() < 0.1


def test_a_blend_mixes_each_session_with_its_own_effects_in_their_order(corpus):
    lists = ([Attenuate(), "clipping"], ["clipping", Echo()], [])
    configs = [ots.Config(duration=2, effects={"speaker": one, "mix": one}) for one in lists]
    dataset = ots.SessionDataset(corpus, ots.Blend(configs))
    made = [dataset.session(index) for index in range(9)]
    found = dataset.collate(made, "cuda").to("cpu").audio
    np.testing.assert_allclose(found, [session.load_audio() for session in made], atol=1e-5)


def test_effects_are_saved_by_name(tmp_path):
    config = ots.Config(effects={"speaker": [Attenuate(0.4, prob=0.5)], "mix": "gate"})
    config.save(tmp_path / "config.yaml")
    assert ots.Config.load(tmp_path / "config.yaml") == config != config.replace(effects={"mix": None})
    assert "{effect: Attenuate, prob: 0.5, least: 0.4}" in (tmp_path / "config.yaml").read_text()


def test_a_local_effect_with_state_runs_on_any_device_keeps_its_fingerprint_and_is_not_saved(
    corpus, tmp_path
):
    class Counting(ots.Effect):
        def __init__(self, gain):
            self.gain, self.calls = gain, 0

        def apply(self, audio, drawn, sample_rate):
            self.calls += 1
            return audio * self.gain

    first, second = (
        ots.SessionDataset(corpus, ots.Config(duration=2, effects={"mix": Counting(0.5)})) for _ in "ab"
    )
    found = first.collate([first.session(0)], "cuda").to("cpu").audio
    assert torch.equal(found, render(corpus, 1, duration=2)[1].audio / 2)
    assert first.state_dict() == second.state_dict()
    with pytest.raises(ots.ConfigError, match=r"without \['calls', 'gain'\]"):
        ots.Config(effects={"mix": Counting(0.5)}).save(tmp_path / "config.yaml")


class Average(Filter):
    def taps(self, drawn, sample_rate):
        return drawn.new_tensor([[0.25, 0.5, 0.25]])


def test_fixed_taps_are_at_the_sessions_rate_whatever_the_stores(corpus):
    on_speakers, on_mix = (
        render(corpus, 2, duration=2, sample_rate=48000, noise_floor_db=None, effects=effects)[1].audio
        for effects in ({"speaker": [Average()]}, {"speaker": [Same()], "mix": [Average()]})
    )
    torch.testing.assert_close(on_speakers, on_mix, atol=1e-5, rtol=0)


class Shorter(ots.Effect):
    def apply(self, audio, drawn, sample_rate):
        return audio[..., :-1]


class Unseeded(ots.Effect):
    def apply(self, audio, drawn, sample_rate):
        return audio + torch.randn_like(audio) / 100


class Rare(Same):
    prob = 0.1


class Ragged(Attenuate):
    def draw(self, rng):
        return [0.5] * rng.integers(1, 9)


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ({"mix": [Shorter(prob=0.001)]}, "Shorter returned .* same length"),
        ({"speaker": [Ragged()]}, "Ragged drew .* as many each time"),
        ({"mix": [Unseeded()]}, "Unseeded gives other audio .* in `draw`"),
        ({"mix": ["Rare"]}, r"use Rare\(prob="),
        ({"mix": ["equalizer"]}, "did you mean 'equaliser'"),
        ({"mix": [Attenuate]}, "expected an instance of Effect"),
        ({"mix": [{"effect": "gate", "prob": 2}]}, "prob: 2.0 is out of range"),
        ({"speakers": []}, "did you mean 'speaker'"),
    ],
)
def test_a_faulty_effect_is_refused_before_the_first_batch(corpus, effects, message):
    with pytest.raises(ots.ConfigError, match=message):
        ots.SessionDataset(corpus, ots.Config(duration=2, effects=effects))
