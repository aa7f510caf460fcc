import re

import numpy as np
import pytest
import soundfile
from scipy import signal

from onthefly_sim import DataError
from onthefly_sim.ingest.measure import background_power
from onthefly_sim.io.audio import AudioReader, Excerpt, decode_audio, find_audio_files
from onthefly_sim.io.audio_buffer import PADDING
from onthefly_sim.store import layout

SOURCES = [
    ("a.wav", 8000, "PCM_16"),
    ("a.flac", 16000, "PCM_16"),
    ("a.wav", 22050, "PCM_24"),
    ("a.wav", 44100, "FLOAT"),
    ("a.flac", 96000, "PCM_24"),
    ("a.mp3", 44100, "MPEG_LAYER_III"),
    ("a.mp3", 16000, "MPEG_LAYER_III"),
    ("a.ogg", 32000, "VORBIS"),
    ("a.opus", 48000, "OPUS"),
]


def write(shop, name, samples, rate, subtype):
    shop.audio(name, samples, rate, subtype=subtype, format="OGG" if name == "a.opus" else None)


@pytest.mark.parametrize(("name", "rate", "subtype"), SOURCES)
def test_labels_fit_the_audio_and_index_only_reads_the_same(shop, name, rate, subtype):
    # The second group of words is an utterance of its own, so reading it takes a seek.
    words = [*shop.words, *((a + 5, b + 5, w) for a, b, w in shop.words)]
    noise = np.random.default_rng(0).normal(0, 0.002, 8 * rate)
    write(shop, name, shop.sound(words, rate, 8) + noise + 0.05 * (rate > 40000), rate, subtype)
    shop.text("a.ctm", shop.ctm_lines("a", words))
    packed = shop.prepare(speakers="file")
    index = shop.prepare(store=shop.store.with_name("index"), speakers="file", index_only=True)
    assert packed.fingerprint == index.fingerprint
    assert len(packed.utterances) == 2
    rng, truth = np.random.default_rng(1), shop.sound(words, seconds=8)
    for row, (start, length) in enumerate(packed.utterances[:, [layout.BUFFER_START, layout.SAMPLES]]):
        offset = packed.utterances[row, layout.OFFSET]
        error = packed.samples(row) / 32768 - truth[offset : offset + length]
        assert np.sqrt(np.mean(error**2)) < 0.012  # One sample of delay would give 0.025.
        inner = [np.sort(rng.integers(start, start + length, 2)) for _ in range(8)]
        for low, high in [(start - PADDING, start + length + PADDING), (start - PADDING, start + 3), *inner]:
            got, expected = np.ones((2, high - low), np.int16)
            index.buffer.read_into(got, np.array([[low, 0, high - low]]))
            packed.buffer.read_into(expected, np.array([[low, 0, high - low]]))
            assert np.abs(got.astype(int) - expected).max() <= 1


def test_clean_audio_is_kept_bit_for_bit(shop):
    shop.speakers(2)
    original = soundfile.read(shop.source / "aa/a1.flac", dtype="int16")[0]
    store = shop.prepare()
    assert np.array_equal(store.samples(0), original)
    spoken = np.concatenate([original[round(a * 16000) : round(b * 16000)] for a, b, _ in shop.words])
    assert store.level[0] == pytest.approx(np.sqrt(np.mean((spoken / 32768) ** 2)), rel=1e-4)
    assert not store.background.any()


@pytest.mark.parametrize("scale", [12, 30000, 1e-3])
def test_float_audio_is_neither_clipped_nor_lost(shop, scale):
    shop.audio("a.wav", shop.sound() * scale, subtype="FLOAT")
    shop.text("a.ctm", shop.ctm_lines("a"))
    samples = shop.prepare(speakers="file").samples(0).astype(float)
    assert np.abs(samples / np.abs(samples).max() - shop.sound() / 0.3).max() < 1e-3


@pytest.mark.parametrize("mix", [(0, 1), (1, -1), (1, 0.5)])
def test_stereo_keeps_the_voice(shop, mix):
    shop.audio("a.wav", np.outer(shop.sound(), mix))
    shop.text("a.ctm", shop.ctm_lines("a"))
    assert np.abs(shop.prepare(speakers="file").samples(0) / 32768 - shop.sound()).max() < 1e-4


@pytest.mark.parametrize("mains", [50, 60])
def test_hum_and_dc_go_and_the_voice_stays_in_place(shop, mains):
    voice = shop.sound(pitch=200)
    shop.audio("a.wav", voice + 0.1 + 0.3 * np.sin(2 * np.pi * mains * np.arange(48000) / 16000))
    shop.text("a.ctm", shop.ctm_lines("a"))
    store = shop.prepare(speakers="file")
    assert np.std((store.samples(0) / 32768 - voice)[1600:-1600]) < 0.002
    assert store.level[0] == pytest.approx(0.3 / 2**0.5, rel=0.02)
    assert store.background[0].sum() < 1e-5


@pytest.mark.parametrize("rate", [8000, 16000, 48000])
def test_background_matches_welch_despite_a_breath(shop, rate):
    rng = np.random.default_rng(0)
    noise = signal.lfilter([1], [1, -0.7], rng.normal(0, 0.002, 3 * rate))
    hertz, density = signal.welch(noise, rate, nperseg=rate // 8, detrend=False)
    expected = np.histogram(hertz, layout.BACKGROUND_EDGES_HZ, weights=density * 8)[0]
    audio = noise + shop.sound(rate=rate)
    audio[int(1.15 * rate) : int(1.4 * rate)] += rng.normal(0, 0.02, int(1.4 * rate) - int(1.15 * rate))
    words = (np.array([word[:2] for word in shop.words]) * rate).astype(int)
    got = background_power(audio.astype(np.float32), words, rate)
    below = np.array(layout.BACKGROUND_EDGES_HZ[1:]) <= rate / 2
    assert np.abs(10 * np.log10(got[below] / expected[below])).max() < 2
    assert not got[~below].any()


def test_finding_and_decoding_files(shop):
    shop.audio("b/x.WAV", np.outer(shop.sound(rate=8000), [1, 0]), 8000, format="WAV")
    shop.text("b/._x.wav", "resource fork")
    broken = shop.text("a.flac", "not audio")
    assert find_audio_files(shop.source) == [broken, shop.source / "b/x.WAV"]
    audio, rate = decode_audio(shop.source / "b/x.WAV", 16000)
    assert rate == 16000
    assert np.abs(audio - np.outer([1, 0], shop.sound())).max() < 0.005
    with pytest.raises(DataError, match=r"a\.flac cannot be decoded"):
        decode_audio(broken)


def flac_frames(data):
    """Where each frame of a mono 16 kHz FLAC with fewer than 128 frames of 4,096 samples begins."""
    header = data[data.index(b"\xff\xf8\xc5") :][:4]
    return [match.start() for match in re.finditer(re.escape(header), data)]


@pytest.mark.parametrize("index_only", [False, True])
@pytest.mark.parametrize("damage", ["cut by stream copy", "written to a pipe"])
def test_a_flac_whose_header_is_wrong_about_its_samples(shop, index_only, damage):
    audio = np.diff(np.random.default_rng(0).normal(0, 2000, 20 * 16000), 2).astype(np.int16)
    path = shop.audio("a.flac", audio)
    data = bytearray(path.read_bytes())
    if damage == "written to a pipe":
        data[22:26] = bytes(4)
    else:
        starts = flac_frames(bytes(data))
        data, audio = data[: starts[0]] + data[starts[11] : starts[60]], audio[11 * 4096 : 60 * 4096]
    path.write_bytes(data)
    shop.text("a.ctm", shop.ctm_lines("a", [(1.5, 2, "one"), (7, 8, "two")]))
    store = shop.prepare(speakers="file", index_only=index_only)
    assert np.array_equal(store.samples(0), audio[8000:48000])
    assert np.array_equal(store.samples(1), audio[96000:144000])
    assert Excerpt.whole(path).stop == len(audio)


@pytest.mark.parametrize("name", ["a.ogg", "a.flac"])
def test_reads_in_any_order_give_the_samples_of_playing_through(shop, name):
    rng = np.random.default_rng(0)
    path = shop.audio(name, rng.normal(0, 0.1, 10 * 16000))
    played = soundfile.read(path, always_2d=True)[0]
    with AudioReader(path) as reader:
        for start in rng.integers(len(played) - 4000, size=20).tolist():
            assert np.abs(reader.read(start, start + 4000) - played[start : start + 4000]).max() < 1e-6
