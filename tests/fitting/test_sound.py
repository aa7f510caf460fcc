"""Sessions with known acoustics stand in for recordings."""

import csv
import re
import shutil

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import butter, sosfilt, welch

import onthefly_sim as ots
from onthefly_sim.cli.main import main
from onthefly_sim.simulator import Simulator
from tests.conversations import write_rttm
from tests.support import activity, decibels

TELEPHONE = {
    "duration": 30,
    "speakers": 2,
    "turns": {"model": "markov", "turn_median": 1.2},
    "silence": 0.35,
    "overlap": 0.05,
    "levels": {"session_db": -40, "speaker_db": 0, "turn_db": 0},
    "noise": {"prob": 1, "snr_db": 18},
    "noise_floor_db": None,
    "effects": {"mix": [{"effect": "band_limit", "low_hz": 150, "high_hz": 3600}]},
}


@pytest.fixture(scope="module")
def calls(voices):
    simulator = Simulator(voices, ots.Config(**TELEPHONE))
    return [simulator.session(index) for index in range(4)]


@pytest.fixture(scope="module")
def folder(calls, tmp_path_factory):
    """The calls at three sample rates, with reference.rttm."""
    folder = tmp_path_factory.mktemp("calls")
    for call, rate in zip(calls, (16_000, 8000, 44_100, 16_000), strict=True):
        soundfile.write(folder / f"{call.id}.wav", soxr.resample(call.load_audio(), 16_000, rate), rate)
    write_rttm(folder / "reference.rttm", {call.id: call.segments for call in calls})
    return folder


@pytest.fixture(scope="module")
def fitted(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("fitted") / "calls.yaml"
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(["fit", str(folder), "--audio", str(folder), "--out", str(out)]) == 0
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    return out


def test_speech_that_went_through_a_compressor_gets_gain_control(voices, tmp_path):
    compressor = {"effect": "gain_control", "strength": 0.6, "max_gain_db": 20, "seconds": 0.03}
    config = ots.Config(**TELEPHONE).replace(noise={"snr_db": 50}, effects={"speaker": [compressor]})
    session = Simulator(voices, config).session(0)
    soundfile.write(tmp_path / "call.wav", session.load_audio(), 16_000)
    write_rttm(tmp_path / "call.rttm", {"call": session.segments})
    fitted = ots.fit(tmp_path / "call.rttm", 10, audio=tmp_path, noise_folder=tmp_path / "noise")
    assert [effect.name for effect in fitted.effects.speaker] == ["gain_control"]


def test_music_that_gives_way_to_speech_becomes_a_layer_in_the_pauses(voices, tmp_path):
    music = {"source": "generated", "in_pauses": True, "level_db": -8, "duration": [0.3, 120]}
    config = ots.Config(**TELEPHONE).replace(noise={"snr_db": 45, "layers": {"music": music}})
    session = Simulator(voices, config).session(0)
    soundfile.write(tmp_path / "show.wav", session.load_audio(), 16_000)
    write_rttm(tmp_path / "show.rttm", {"show": session.segments})
    noise = ots.fit(tmp_path / "show.rttm", 10, audio=tmp_path, noise_folder=tmp_path / "noise").noise
    assert noise.layers["pauses"].in_pauses
    audio = sosfilt(butter(8, 100, "highpass", fs=16_000, output="sos"), session.load_audio())
    is_speech = activity(session).any(0)
    heard = decibels(audio[~is_speech]) - decibels(audio[is_speech])
    assert np.mean(noise.layers["pauses"].level_db) == pytest.approx(heard, abs=2)
    assert np.mean(noise.snr_db) > 20


def sound_of(sessions):
    """The median level, SNR, and share of the power above 4 kHz, in dB."""
    rows = []
    for session in sessions:
        audio, is_speech = session.load_audio(), activity(session).any(0)
        hertz, power = welch(audio, 16_000)
        level = decibels(audio[is_speech])
        rows.append(
            (
                level,
                level - decibels(audio[~is_speech]),
                10 * np.log10(power[hertz > 4000].sum() / power.sum()),
            )
        )
    return np.median(rows, 0)


def assert_sounds_like(calls, voices, config):
    *levels, treble = sound_of(
        map(Simulator(voices, config.replace(duration=30, speakers=2), 1).session, range(12))
    )
    assert levels == pytest.approx(sound_of(calls)[:2], abs=2.5)
    assert treble < -45


def test_a_moved_config_sounds_like_the_recordings(calls, voices, fitted, tmp_path):
    moved = shutil.copytree(fitted.parent, tmp_path / "moved") / fitted.name
    config = ots.Config.load(moved)
    assert config.noise.source == str(moved.with_name("calls-noise"))
    assert "cut from the recordings" in moved.read_text()
    assert (config.turns.name, config.reverb) == ("fitted", None)
    assert_sounds_like(calls, voices, config)


def test_without_labels_a_vad_finds_the_speech_and_a_preset_takes_turns(calls, voices, folder, tmp_path):
    assert main(["fit", "--audio", str(folder), "--preset", "vad", "--out", str(tmp_path / "a.yaml")]) == 0
    config = ots.Config.load(tmp_path / "a.yaml")
    assert (config.turns, config.silence) == (
        ots.Config.preset("vad").turns,
        ots.Config.preset("vad").silence,
    )
    assert_sounds_like(calls, voices, config)


def test_speech_that_the_labels_miss_stays_out_of_the_noise(calls, folder, tmp_path):
    some = write_rttm(
        tmp_path / "some.rttm",
        {call.id: [one for at, one in enumerate(call.segments) if at % 5] for call in calls},
    )
    ots.fit(some, audio=folder, noise_folder=tmp_path / "noise")
    with (tmp_path / "noise" / "cut-from.tsv").open() as file:
        rows = list(csv.DictReader(file, dialect="excel-tab"))
    is_speech = {f"{call.id}.wav": activity(call).any(0) for call in calls}
    cut = [
        is_speech[row["recording"]][round(float(start) * 16_000) : round(float(end) * 16_000)]
        for row in rows
        for start, end in (stretch.split("-") for stretch in row["seconds"].split())
    ]
    assert len(rows) >= 2
    assert np.concatenate(cut).mean() < 0.01


def test_a_room_and_loose_labels_are_found(voices, tmp_path):
    def fit(**changes):
        simulator = Simulator(voices, ots.Config(**TELEPHONE | {"noise": None, "silence": 0.3} | changes))
        sessions = [simulator.session(index) for index in range(3)]
        for session in sessions:
            soundfile.write(tmp_path / f"{session.id}.wav", session.load_audio(), 16_000)
        labels = write_rttm(tmp_path / "all.rttm", {session.id: session.segments for session in sessions})
        return ots.fit(labels, audio=tmp_path, noise_folder=tmp_path / "noise")

    in_room = fit(reverb={"prob": 1, "rt60": 0.6, "rooms": 3})
    assert in_room.reverb.prob == 1
    assert np.mean(in_room.reverb.rt60) == pytest.approx(0.6, abs=0.2)
    with pytest.warns(UserWarning, match="noise is generated: neither .*session-000000.wav"):
        loose = fit(label_padding=0.2, bridge=0.6)
    assert np.mean(loose.label_padding) == pytest.approx(0.2, abs=0.05)
    assert not (tmp_path / "noise").exists()


def test_labels_that_do_not_fit_their_audio_are_named(calls, folder, tmp_path):
    def fit(first):
        labels = {call.id: call.segments for call in calls} | {calls[0].id: first}
        return ots.fit(write_rttm(tmp_path / "a.rttm", labels), audio=folder, noise_folder=tmp_path / "noise")

    with pytest.raises(ots.DataError, match=r"session-000000\.wav lasts 30 s"):
        fit([("a", 50, 60)])
    pauses = [
        ("a", start / 16_000, end / 16_000) for _, start, end in calls[0].timeline.gaps(0, calls[0].length)
    ]
    with pytest.warns(UserWarning, match=r"Left out \S*session-000000\.wav at 0 s"):
        assert np.mean(fit(pauses).levels.session_db) == pytest.approx(-40, abs=2.5)


def test_recordings_without_speech_are_named_and_nothing_is_written(tmp_path, capsys):
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 48_000), 16_000)
    soundfile.write(tmp_path / "zeros.wav", np.zeros(48_000), 16_000)
    assert main(["fit", "--audio", str(tmp_path), "--out", str(tmp_path / "a.yaml")]) == 1
    assert "hiss.wav" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hiss.wav", "zeros.wav"]


def test_the_users_files_in_the_noise_folder_are_never_lost(folder, fitted, tmp_path, capsys):
    out = shutil.copytree(fitted.parent, tmp_path / "copy") / fitted.name
    (mine := out.with_name("calls-noise") / "mine.wav").write_text("mine")
    assert main(["fit", str(folder), "--audio", str(folder), "--out", str(out), "--force"]) == 1
    assert "mine.wav" in capsys.readouterr().err
    assert mine.read_text() == "mine"


def test_stats_compares_the_sound(calls, folder, store, capsys):
    options = ["--set=duration=30", "--set=levels.session_db=-20", "--sessions=8"]
    assert main(["stats", str(store), "--real", str(folder), "--audio", str(folder), *options]) == 0
    rows = {
        name: cells
        for name, *cells in (re.split(r"\s{3,}", line) for line in capsys.readouterr().out.splitlines())
    }
    assert [float(cell.split()[1]) for cell in rows["level, dBFS"]] == pytest.approx(
        [sound_of(calls)[0], -20], abs=1.5
    )
    assert float(rows["bandwidth, kHz"][0].split()[1]) == pytest.approx(3.6, abs=0.2)
    assert rows["tell-apart AUC by sound"] == ["too few recordings"]


def test_noise_that_gives_way_to_speech_sounds_in_the_pauses_alone(voices):
    layer = {"in_pauses": True, "level_db": 0, "duration": [0.5, 100]}
    config = ots.Config(**TELEPHONE).replace(
        noise={"snr_db": 60, "layers": {"music": layer}}, stems=True, effects=None
    )
    dataset = ots.SessionDataset(voices, config)
    session = dataset.session(0)
    batch = dataset.collate([session])
    noise = (batch.audio[0] - batch.stems[0].sum(0)).numpy()
    assert decibels(noise[activity(session).any(0)]) < -90
    pauses = [
        (start, end) for _, start, end in session.timeline.gaps(0, session.length) if end - start >= 8000
    ]
    assert np.median([decibels(noise[start:end]) for start, end in pauses]) == pytest.approx(-40, abs=3)
