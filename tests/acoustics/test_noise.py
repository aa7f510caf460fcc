import pickle
import shutil
import tracemalloc

import lhotse
import numpy as np
import pytest
import soundfile
from scipy import signal

from onthefly_sim import ConfigError, DataError
from onthefly_sim.acoustics.noise import Noise, open_noise
from onthefly_sim.acoustics.noise_bank import BACKGROUND_RMS
from onthefly_sim.io.audio_buffer import BUFFER, LENGTH, PADDING, SOURCE, START

RATE = 8000


def hiss(seconds, level=0.1, seed=0, rate=RATE):
    return level * np.random.default_rng(seed).standard_normal(round(seconds * rate))


def save(folder, name, audio, rate=RATE):
    folder.mkdir(exist_ok=True)
    soundfile.write(folder / name, audio, rate, subtype="FLOAT")
    return folder


def draw(bank, length, channels=1, seed=0):
    return bank.draw(np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1]), length, channels)


def render(drawn, length):
    out = np.zeros((drawn.channel.max() + 1, length))
    for row, gain, channel in zip(drawn.clips.table, drawn.clips.gain, drawn.channel, strict=True):
        buffer, source, start, count, fade_in, fade_out = row
        assert 0 <= start < start + count <= length
        assert fade_in + fade_out <= count
        samples = drawn.clips.buffers[buffer].samples[source : source + count] / 32768 * gain
        samples[:fade_in] *= np.sin(np.pi / 2 * (np.arange(fade_in) + 0.5) / fade_in)
        samples[count - fade_out :] *= np.cos(np.pi / 2 * (np.arange(fade_out) + 0.5) / fade_out)
        out[channel, start : start + count] += samples
    return out


def heard(source, seconds=10, channels=1, seed=0, **settings):
    bank = open_noise(Noise(prob=1, source=source, **settings), RATE)
    return render(draw(bank, seconds * RATE, channels, seed), seconds * RATE)


def frame_db(audio, frame=400):
    return 20 * np.log10(audio.reshape(-1, frame).std(axis=1) / BACKGROUND_RMS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("noise")
    for seed, (seconds, level) in enumerate(
        [(3, 0.2), (1.5, 1e-5), (7, 0.01), (2, 30), (4, 0.1), (5, 0.003)]
    ):
        save(path, f"{seed}.wav", hiss(seconds, level, seed))
    return path


@pytest.mark.parametrize("crossfade", [0.001, 0.25, 0.5])
def test_background_covers_any_length_at_an_even_level(folder, crossfade):
    bank = open_noise(Noise(prob=1, source=folder, crossfade=crossfade), RATE)
    for seed, length in enumerate([1, 2, 100, *np.random.default_rng(0).integers(400, 40 * RATE, 60)]):
        drawn = draw(bank, length, seed=seed)
        audio, table = render(drawn, length)[0], drawn.clips.table
        assert table[0, START] == 0 and table[-1, START] + table[-1, LENGTH] == length
        assert np.abs(frame_db(audio[: length // 400 * 400])).max(initial=0) < 1.6


def test_nothing_repeats_while_the_source_lasts(folder):
    bank = open_noise(Noise(prob=1, source=folder), RATE)
    orders = set()
    for seed in range(100):
        table = draw(bank, 20 * RATE, seed=seed).clips.table
        played = np.concatenate(
            [np.arange(source, source + count) for source, count in table[:, [SOURCE, LENGTH]]]
        )
        assert np.bincount(played).max() == 1
        orders.add(tuple(table[1:3, SOURCE]))
    assert len(orders) >= 10


def test_quiet_files_keep_their_resolution_between_guards(tmp_path):
    original = hiss(2, 1e-6)
    buffer = open_noise(Noise(source=save(tmp_path, "a.wav", original)), RATE).buffers[0].samples
    assert not buffer[:PADDING].any() and not buffer[-PADDING:].any()
    assert np.corrcoef(buffer[PADDING : PADDING + RATE], original[:RATE])[0, 1] > 0.999999


@pytest.mark.parametrize("rate", [RATE, 44100])
def test_digital_silence_and_dc_are_cut_out(tmp_path, rate):
    gap = np.zeros(rate)
    audio = np.r_[gap, hiss(1, rate=rate) + 0.3, gap, gap + 0.2, hiss(1, seed=1, rate=rate) - 0.3, gap]
    audio = heard(save(tmp_path, "a.wav", audio, rate))[0]
    assert frame_db(audio, 80).min() > -6
    assert np.abs(audio.reshape(-1, 4000).mean(axis=1)).max() < 0.1 * BACKGROUND_RMS


@pytest.mark.parametrize("samples", [2, 7, 50, 400])
def test_very_short_files_fill_a_session(tmp_path, samples):
    audio = heard(save(tmp_path, "a.wav", hiss(samples / RATE)), channels=2)
    assert np.abs(frame_db(audio[0], 4000)).max() < 1.5
    assert abs(np.corrcoef(audio)[0, 1]) < 0.5


@pytest.mark.parametrize("signs", [[1], [1, -1], [0, 1]])
@pytest.mark.parametrize("rate", [4000, 48000])
def test_other_rates_and_stereo_keep_their_pitch(tmp_path, rate, signs):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(3 * rate) / rate)
    audio = heard(save(tmp_path, "a.wav", np.outer(tone, signs), rate), seconds=2)[0]
    assert np.abs(np.fft.rfft(audio)).argmax() / 2 == 440
    assert audio.std() == pytest.approx(BACKGROUND_RMS, rel=0.02)


def test_a_long_file_is_decoded_in_flat_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    minute = (hiss(60) * 32767).astype(np.int16)
    with soundfile.SoundFile(tmp_path / "hour.wav", "w", RATE, 1) as file:
        for _ in range(60):
            file.write(minute)
    tracemalloc.start()
    buffer = open_noise(Noise(source=tmp_path), RATE).buffers[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(buffer.samples) > 3600 * RATE
    assert peak < 0.6 * 3600 * RATE * 4


def test_silent_files_are_left_out_by_name(tmp_path):
    with pytest.raises(DataError, match=r"noise\.source: .* holds no audio files"):
        heard(tmp_path)
    for name, audio in {"dc.wav": np.full(4000, 0.1), "empty.wav": [], "one.wav": [0.5]}.items():
        save(tmp_path, name, audio, 44100)
    with pytest.raises(DataError, match="is silent"):
        heard(tmp_path)
    with pytest.warns(UserWarning, match="dc.wav.*empty.wav.*one.wav: silent"):
        assert np.abs(frame_db(heard(save(tmp_path, "good.wav", hiss(2))))).max() < 1.6


def test_a_cut_plays_only_its_own_stretch(tmp_path):
    seconds = np.arange(6 * RATE) / RATE
    save(tmp_path, "a.wav", 0.5 * np.sin(2 * np.pi * np.where(seconds < 3, 300, 900) * seconds))
    cut = lhotse.Recording.from_file(tmp_path / "a.wav").to_cut().truncate(offset=3)
    lhotse.CutSet([cut]).to_file(tmp_path / "cuts.jsonl.gz")
    hertz, power = signal.welch(heard(tmp_path / "cuts.jsonl.gz")[0], RATE)
    assert power[hertz < 600].sum() < 1e-4 * power.sum()


def test_sources_are_drawn_by_weight(folder):
    bank = open_noise(Noise(prob=0.8, snr_db=[5, 9], source={folder: 3, "generated": 1, "unused": 0}), RATE)
    draws = [drawn for seed in range(1500) if (drawn := draw(bank, RATE, seed=seed))]
    assert len(bank.buffers) == 2
    assert len(draws) / 1500 == pytest.approx(0.8, abs=0.04)
    assert np.mean([drawn.clips.table[0, BUFFER] for drawn in draws]) == pytest.approx(0.25, abs=0.04)
    assert np.percentile([drawn.snr_db for drawn in draws], [0, 50, 100]) == pytest.approx([5, 7, 9], abs=0.2)


def test_generated_noise_has_many_colours_and_one_per_session():
    slopes = []
    for seed in range(25):
        halves = heard(None, seconds=100, seed=seed).reshape(2, -1)
        hertz, power = signal.welch(halves, RATE, nperseg=512)
        first, second = np.polyfit(np.log2(hertz[8:-1]), 10 * np.log10(power[:, 8:-1].T), 1)[0]
        assert first == pytest.approx(second, abs=0.1)
        assert halves.std() == pytest.approx(BACKGROUND_RMS, rel=0.03)
        slopes.append(first)
    assert min(slopes) < -4.5 and max(slopes) > -1.5


@pytest.mark.parametrize("channels", [2, 8, 64])
def test_microphones_hear_the_same_level_and_not_the_same_samples(folder, channels):
    audio = heard(folder, channels=channels)
    assert np.array_equal(audio[0], heard(folder)[0])
    assert np.abs(np.corrcoef(audio) - np.eye(channels)).max() < 0.05
    assert np.abs(frame_db(audio, 4000)).max() < 0.6


def test_events_come_at_their_rate_and_level_and_leave_the_background_alone(folder, tmp_path):
    events = {
        "per_minute": 6,
        "level_db": 10,
        "duration": 2,
        "source": save(tmp_path, "knock.wav", hiss(0.5)),
    }
    bank, plain = (open_noise(Noise(prob=1, source=folder, events=e), RATE) for e in (events, None))
    tables = [draw(bank, 60 * RATE, seed=seed).clips.table for seed in range(200)]
    placed = np.concatenate([table[table[:, BUFFER] == 1] for table in tables])
    assert len(placed) / 200 == pytest.approx(6, abs=0.5)
    assert set(placed[:, LENGTH]) == {RATE // 2}
    assert np.histogram(placed[:, START], 4)[0] / len(placed) == pytest.approx(0.25, abs=0.04)
    added = render(draw(bank, 60 * RATE, 2), 60 * RATE) - render(draw(plain, 60 * RATE, 2), 60 * RATE)
    levels = frame_db(added[0][: 60 * RATE] + hiss(60, 1e-9))
    assert np.median(levels[levels > -60]) == pytest.approx(10, abs=0.5)
    assert np.mean(levels > -60) < 0.2
    assert np.mean((added[0] != 0) != (added[1] != 0)) < 1e-3


def test_events_stay_inside_short_sessions(folder):
    bank = open_noise(Noise(prob=1, source=[folder, "generated"], events={"per_minute": 600}), RATE)
    for seed in range(50):
        assert np.isfinite(render(draw(bank, 1 + 97 * seed, 3, seed), 1 + 97 * seed)).all()


def test_options_change_no_other_draw(folder):
    next_numbers, snrs = set(), set()
    for settings in ({"prob": 0}, {}, {"source": folder}, {"events": {}}):
        rng = np.random.default_rng(0)
        drawn = open_noise(Noise(**{"prob": 1} | settings), RATE).draw(
            rng, np.random.default_rng(1), 90 * RATE, 2
        )
        next_numbers.add(rng.random())
        snrs.add(drawn and drawn.snr_db)
    assert len(next_numbers) == len(snrs - {None}) == 1


def test_fingerprint_follows_content_and_the_pickle_is_small(folder, tmp_path):
    bank = open_noise(Noise(prob=1, source=folder), RATE)
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert open_noise(Noise(source=copy), RATE).fingerprint == bank.fingerprint
    assert open_noise(Noise(source=save(copy, "0.wav", hiss(2))), RATE).fingerprint != bank.fingerprint
    table = draw(bank, 10 * RATE).clips.table
    assert len(pickle.dumps(bank)) < 800
    assert np.array_equal(draw(pickle.loads(pickle.dumps(bank)), 10 * RATE).clips.table, table)


def test_real_noise_is_never_silent(shared_data):
    for seed in range(10):
        audio = heard(shared_data / "noise" / "esc10", seconds=60, seed=seed)[0]
        assert audio.reshape(-1, 400).std(axis=1).min() > 0
        assert abs(20 * np.log10(audio.std() / BACKGROUND_RMS)) < 2


@pytest.mark.parametrize("source", [{"a": -1}, {"a": 0}, [], "", 3, {"a": "much"}])
def test_bad_sources_are_refused(source):
    with pytest.raises(ConfigError, match="source: "):
        Noise(source=source)


def test_settings_survive_plain_values(tmp_path):
    noise = Noise(source=[tmp_path, None], events={"source": tmp_path})
    assert noise.source == {str(tmp_path): 1, "generated": 1}
    assert Noise.from_dict(noise.to_dict()) == noise
