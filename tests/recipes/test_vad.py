import sys

import numpy as np
import pytest
import soundfile
import soxr
import torch
from sklearn.metrics import roc_auc_score

import onthefly_sim as ots
from recipes.common.cli import main, run
from recipes.vad.__main__ import COMMANDS
from recipes.vad.commands import bridged, predict, probabilities, score
from recipes.vad.model import Vad


@pytest.fixture(scope="module")
def checkpoint(arguments, tmp_path_factory):
    out = tmp_path_factory.mktemp("vad")
    run(
        Vad,
        ["fit", *arguments("vad/small.yaml", out=out, trainer__max_steps=40, trainer__val_check_interval=40)],
    )
    return out / "last.ckpt"


@pytest.fixture(scope="module")
def audio(labelled):
    return soundfile.read(labelled / "audio" / "call0.wav", dtype="float32")[0]


def test_a_short_run_learns_and_the_commands_score_it(checkpoint, labelled, tmp_path, monkeypatch, capsys):
    for command in (
        ["predict", checkpoint, labelled / "audio", tmp_path],
        ["score", tmp_path, labelled / "reference.rttm"],
    ):
        monkeypatch.setattr(sys, "argv", ["vad", *map(str, command)])
        main(Vad, COMMANDS)
    assert np.load(tmp_path / "call0.npy").shape == (300,)
    assert float(capsys.readouterr().out.split("auroc: ")[1].split()[0]) > 0.9


def test_the_full_config_runs(arguments, tmp_path):
    assert (
        run(Vad, ["fit", *arguments("vad/small.yaml", "vad/full.yaml", out=tmp_path)]).trainer.global_step
        == 2
    )


def test_a_finished_run_is_not_overwritten(checkpoint, arguments):
    with pytest.raises(ots.ConfigError, match="holds a run"):
        run(Vad, ["fit", *arguments("vad/small.yaml", out=checkpoint.parent)])


def test_testing_a_checkpoint_writes_nothing(checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli = run(Vad, ["test", f"--config={checkpoint.parent / 'config.yaml'}", f"--ckpt_path={checkpoint}"])
    assert cli.trainer.callback_metrics["auroc"] > 0.9
    assert not list(tmp_path.iterdir())


def test_a_run_resumes_with_the_next_sessions(checkpoint, arguments, tmp_path):
    options = arguments("vad/small.yaml", out=tmp_path, ckpt_path=checkpoint, trainer__max_steps=42)
    resumed = run(Vad, ["fit", *options])
    assert resumed.trainer.global_step == 42
    assert 84 in resumed.datamodule.state_dict().values()


def test_level_and_chunking_change_nothing(checkpoint, audio):
    model, long = Vad.load(checkpoint), torch.from_numpy(np.tile(audio, 15)[:-123, None])
    with torch.inference_mode():
        whole = probabilities(model, long)
        assert probabilities(model, long, chunk_frames=2000) == pytest.approx(whole, abs=1e-3)
        assert probabilities(model, long / 300) == pytest.approx(whole, abs=1e-3)


def test_files_as_people_save_them(checkpoint, audio, tmp_path):
    folder, out = tmp_path / "audio", tmp_path / "out"
    (folder / "day 2").mkdir(parents=True)
    soundfile.write(folder / "plain.wav", audio, 16_000)
    soundfile.write(
        folder / "day 2" / "Réunion.v2.FLAC", soxr.resample(audio, 16_000, 44_100), 44_100, "PCM_24"
    )
    soundfile.write(folder / "opposed.WAV", np.column_stack([audio, -audio]), 16_000)
    for name, samples in {"empty": 0, "click": 1, "zeros": 16_001}.items():
        soundfile.write(folder / f"{name}.wav", np.zeros(samples), 16_000)
    (folder / "broken.wav").write_text("no audio")
    with pytest.raises(ots.DataError, match=r"(?s)1 of 7.*broken\.wav"):
        predict(checkpoint, folder, out)
    for name in ("day 2/Réunion.v2", "opposed"):
        assert np.abs(np.load(out / f"{name}.npy") - np.load(out / "plain.npy")).mean() < 0.02
    assert [len(np.load(out / f"{name}.npy")) for name in ("empty", "click", "zeros")] == [0, 1, 51]
    assert np.isfinite(np.load(out / "zeros.npy")).all()
    soundfile.write(folder / "plain.flac", audio, 16_000)
    with pytest.raises(ots.DataError, match="would both be written"):
        predict(checkpoint, folder, out)


def test_a_pause_counts_as_speech_by_the_share_of_the_bridges_that_span_it():
    # Pauses of 0.3, 0.32, 1.3 and 1.32 s between speech, and short ones at both ends.
    lengths = [3, 5, 15, 5, 16, 5, 65, 5, 66, 5, 3]
    speech = np.repeat(np.float32([0, 0.9] * 5 + [0]), lengths)
    expected = np.repeat([0, 0.9, 0.6, 0.9, 0.3, 0.9, 0.3, 0.9, 0, 0.9, 0], lengths)
    assert bridged(speech, (0, 0.3, 1.3)) == pytest.approx(expected)
    assert np.array_equal(bridged(speech, [0]), speech)


def test_a_checkpoint_cannot_bring_code(tmp_path):
    torch.save({"hyper_parameters": pytest.ExitCode.OK}, tmp_path / "odd.ckpt")
    with pytest.raises(ots.DataError, match="no checkpoint"):
        Vad.load(tmp_path / "odd.ckpt")


def test_scores_match_a_count_by_hand(tmp_path):
    guess = np.random.default_rng(0).random(100, np.float32)
    np.save(tmp_path / "a.npy", guess)
    (tmp_path / "a.rttm").write_text(
        "SPEAKER a 1 0.2 0.6 <NA> <NA> x <NA> <NA>\nSPEAKER a 1 0.6 0.4 <NA> <NA> y <NA> <NA>\n"
    )
    (tmp_path / "a.uem").write_text("a 1 0 1.6\n")
    truth = (np.arange(80) >= 10) & (np.arange(80) < 50)
    scores = score(tmp_path, tmp_path / "a.rttm", tmp_path / "a.uem")
    assert scores["auroc"] == pytest.approx(roc_auc_score(truth, guess[:80]))
    assert scores["missed"] == (guess[10:50] <= 0.5).sum() / 40
    assert scores["detection_error"] == pytest.approx(((guess[:80] > 0.5) != truth).sum() / 40)
    (tmp_path / "a.npy").unlink()
    with pytest.raises(ots.DataError, match=r"0 files called a\.npy"):
        score(tmp_path, tmp_path / "a.rttm")
