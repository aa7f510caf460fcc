"""What an export holds, read back by the libraries that users read it with."""

import json
from urllib.parse import unquote

import numpy as np
import pytest
import soundfile

import onthefly_sim as ots
from onthefly_sim.cli.main import main
from onthefly_sim.config.files import read_yaml
from onthefly_sim.data.collate import Collator
from onthefly_sim.export import text
from onthefly_sim.io.rttm import read_rttm
from onthefly_sim.labels.transcript import Transcript, Utterance, Word

STEP = 2**-15
ARRAY = {"prob": 0.5, "rooms": 1, "rt60": 0.2, "length": 4, "width": 4, "microphones": {"count": 3}}


def export(corpus, out, settings, **options):
    dataset = ots.SessionDataset(corpus, {"duration": 6, "speakers": [1, 3]} | settings, seed=5)
    ots.export_sessions(dataset, out, 4, jobs=1, progress=False, **options)
    sessions = [dataset.session(index, options.get("epoch", 0)) for index in range(4)]
    return sessions, dataset.collate(sessions).to("cpu")


def read(stem):
    [path] = stem.parent.glob(f"{stem.name}.*")
    return soundfile.read(path, dtype="float32")[0].T


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def exported(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    return out, export(corpus, out, {"duration": [8, 12], "noise": {"prob": 0.5}})[0]


@pytest.mark.parametrize(
    ("settings", "audio_format", "tolerance"),
    [
        ({"duration": [3, 6], "noise": {"prob": 1}}, "wav", STEP / 2),
        ({"sample_rate": 44_100}, "flac", STEP / 2),
        ({"reverb": ARRAY, "noise": {"prob": 1}}, "wav", STEP / 2),
        ({"reverb": ARRAY}, "flac", STEP / 2),
        ({"reverb": ARRAY}, "float", 0),
        ({"channel": {"prob": 1}, "stems": True}, "wav", 0),
    ],
)
def test_exported_audio_is_streamed_audio(corpus, tmp_path, settings, audio_format, tolerance):
    from lhotse import CutSet, validate

    sessions, batch = export(corpus, tmp_path, settings, audio_format=audio_format, epoch=2)
    cuts = CutSet.from_file(tmp_path / "lhotse/cuts.jsonl.gz").to_eager()
    validate(cuts, read_data=True)
    for session, audio, cut in zip(sessions, batch.audio.numpy(), cuts, strict=True):
        audio = audio[..., : session.length]
        assert cut.id == session.id == f"session-e2-{session.index:06d}"
        np.testing.assert_allclose(read(tmp_path / "audio" / session.id), audio, atol=tolerance, rtol=0)
        np.testing.assert_allclose(cut.load_audio().squeeze(), audio, atol=tolerance, rtol=0)


@pytest.mark.parametrize("audio_format", ["wav", "flac"])
@pytest.mark.parametrize("reverb", [None, ARRAY])
def test_stems_add_up(corpus, tmp_path, audio_format, reverb):
    loud = {"speakers": 3, "silence": 0, "overlap": 0.9, "levels": {"session_db": 0}, "reverb": reverb}
    loud |= {"stems": True, "anechoic": True, "noise": {"prob": 1}}
    sessions, batch = export(corpus, tmp_path, loud, audio_format=audio_format)
    for row, session in enumerate(sessions):
        for kind in ("anechoic", "stems"):
            stems = [read(tmp_path / kind / session.id / str(column)) for column in range(3)]
            np.testing.assert_allclose(stems, getattr(batch, kind)[row], atol=STEP / 2, rtol=0)
        total = sum(stems) + read(tmp_path / "stems" / session.id / "noise")
        np.testing.assert_allclose(total, read(tmp_path / "audio" / session.id), atol=3 * STEP, rtol=0)


def test_a_stem_over_full_scale_is_not_clipped(corpus, tmp_path, monkeypatch):
    mix = Collator.signals
    monkeypatch.setattr(Collator, "signals", lambda *of: mix(*of) | {"stems": 100 * mix(*of)["stems"]})
    sessions, batch = export(corpus, tmp_path, {"stems": True}, audio_format="flac")
    assert batch.stems[0, 0].max() > 1
    np.testing.assert_array_equal(read(tmp_path / "stems" / sessions[0].id / "0"), batch.stems[0, 0])
    assert len(lines(tmp_path / "nemo/manifest.jsonl")) == 4


def test_rttm_is_exact_and_scores_zero(exported):
    from pyannote.database.util import load_rttm, load_uem
    from pyannote.metrics.diarization import DiarizationErrorRate

    out, sessions = exported
    for session in sessions:
        reference = load_rttm(out / f"rttm/{session.id}.rttm")[session.id]
        found = [
            [session.speakers.index(name), round(span.start * 16_000), round(span.end * 16_000)]
            for span, _, name in reference.itertracks(yield_label=True)
        ]
        assert sorted(found) == sorted(session.timeline.tolist())
        uem = load_uem(out / f"uem/{session.id}.uem")[session.id]
        assert uem.duration() == pytest.approx(session.duration, abs=1e-7)
        assert DiarizationErrorRate()(reference, reference, uem=uem) == 0
        assert DiarizationErrorRate()(reference, session.to_annotation(), uem=uem) < 1e-9


def test_seglst_scores_zero(exported):
    import meeteval

    out, sessions = exported
    files = sorted(map(str, (out / "seglst").iterdir()))
    for scores in (meeteval.wer.api.cpwer(files, files), meeteval.wer.api.tcpwer(files, files, collar=1)):
        assert {name: (score.errors, score.length) for name, score in scores.items()} == {
            session.id: (0, len(session.words)) for session in sessions
        }


def test_words_agree_in_ctm_lhotse_and_memory(exported):
    from lhotse import load_manifest, validate, validate_recordings_and_supervisions

    def words(supervisions):
        items = ((one.speaker, item) for one in supervisions for item in one.alignment["word"])
        return sorted((who, round(w.start * 16_000), round(w.end * 16_000), w.symbol) for who, w in items)

    out, sessions = exported
    supervisions = load_manifest(out / "lhotse/supervisions.jsonl.gz")
    validate_recordings_and_supervisions(
        load_manifest(out / "lhotse/recordings.jsonl.gz"), supervisions, True
    )
    for session in sessions:
        expected = sorted(
            (w.speaker, round(w.start * 16_000), round(w.end * 16_000), w.text) for w in session.words
        )
        assert words(supervisions.find(session.id)) == expected
        rows = [line.split() for line in (out / f"ctm/{session.id}.ctm").read_text().splitlines()]
        samples = np.rint(np.array([row[2:4] for row in rows], float).cumsum(1) * 16_000).tolist()
        assert sorted((row[1], *span, row[4]) for row, span in zip(rows, samples, strict=True)) == expected
        cut = session.to_cut()
        validate(cut, read_data=True)
        assert words(cut.supervisions) == expected
        np.testing.assert_array_equal(cut.load_audio()[0], session.load_audio())


def test_listings(exported):
    out, sessions = exported
    listed = zip(sessions, lines(out / "nemo/manifest.jsonl"), lines(out / "sessions.jsonl"), strict=True)
    for session, nemo, about in listed:
        assert soundfile.info(nemo["audio_filepath"]).duration == nemo["duration"]
        assert len({who for who, *_ in read_rttm(nemo["rttm_filepath"])[session.id]}) == nemo["num_speakers"]
        assert (about["silence"], about["snr_db"]) == (session.silence, session.snr_db)


def test_the_saved_config_and_seed_repeat_it(exported, store, tmp_path):
    out, _ = exported
    seed = json.loads((out / "export.json").read_text())["seed"]
    options = [f"--config={out}/config.yaml", f"--seed={seed}", "--sessions=1", "--first=3", "--split=train"]
    assert main(["export", str(store), str(tmp_path), *options]) == 0
    assert (tmp_path / "audio/session-000003.wav").read_bytes() == (
        out / "audio/session-000003.wav"
    ).read_bytes()


def test_a_curriculum_of_blends(corpus, tmp_path):
    short, long = ots.Config(duration=3), ots.Config(duration=5)
    dataset = ots.SessionDataset(corpus, ots.Curriculum({0: ots.Blend([short, long], [1, 3]), 9: long}))
    ots.export_sessions(dataset, tmp_path, 9, audio_format=None, jobs=2, progress=False)
    durations = [about["duration"] for about in lines(tmp_path / "sessions.jsonl")]
    assert durations == [dataset.session(index).duration for index in range(9)]
    stages = read_yaml(tmp_path / "config.yaml")["stages"]
    assert (stages[0]["weights"], ots.Config.from_dict(stages[0]["parts"][0])) == ([1, 3], short)


def test_crops_without_speech(corpus, tmp_path):
    sessions, _ = export(corpus, tmp_path, {"duration": 30, "crop": 0.2, "silence": 0.85, "stems": True})
    silent = next(session for session in sessions if not session.speakers)
    assert (tmp_path / f"rttm/{silent.id}.rttm").read_text() == ""
    assert json.loads((tmp_path / f"seglst/{silent.id}.json").read_text()) == []
    assert len(lines(tmp_path / "nemo/manifest.jsonl")) == 4


def test_odd_names_and_words_stay_text(tmp_path):
    from pyannote.database.util import load_rttm

    names = (
        "Mary Ann",
        "Mary%20Ann",
        "Mary_Ann",
        '"Bo',
        "NA",
        "../<b>",
        "a\nSPEAKER b",
        "Zoë\u00a0李",
        "007",
    )
    utterances = [
        Utterance(name, at, at + 1, [Word(name, at, at + 1, 'new "york"\n5%')])
        for at, name in enumerate(names)
    ]
    transcript = Transcript("talk", names, utterances)
    path = tmp_path / "talk.rttm"
    path.write_text(text.rttm(transcript), "utf-8")
    tracks = load_rttm(path)["talk"].itertracks(yield_label=True)
    assert tuple(unquote(name) for *_, name in tracks) == names
    assert tuple(unquote(segment.speaker) for segment in read_rttm(path)["talk"]) == names
    rows = [line.split() for line in text.ctm(transcript).splitlines()]
    assert [(len(row), row[4], unquote(row[1])) for row in rows] == [
        (6, 'new%20"york"%0A5%', name) for name in names
    ]
    assert tuple(entry["speaker"] for entry in json.loads(text.seglst(transcript))) == names


def test_the_command_can_choose_speakers(store, tmp_path):
    from onthefly_sim.cli.main import main

    options = ["--no-audio", "--sessions=6", "--set=duration=8", "--set=speakers=2", "--jobs=1"]
    chosen = ["--exclude-speakers", "speaker00", "--only-speakers", "speaker03", "speaker05"]
    assert main(["export", str(store), str(tmp_path / "out"), *options, *chosen]) == 0
    lines = [line for file in (tmp_path / "out" / "rttm").iterdir() for line in file.read_text().splitlines()]
    assert {line.split()[7] for line in lines} == {"speaker03", "speaker05"}


def test_meeteval_scores_the_ctm_against_the_seglst(exported):
    import meeteval

    out, sessions = exported
    for session in sessions:
        words = meeteval.io.CTM.load(out / f"ctm/{session.id}.ctm").to_seglst()
        hypothesis = words.map(lambda word: word | {"speaker": word["channel"]})
        score = meeteval.wer.cp_word_error_rate(
            meeteval.io.load(out / f"seglst/{session.id}.json"), hypothesis
        )
        assert (score.errors, score.length) == (0, len(session.words))


def test_pyannote_reads_the_database(exported):
    from pyannote.database import FileFinder
    from pyannote.database.registry import Registry

    out, sessions = exported
    (registry := Registry()).load_database(out / "database.yml")
    protocol = registry.get_protocol(
        "session_train.SpeakerDiarization.simulated", {"audio": FileFinder(registry)}
    )
    for file, session in zip(protocol.train(), sessions, strict=True):
        assert soundfile.info(file["audio"]).frames == session.length
        assert file["annotated"].duration() == pytest.approx(session.duration)
        assert dict(file["annotation"].chart()) == pytest.approx(dict(session.to_annotation().chart()))


def test_the_kaldi_folder_is_sorted_and_lhotse_reads_it(exported):
    from lhotse.kaldi import load_kaldi_data_dir

    out, sessions = exported
    recordings, supervisions, _ = load_kaldi_data_dir(out / "kaldi", 16_000)
    for session in sessions:
        assert recordings[session.id].load_audio().shape == (1, session.length)
        found = [
            (
                session.speakers[int(one.speaker[-2:])],
                round(one.start * 16_000),
                round(one.end * 16_000),
                one.text,
            )
            for one in supervisions.find(session.id)
        ]
        assert sorted(found) == sorted(
            (said.speaker, round(said.start * 16_000), round(said.end * 16_000), said.text)
            for said in session.transcript.utterances
        )
    tables = {path.name: path.read_text().splitlines() for path in (out / "kaldi").iterdir()}
    assert all(rows == sorted(rows) for name, rows in tables.items() if name != "rttm")
    by_speaker = [row.split() for row in tables["spk2utt"]]
    assert [f"{one} {speaker}" for speaker, *ones in by_speaker for one in ones] == tables["utt2spk"]
    assert read_rttm(out / "kaldi/rttm") == read_rttm(out / "rttm")


def test_the_command_writes_the_test_split_and_python_follows_the_dataset(corpus, store, tmp_path, capsys):
    config = ots.Config(duration=3)
    datasets = {
        split: ots.SessionDataset(corpus, config, split=split) for split in ("train", "validation", "test")
    }
    audio = {split: dataset.session(0).load_audio() for split, dataset in datasets.items()}

    def split_in(out):
        written = soundfile.read(next((out / "audio").iterdir()))[0]
        return [split for split in audio if np.allclose(written, audio[split], atol=STEP)]

    for options, split in [([], "test"), (["--split=validation"], "validation"), (["--epoch=0"], "train")]:
        assert (
            main(["export", str(store), str(tmp_path / split), "--sessions=1", "--set=duration=3", *options])
            == 0
        )
        assert f"of the {split} split" in capsys.readouterr().out
        assert split_in(tmp_path / split) == [split]
        out = tmp_path / f"python {split}"
        assert (
            [ots.export_sessions(datasets[split], out, 1, progress=False).split] == split_in(out) == [split]
        )
    datasets["train"].set_epoch(-1)
    assert (
        ots.export_sessions(datasets["train"], tmp_path / "pinned", 1, progress=False).split == "validation"
    )
    assert split_in(tmp_path / "pinned") == ["validation"]
    with pytest.raises(ots.ConfigError, match="test split has no epochs"):
        ots.export_sessions(datasets["test"], tmp_path / "later", 1, epoch=3)


def test_enrollment_is_written_for_present_and_absent_speakers(corpus, tmp_path):
    settings = {"speakers": [1, 2], "enrollment": {"seconds": 1, "absent": 1}}
    sessions, batch = export(corpus, tmp_path, settings, audio_format="float")
    for session, expected in zip(sessions, batch.enrollment, strict=True):
        files = sorted((tmp_path / "enrollment" / session.id).iterdir())
        np.testing.assert_array_equal(
            [soundfile.read(file)[0] for file in files], expected[: len(session.speakers) + 1]
        )
