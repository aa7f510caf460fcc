import csv
import shutil

import lhotse
import numpy as np
import pytest
import soundfile
from pyroomacoustics.experimental import measure_rt60

from onthefly_sim import DataError
from onthefly_sim.acoustics.reverb import Reverb, bank_from_arrays, open_rooms

ONE = np.zeros(1, np.int64)


def response(rate=16000, rt60=0.4, delay=0.03, floor=1e-4, seed=0):
    """Two seconds: a direct sound, a reflection three times as loud 12 ms later, a tail and a noise floor."""
    rng = np.random.default_rng(seed)
    seconds = np.arange(2 * rate) / rate - delay
    audio = rng.standard_normal(2 * rate) * 0.05 * 10 ** (-3 * seconds / rt60) * (seconds > 0.003)
    audio += floor * rng.standard_normal(2 * rate)
    audio[round(delay * rate)] = 0.3
    audio[round((delay + 0.012) * rate)] = 0.9
    return audio


def save(folder, name, audio, rate=16000):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / name, audio, rate, subtype="FLOAT")


def draw(source, turns=ONE, seed=0, **settings):
    bank = open_rooms(Reverb(**{"prob": 1, "source": source} | settings), 16000, len(turns))
    return bank.draw(np.random.default_rng(seed), turns)


@pytest.mark.parametrize("delay", [0, 0.03])
@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_direct_sound_is_found_before_a_louder_reflection(tmp_path, rate, delay):
    save(tmp_path, "a.WAV", np.stack([response(rate, delay=delay), response(rate, delay=0.01)], axis=1), rate)
    room = draw(tmp_path)
    taps = np.abs(room.responses[0, 0])
    assert room.geometry is None
    assert taps[: room.lead + 16].argmax() == room.lead == 80
    assert taps.argmax() == pytest.approx(room.lead + 0.012 * 16000, abs=1)
    assert room.rt60 == pytest.approx(0.4, rel=0.15)


@pytest.mark.parametrize("floor", [1e-3, 1e-4, 0])
def test_noise_floor_and_dc_are_cut(tmp_path, floor):
    save(tmp_path, "a.wav", np.r_[response(floor=floor) + 0.01, np.zeros(8000)])
    taps = draw(tmp_path).responses[0, 0]
    assert 0.19 < len(taps) / 16000 < 0.4
    assert measure_rt60(taps, 16000, decay_db=20) == pytest.approx(0.4, rel=0.2)
    assert np.square(taps).sum() == pytest.approx(1, abs=0.4)


def test_a_lone_late_echo_is_kept():
    audio = np.zeros(16000)
    audio[[100, 4100]] = 1, 0.3
    taps = bank_from_arrays([audio], 16000).draw(np.random.default_rng(0), ONE).responses[0, 0]
    assert np.flatnonzero(taps).tolist() == [80, 4080]


def test_one_sample_is_a_plain_delay(tmp_path):
    save(tmp_path, "a.wav", [0.25])
    assert draw(tmp_path).responses[0, 0] == pytest.approx([0] * 80 + [1])


def test_unusable_files_are_left_out_by_name(tmp_path):
    save(tmp_path, "silent.wav", np.zeros(4000))
    save(tmp_path, "empty.wav", np.zeros(0))
    save(tmp_path, "hiss.wav", np.random.default_rng(0).standard_normal(32000) / 10)
    with pytest.raises(DataError, match=r"every response .* is silent"):
        draw(tmp_path)
    save(tmp_path, "good.wav", response())
    with pytest.warns(UserWarning, match="empty.wav.*hiss.wav.*silent.wav"):
        room = draw(tmp_path, np.arange(3))
    assert len(room.bank) == 1
    assert np.isfinite(room.responses).all()


def test_bad_sources_are_named(tmp_path):
    with pytest.raises(DataError, match=r"reverb\.source: .* holds no audio files"):
        draw(tmp_path)
    with pytest.raises(DataError, match="does not exist"):
        draw(tmp_path / "missing")
    (tmp_path / "notes.jsonl").write_text("{}")
    with pytest.raises(DataError, match=r"notes\.jsonl:1 is not usable as lhotse"):
        draw(tmp_path / "notes.jsonl")
    (tmp_path / "a.wav").write_text("not audio")
    with pytest.raises(DataError, match=r"a\.wav cannot be decoded"):
        draw(tmp_path)
    with pytest.raises(DataError, match="response 1 has shape"):
        bank_from_arrays([np.ones((2, 4)), np.ones(4)], 16000)


@pytest.mark.parametrize("pattern", ["{room}/{take}.wav", "{room}_seat_{take}.wav"])
def test_speakers_share_a_room_and_not_a_seat(tmp_path, pattern):
    for seed in range(12):
        name = pattern.format(room=["attic", "barn", "cellar"][seed // 4], take=seed % 4)
        save(tmp_path, name, response(seed=seed))
    for seed in range(20):
        room = draw(tmp_path, np.arange(4), seed)
        first = room.number // 4 * 4
        assert sorted(room.bank.index["members"][room.number, room.positions]) == list(
            range(first, first + 4)
        )


def test_unrelated_names_are_grouped_by_decay():
    decays = [0.2, 0.9, 0.21, 0.92, 0.22, 0.94]
    bank = bank_from_arrays([response(rt60=rt60, seed=seed) for seed, rt60 in enumerate(decays)], 16000)
    for seed in range(10):
        responses = bank.draw(np.random.default_rng(seed), np.arange(3)).responses[:, 0]
        measured = [measure_rt60(taps, 16000, decay_db=20) for taps in responses]
        assert max(measured) / min(measured) < 1.5


@pytest.mark.parametrize("prob", [0, 1])
def test_arrays_keep_their_delays(tmp_path, prob):
    save(tmp_path, "a.wav", np.stack([response(delay=delay) for delay in (0.03, 0.022, 0.031)], axis=1))
    room = draw(tmp_path, microphones={"count": 3}, prob=prob)
    assert (np.argmax(np.abs(room.responses[0]) > 0.1, axis=1) - room.lead).tolist() == [0, -128, 16]
    with pytest.raises(DataError, match="has 3 channel"):
        draw(tmp_path, microphones={"count": 4})


def test_fingerprint_follows_content(tmp_path):
    save(tmp_path, "here/a.wav", response())
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    recordings = lhotse.RecordingSet.from_dir(tmp_path / "here", "*.wav")
    recordings.to_file(tmp_path / "rirs.jsonl.gz")
    lhotse.CutSet.from_manifests(recordings).to_file(tmp_path / "cuts.jsonl")
    same = {
        draw(tmp_path / name).bank.fingerprint for name in ("here", "there", "rirs.jsonl.gz", "cuts.jsonl")
    }
    save(tmp_path, "here/b.wav", response(seed=1))
    assert len(same) == 1
    assert draw(tmp_path / "here").bank.fingerprint not in same


def test_real_responses_start_at_their_direct_sound(shared_data):
    folder = shared_data / "rir" / "conner"
    bank = draw(folder).bank
    with (folder / "INDEX.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["file"])
    assert len(bank) == len(rows) == 51
    for number, row in enumerate(rows):
        taps = np.abs(bank.read(np.array([number]), reverberant=True)[0, 0])
        original = np.abs(soundfile.read(folder / row["file"])[0])
        # ISO 3382: the response starts where it first comes within 20 dB of its peak.
        onset = np.argmax(original > 0.1 * original.max())
        assert abs(taps.argmax() - bank.lead - (original.argmax() - onset)) <= 16
        assert abs(np.argmax(taps > 0.1 * taps.max()) - bank.lead) <= 16
        assert bank.index["rt60"][number] == pytest.approx(float(row["rt60_t20_s"]), rel=0.2)
