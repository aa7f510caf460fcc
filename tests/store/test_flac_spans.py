import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from scipy import signal

from onthefly_sim.store.flac_spans import MonoFlac


def varied_audio():
    """Stretches that an encoder writes as constant, verbatim, fixed, predicted and shifted frames."""
    rng = np.random.default_rng(0)
    voice = signal.lfilter(
        [1], np.poly(0.97 * np.exp(1j * np.r_[0.2, -0.2, 0.9, -0.9])).real, rng.normal(size=40000)
    )
    voice /= np.abs(voice).max()
    clicks = rng.normal(0, 1e-4, 9000) + 0.9 * (rng.random(9000) < 0.002)
    noise, ramp = rng.uniform(-1, 1, 9000), np.linspace(-1, 0.99, 9000)
    return np.r_[
        np.zeros(9000), noise, voice, np.full(9000, -0.25), np.round(voice * 100) / 128, ramp, clicks
    ]


def assert_reads_like_libsndfile(path, spans=40):
    expected, file = soundfile.read(path, dtype="float32", always_2d=True)[0], MonoFlac(str(path))
    assert np.array_equal(file.read(10**9, "float32", True), expected)
    for start, count in np.random.default_rng(0).integers([len(expected), 6000], size=(spans, 2)).tolist():
        file.seek(start)
        assert np.array_equal(file.read(count, "float32", True), expected[start : start + count])


@pytest.mark.parametrize("level", [0.0, 0.6, 1.0])
@pytest.mark.parametrize(("subtype", "rate"), [("PCM_S8", 8000), ("PCM_16", 11025), ("PCM_24", 48000)])
def test_what_libflac_writes(tmp_path, level, subtype, rate):
    soundfile.write(tmp_path / "a.flac", varied_audio(), rate, subtype, compression_level=level)
    assert_reads_like_libsndfile(tmp_path / "a.flac")


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize(
    "options", ["-compression_level 12", "-frame_size 50", "-frame_size 1000 -lpc_type 1"]
)
def test_what_ffmpeg_writes(tmp_path, options):
    soundfile.write(tmp_path / "a.wav", varied_audio(), 16000)
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", "a.wav", *options.split(), "a.flac"], cwd=tmp_path, check=True
    )
    assert_reads_like_libsndfile(tmp_path / "a.flac")


def test_librispeech(shared_data):
    for path in sorted(shared_data.glob("speech/LibriSpeech/*/*/*/*.flac"))[::20]:
        assert_reads_like_libsndfile(path, spans=5)


def test_other_files_are_left_to_libsndfile(tmp_path):
    soundfile.write(tmp_path / "stereo.flac", np.zeros((100, 2)), 16000)
    soundfile.write(tmp_path / "wave.flac", np.zeros(100), 16000, format="WAV")
    soundfile.write(tmp_path / "cut.flac", varied_audio(), 16000)
    (tmp_path / "cut.flac").write_bytes((tmp_path / "cut.flac").read_bytes()[:30000])
    for path in tmp_path.iterdir():
        with pytest.raises(NotImplementedError):
            MonoFlac(str(path)).read(10**9, "float32", True)
