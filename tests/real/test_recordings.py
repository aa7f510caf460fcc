import json
import pickle
import shutil

import lhotse
import numpy as np
import pytest
import soundfile
import soxr

from onthefly_sim import DataError
from onthefly_sim.io.audio_buffer import PADDING, SOURCE
from onthefly_sim.real.recordings import Recordings

RATE = 16000
TURNS = [("ann", 1, 4), ("bob", 3, 6), ("ann", 3.5, 5), ("cy", 7, 19), ("bob", 9, 10), ("dee", 15, 16)]


def save(path, seconds=20, rate=RATE, level=0.1, channels=1, subtype="PCM_16"):
    path.parent.mkdir(parents=True, exist_ok=True)
    audio = level * np.random.default_rng(seconds).standard_normal((seconds * rate, channels))
    soundfile.write(path, audio, rate, subtype=subtype)
    return soundfile.read(path, always_2d=True)[0]


def label(folder, turns=TURNS, names=("a",), uem=None):
    lines = [f"SPEAKER {n} 1 {a} {b - a} <NA> <NA> {who} <NA> <NA>\n" for n in names for who, a, b in turns]
    (folder / "labels.rttm").write_text("".join(lines))
    if uem:
        (folder / "labels.uem").write_text(uem)
    return Recordings.from_rttm(folder, folder / "labels.rttm", uem and folder / "labels.uem")


def crops(recordings, count, seconds, rate=RATE, max_speakers=4):
    rng = np.random.default_rng(0)
    return [recordings.draw(rng, round(seconds * rate), rate, max_speakers) for _ in range(count)]


def listen(crop, guard=0):
    out = np.empty(crop.length + 2 * guard, np.int16)
    crop.clips.buffers[0].read_into(out, np.array([[crop.clips.table[0, SOURCE] - guard, 0, len(out)]]))
    return out / 32768 * crop.clips.gain[0]


def assert_labels(recordings, crop, turns, rate=RATE):
    """Compare with who speaks at each sample, worked out from the turns directly."""
    first = round(crop.offset * rate)
    found = {name: np.zeros(crop.length, int) for name in recordings.speakers}
    expected = {name: np.zeros(crop.length, int) for name, _, _ in turns}
    for speaker, start, end in crop.timeline:
        assert 0 <= start < end <= crop.length
        found[recordings.speakers[speaker]][start:end] += 1
    for name, start, end in turns:
        expected[name][max(round(start * rate) - first, 0) : max(round(end * rate) - first, 0)] = 1
    assert all(np.array_equal(found[name], active) for name, active in expected.items())


def test_crops_have_the_files_own_samples_and_labels(tmp_path):
    audio = save(tmp_path / "a.flac")[:, 0]
    recordings = label(tmp_path)
    for crop in crops(recordings, 30, 5):
        assert (crop.recording, crop.length) == ("a", 5 * RATE)
        assert np.array_equal(listen(crop), audio[round(crop.offset * RATE) :][: crop.length])
        assert_labels(recordings, crop, TURNS)


@pytest.mark.parametrize(("own_rate", "rate"), [(44100, 16000), (8000, 16000), (16000, 22050)])
def test_other_rates_are_resampled_without_a_shift(tmp_path, own_rate, rate):
    whole = soxr.resample(save(tmp_path / "a.wav", rate=own_rate, channels=2).mean(axis=1), own_rate, rate)
    recordings = label(tmp_path)
    for crop in crops(recordings, 4, 3, rate) + crops(recordings, 1, 30, rate):
        expected = np.pad(whole, PADDING)[round(crop.offset * rate) :][: crop.length + 2 * PADDING]
        assert np.abs(listen(crop, PADDING) - expected).max() < 1e-4
        assert_labels(recordings, crop, TURNS, rate)


@pytest.mark.parametrize("level", [1e-5, 3000])
def test_float_files_keep_their_level_and_resolution(tmp_path, level):
    audio = save(tmp_path / "a.wav", level=level, subtype="FLOAT")[:, 0]
    assert np.abs(listen(crops(label(tmp_path), 1, 20)[0]) - audio).max() < 2e-4 * level


def test_a_crops_level_is_that_of_its_recordings_labelled_speech(tmp_path):
    audio = 0.001 * np.random.default_rng(0).standard_normal(200 * RATE)
    audio[10 * RATE : 60 * RATE] *= 30
    audio[100 * RATE : 150 * RATE] *= 40
    audio[180 * RATE :] *= 200
    soundfile.write(tmp_path / "a.wav", audio, RATE)
    turns = [("ann", 10, 60), ("bob", 20, 50), ("bob", 100, 150), ("cy", 180, 200)]
    levels = {crop.level for crop in crops(label(tmp_path, turns, uem="a 1 0 170"), 20, 2)}
    assert list(levels) == [pytest.approx(np.sqrt((0.03**2 + 0.04**2) / 2), rel=0.03)]


def test_crops_are_spread_over_the_uem_and_never_leave_it(tmp_path):
    for name in "abc":
        save(tmp_path / f"{name}.wav")
    with pytest.warns(UserWarning, match="Left out c: not in"):
        recordings = label(tmp_path, names="abc", uem="a 1 2 4\na 1 10 16\nb 1 8 99\n")
    regions = {("a", 2, 4): [], ("a", 10, 16): [], ("b", 8, 20): []}
    for crop in crops(recordings, 3000, 3):
        (region,) = [r for r in regions if r[0] == crop.recording and r[1] <= crop.offset <= r[2]]
        assert crop.offset + crop.length / RATE <= region[2] + 1e-9
        assert crop.length == min(3, region[2] - region[1]) * RATE
        regions[region].append(crop.offset)
    assert recordings.duration == 20
    assert [len(offsets) / 3000 for offsets in regions.values()] == pytest.approx([0.1, 0.3, 0.6], abs=0.03)
    assert np.percentile(regions["b", 8, 20], [0, 50, 100]) == pytest.approx([8, 12.5, 17], abs=0.3)


@pytest.mark.parametrize(("seconds", "max_speakers"), [(4, 1), (10, 2), (20, 3)])
def test_crowded_crops_leave_no_speech_unlabelled(tmp_path, seconds, max_speakers):
    save(tmp_path / "a.wav")
    recordings = label(tmp_path)
    for crop in crops(recordings, 40, seconds, max_speakers=max_speakers):
        assert crop.length > 0
        assert len(set(crop.timeline.speaker)) <= max_speakers
        assert_labels(recordings, crop, TURNS)


def test_constant_crowding_is_an_error(tmp_path):
    save(tmp_path / "a.wav")
    with pytest.raises(DataError, match="more than 1 speaker"):
        crops(label(tmp_path, [("ann", 0, 20), ("bob", 0, 20)]), 1, 5, max_speakers=1)


def whole_cut(path, channel=None):
    recording = lhotse.Recording.from_file(path)
    cut = recording.to_cut() if channel is None else lhotse.MonoCut("a", 0, 20, channel, recording=recording)
    cut.supervisions = [
        lhotse.SupervisionSegment(str(n), "a", start, end - start, cut.channel, speaker=name)
        for n, (name, start, end) in enumerate(TURNS)
    ]
    return cut


@pytest.mark.parametrize("channel", [None, 1])
def test_cuts_that_start_late(tmp_path, channel):
    audio = save(tmp_path / "a.wav", channels=2)
    audio = audio.mean(axis=1) if channel is None else audio[:, channel]
    cuts = lhotse.CutSet([whole_cut(tmp_path / "a.wav", channel).truncate(offset=3.75, duration=10)])
    cuts.to_file(tmp_path / "cuts.jsonl.gz")
    recordings = Recordings.from_cuts(tmp_path / "cuts.jsonl.gz")
    assert recordings.fingerprint == Recordings.from_cuts(cuts).fingerprint
    for crop in crops(recordings, 10, 4) + crops(recordings, 1, 20):
        assert 3.75 <= crop.offset <= 13.75 - crop.length / RATE
        assert np.abs(listen(crop) - audio[round(crop.offset * RATE) :][: crop.length]).max() < 2e-5
        assert_labels(recordings, crop, TURNS[:5])


def test_cuts_that_only_lhotse_can_load(tmp_path):
    save(tmp_path / "a.wav")
    cut = whole_cut(tmp_path / "a.wav").perturb_volume(0.5).pad(duration=22, direction="left")
    recordings, audio = Recordings.from_cuts([cut]), cut.load_audio()[0]
    for crop in crops(recordings, 20, 1.5):
        assert np.abs(listen(crop) - audio[round(crop.offset * RATE) :][: crop.length]).max() < 1e-4
        assert_labels(recordings, crop, [(name, start + 2, end + 2) for name, start, end in TURNS])


def test_manifests_as_people_save_them(tmp_path):
    save(tmp_path / "a.wav")
    cut, manifest = whole_cut(tmp_path / "a.wav"), tmp_path / "CUTS.JSONL"
    line = json.dumps(cut.to_dict())
    manifest.write_bytes(f"\ufeff{line}\r\n\r\n".encode())
    assert Recordings.from_cuts(manifest).fingerprint == Recordings.from_cuts([cut]).fingerprint
    manifest.write_text(line + "\n" + line.replace('"start": 7', '"start": NaN'))
    with pytest.raises(DataError, match=r"JSONL:2 .* start nan"):
        Recordings.from_cuts(manifest)


def test_bad_cuts_are_named(tmp_path):
    save(tmp_path / "a.wav")
    cut = whole_cut(tmp_path / "a.wav")
    with pytest.raises(DataError, match="no labelled speech"):
        Recordings.from_cuts([cut.drop_supervisions()])
    with pytest.raises(DataError, match="not a cut with a recording"):
        Recordings.from_cuts([cut.recording])
    with pytest.raises(DataError, match="save_audios"):
        Recordings.from_cuts([cut.move_to_memory()])
    save(tmp_path / "a.wav", seconds=5)
    with pytest.raises(DataError, match="make the manifest again"):
        Recordings.from_cuts([cut])
    (tmp_path / "a.wav").unlink()
    with pytest.raises(DataError, match="does not exist"):
        Recordings.from_cuts([cut])
    cut.supervisions[0].speaker = None
    with pytest.raises(DataError, match="has no speaker"):
        Recordings.from_cuts([cut])


def test_files_are_matched_or_the_trouble_is_named(tmp_path):
    with pytest.raises(DataError, match="no audio for 1 of 1"):
        label(tmp_path)
    save(tmp_path / "deep" / "A.Mix-Headset.WAV")
    assert label(tmp_path).speakers == ["ann", "bob", "cy", "dee"]
    with pytest.raises(DataError, match="names none of the recordings"):
        label(tmp_path, uem="z 1 0 5")
    save(tmp_path / "deep" / "a.Array1.wav")
    with pytest.raises(DataError, match="could be 'a'"):
        label(tmp_path)
    save(tmp_path / "a.wav", seconds=8)
    with pytest.raises(DataError, match="speaking at 15 s"):
        label(tmp_path)
    assert label(tmp_path, uem="a 1 0 8").duration == 8


def test_a_truncated_file_fails_when_opened_or_read(tmp_path):
    save(tmp_path / "a.flac")
    crop = crops(label(tmp_path), 1, 20)[0]
    (tmp_path / "a.flac").write_bytes((tmp_path / "a.flac").read_bytes()[:300_000])
    with pytest.raises(DataError, match=r"a\.flac"):
        label(tmp_path)
    save(tmp_path / "a.flac", seconds=10)
    with pytest.raises(DataError, match="shorter than"):
        listen(crop)


def test_fingerprint_follows_content_and_the_pickle_is_small(tmp_path):
    save(tmp_path / "here" / "a.wav")
    recordings, there = label(tmp_path / "here"), shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert label(there).fingerprint == recordings.fingerprint != label(there, TURNS[1:]).fingerprint
    save(there / "a.wav", level=0.2)
    assert label(there).fingerprint != recordings.fingerprint
    offset = crops(recordings, 1, 5)[0].offset
    assert len(pickle.dumps(recordings)) < 400
    assert crops(pickle.loads(pickle.dumps(recordings)), 1, 5)[0].offset == offset


def test_ami_excerpts(shared_data):
    folder = shared_data / "conversations" / "ami"
    recordings = Recordings.from_rttm(folder, folder / "reference.rttm", folder / "reference.uem")
    lines = [line.split() for line in (folder / "reference.rttm").read_text("utf-8").splitlines()]
    assert set(recordings.speakers) == {fields[7] for fields in lines}
    for crop in crops(recordings, 30, 10, max_speakers=3):
        audio, _ = soundfile.read(folder / f"{crop.recording}.flac", crop.length, round(crop.offset * RATE))
        assert np.array_equal(listen(crop), audio)
        turns = [(f[7], float(f[3]), float(f[3]) + float(f[4])) for f in lines if f[1] == crop.recording]
        assert_labels(recordings, crop, turns)


def test_a_label_that_only_numbers_speakers_is_another_person_in_each_recording(tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.wav", seconds=3)
    recordings = label(tmp_path, [("speaker_0", 0, 1), ("ann", 1, 2)], names="ab")
    assert recordings.speakers == ["a/speaker_0", "ann", "b/speaker_0"]
    for crop in crops(recordings, 6, 3):
        assert recordings.speakers[crop.timeline.speaker[0]] == f"{crop.recording}/speaker_0"
