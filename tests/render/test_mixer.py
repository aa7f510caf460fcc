import gc
import io
import pickle
import shutil
import weakref

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import fftconvolve, firwin

import onthefly_sim as ots
from benchmarks.generated_store import generate_store
from onthefly_sim.effects import Mulaw
from onthefly_sim.render.device_cache import DeviceCache
from tests.render import naive
from tests.support import FEW_ROOMS, activity, decibels, render

ARRAY = FEW_ROOMS | {"prob": 0.5, "microphones": {"count": 3}}
LOUD = {"session_db": -3}
CASES = {
    "clean": {},
    "loud": {"levels": LOUD},
    "some reverb": {"reverb": FEW_ROOMS | {"prob": 0.5, "move_prob": 0.3}},
    "long": {"reverb": FEW_ROOMS, "duration": 70},
    "noise": {"noise": {"prob": 0.6, "events": {"per_minute": 20}}, "levels": LOUD},
    "band": {
        "channel": {"prob": 0.6, "codec": None},
        "reverb": FEW_ROOMS | {"prob": 0.5},
        "noise": {"prob": 1},
    },
    "array": {"reverb": ARRAY, "noise": {"prob": 1}},
    "noise in the room": {
        "reverb": ARRAY,
        "noise": {"prob": 1, "in_room": 0.7, "events": {"per_minute": 20}},
    },
    "lengths": {"duration": [2, 9], "speakers": [1, 4], "reverb": FEW_ROOMS, "noise": {"prob": 1}},
    "crop": {"duration": 30, "crop": 6, "reverb": FEW_ROOMS},
}
EVERYTHING = {
    "duration": [5, 8],
    "speed": [0.9, 1, 1.1],
    "reverb": FEW_ROOMS | {"prob": 0.5},
    "noise": {"prob": 0.5},
    "channel": {"prob": 0.5, "codec": None},
    "stems": True,
    "anechoic": True,
}
both_paths = pytest.mark.parametrize("device", ["cpu", "cuda"], ids=["cpu code", "gpu code"])


@both_paths
@pytest.mark.parametrize("stems", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_mix_equals_a_naive_float64_one(corpus, case, stems, device):
    made, batch = render(
        corpus, 4, device, **{"duration": 7.01, "noise_floor_db": None, "stems": stems} | CASES[case]
    )
    channels = 3 if CASES[case].get("reverb") is ARRAY else 1
    for row, session in enumerate(made):
        voices, noise = naive.mix(session, channels)
        audio = batch.audio[row].reshape(channels, -1).numpy()
        # Powers are summed in blocks of 8 ms, which moves the noise's gain by up to 0.04 dB.
        tolerance = 1e-5 + 0.005 * np.abs(noise).max()
        np.testing.assert_allclose(audio[:, : session.length], voices.sum(0) + noise, atol=tolerance, rtol=0)
        assert not audio[:, session.length :].any()
        if stems:
            found = batch.stems[row].reshape(4, channels, -1).numpy()
            np.testing.assert_allclose(
                found[: len(voices), :, : session.length], voices, atol=tolerance, rtol=0
            )
            assert not found[len(voices) :].any()


@both_paths
@pytest.mark.parametrize("rate", [22050, 48000])
@pytest.mark.parametrize("case", ["clean", "some reverb", "band", "noise in the room", "lengths", "crop"])
def test_speech_raised_after_its_room_equals_speech_raised_before(corpus, case, rate, device):
    settings = {"duration": 7.01, "noise_floor_db": None, "stems": True, "sample_rate": rate} | CASES[case]
    made, batch = render(corpus, 3, device, **settings)
    channels = 3 if settings.get("reverb") is ARRAY else 1
    # The two resamplers part above the pass band.
    pass_band = firwin(1001, 6400, window=("kaiser", 9), fs=rate)[None, None]
    for row, session in enumerate(made):
        expected, _ = naive.mix(session, channels)
        found = batch.stems[row].reshape(4, channels, -1).numpy()
        error = fftconvolve(
            found[: len(expected), :, : session.length] - expected, pass_band, "valid", axes=2
        )
        assert decibels(error) < decibels(expected) - 60
        assert not found[..., session.length :].any()


@both_paths
@pytest.mark.parametrize(("levels", "rate"), [(LOUD, 16000), ({"session_db": -45}, 16000), (LOUD, 48000)])
def test_stems_and_noise_sum_to_a_mix_that_has_its_snr_and_never_clips(speech_corpus, device, levels, rate):
    settings = EVERYTHING | {
        "sample_rate": rate,
        "noise": {"prob": 1, "snr_db": [-5, 40]},
        "levels": levels,
        "silence": {"mean": 0.4, "var": 0.05},
    }
    made, batch = render(speech_corpus, 16, device, **settings)
    assert (batch.stems.sum(1) + batch.noise - batch.audio).abs().max() < 1e-5
    assert batch.audio.abs().max() <= 0.9901
    for row, session in enumerate(made):
        speech = batch.stems[row].sum(0)[: session.length][activity(session).any(0)]
        assert decibels(speech) - decibels(batch.noise[row, : session.length]) == pytest.approx(
            session.snr_db, abs=0.2
        )


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_the_gpu_code_agrees_with_the_cpu_code_whatever_the_global_settings(corpus, rate):
    _, expected = render(corpus, 8, "cpu", sample_rate=rate, **EVERYTHING)
    torch.use_deterministic_algorithms(True)
    torch.set_default_dtype(torch.bfloat16)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            batches = [
                render(corpus, 8, device, sample_rate=rate, **EVERYTHING)[1] for device in ("cpu", "cuda")
            ]
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.use_deterministic_algorithms(False)
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")
    for name in ("audio", "stems", "noise", "anechoic", "targets"):
        assert torch.equal(getattr(batches[0], name), getattr(expected, name))
        torch.testing.assert_close(getattr(batches[1], name), getattr(expected, name), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        EVERYTHING,
        EVERYTHING | {"sample_rate": 48000},
        {"duration": 3.3, "noise": {"prob": 0.5}, "levels": {"session_db": [-20, 0]}},
        {"duration": 3.3, "speed": [0.9, 1, 1.03]},
        {"duration": 3.3, "reverb": ARRAY, "noise": {"prob": 0.7, "in_room": 0.5}, "channel": {}},
        {"duration": 3.3, "reverb": {"prob": 0.7, "rooms": 4, "rt60": [0.1, 0.9]}, "stems": True},
        {"duration": 3.3, "speed": [0.9, 1], "sample_rate": 44100},
    ],
)
def test_a_session_has_the_same_bits_in_any_batch(corpus, settings):
    dataset = ots.SessionDataset(corpus, ots.Config(**settings))
    made = [dataset.session(index) for index in range(11)]
    together = dataset.collate(made, "cpu").audio
    for row, session in enumerate(made):
        assert torch.equal(together[row, : session.length], dataset.collate([session], "cpu").audio[0])


def test_resident_audio_gives_the_same_mix_from_a_far_smaller_batch(corpus):
    sizes, audio = [], []
    for resident in (False, True):
        dataset = ots.SessionDataset(
            corpus,
            ots.Config(**EVERYTHING | {"duration": 60, "stems": False, "anechoic": False}),
            resident=resident,
        )
        batch = dataset.collate([dataset.session(index) for index in range(4)], "cuda")
        sizes.append(sum(tensor.nbytes for tensor in batch.inputs.values()))
        audio.append(batch.audio)
    assert torch.equal(*audio)
    assert sizes[1] < sizes[0] / 5


def test_noise_too_large_to_stay_on_the_device_travels_and_sounds_the_same(corpus, monkeypatch):
    _, expected = render(corpus, 3, "cuda", duration=5, noise={"prob": 1})
    monkeypatch.setattr("onthefly_sim.render.renderer.RESIDENT_NOISE_BYTES", 1000)
    dataset = ots.SessionDataset(corpus, ots.Config(duration=5, noise={"prob": 1}))
    batch = dataset.collate([dataset.session(index) for index in range(3)], "cuda")
    assert set(batch.inputs) == {"tables", "speech", "noise"}
    assert torch.equal(batch.audio, expected.audio)


def test_a_resident_store_that_is_prepared_anew_is_never_mistaken_for_the_old_one(tmp_path):
    datasets = []

    def prepare(seed):
        shutil.rmtree(tmp_path / "store", ignore_errors=True)
        corpus = ots.Corpus.open(generate_store(tmp_path / "store", 4, 30, seed=seed))
        dataset = ots.SessionDataset(corpus, ots.Config(duration=8), resident=True)
        datasets.append(dataset)
        sessions = [dataset.session(0)]
        return pickle.dumps(dataset.collate(sessions, "cuda")), dataset.collate(sessions, "cpu").audio

    def check(sent, expected):
        torch.testing.assert_close(pickle.loads(sent).audio, expected, atol=1e-5, rtol=0)

    check(*(loaded := prepare(0)))
    never_loaded = prepare(1)
    check(*prepare(2))
    check(*loaded)
    with pytest.raises(ots.DataError, match="replaced while in use"):
        check(*never_loaded)


def test_resident_speech_is_loaded_once_for_all_datasets_and_freed_with_the_last(tmp_path, monkeypatch):
    corpus, loaded = ots.Corpus.open(generate_store(tmp_path / "store", 4, 10)), []
    load = DeviceCache._load

    def noting(cache, device):
        samples = load(cache, device)
        if corpus.stores[0].buffer in cache.offsets:
            loaded.append(weakref.ref(samples))
        return samples

    monkeypatch.setattr(DeviceCache, "_load", noting)
    datasets = [
        ots.SessionDataset(corpus, ots.Config(duration=4, noise=noise), resident=True)
        for noise in (None, {"prob": 1})
    ]
    assert all(one.collate([one.session(0)], "cuda").to("cpu").audio.any() for one in datasets)
    assert len(loaded) == 1
    datasets.clear()
    gc.collect()
    assert loaded[0]() is None


def test_a_batch_that_is_kept_is_never_overwritten(corpus):
    dataset = ots.SessionDataset(corpus, ots.Config(duration=20))
    kept = dataset.collate([dataset.session(0)], "cpu").audio[0, 1000:].numpy()
    copy = kept.copy()
    for index in range(1, 6):
        dataset.collate([dataset.session(index)], "cpu")
    assert np.array_equal(kept, copy)


@both_paths
def test_a_crop_in_which_nobody_speaks_still_has_noise(corpus, device):
    made, batch = render(
        corpus, 8, device, silence=0.95, crop=1, noise={"prob": 1}, reverb=FEW_ROOMS, speed=0.9
    )
    empty = [row for row, session in enumerate(made) if not session.speakers]
    assert empty
    for row in empty:
        assert decibels(batch.audio[row]) == pytest.approx(
            20 * np.log10(made[row].level) - made[row].snr_db, abs=0.3
        )
        assert (batch.speakers[row] == -1).all()


def test_mulaw_is_g711_as_libsndfile_codes_it():
    samples = np.arange(-32400, 32400, 4, dtype=np.int16)
    file = io.BytesIO()
    soundfile.write(file, samples, 8000, "ULAW", format="WAV")
    file.seek(0)
    audio = torch.from_numpy(samples / np.float32(32768)).repeat(5, 1, 1)
    assert np.array_equal(Mulaw().apply(audio, torch.empty(5, 0), 8000)[:, 0], [soundfile.read(file)[0]] * 5)
