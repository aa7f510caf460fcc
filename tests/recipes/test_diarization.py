import shutil
import tracemalloc
from itertools import permutations

import numpy as np
import pytest
import soundfile
import torch
import torch.nn.functional as F
import yaml

import onthefly_sim as ots
from recipes.common.cli import run
from recipes.common.clustering import find_speakers
from recipes.common.data import Conversations
from recipes.common.der import Scores
from recipes.common.diarizer import THRESHOLDS, score, to_segments
from recipes.common.whisper import FrozenWhisper
from recipes.diarization.__main__ import predict
from recipes.diarization.joining import join_windows
from recipes.diarization.losses import sort_and_permutation_losses, voice_loss
from recipes.diarization.model import Sortformer
from recipes.diarization.orders import compare
from recipes.diarization.projection import SIZE, VoiceProjection
from recipes.msdd import __main__ as msdd


@pytest.fixture(scope="module")
def options(arguments, whisper):
    def make(*configs, **more):
        if "msdd" not in "".join(configs):
            more["model__projection_sessions"] = 16
        return arguments(*configs, model__whisper=whisper, data__changes__crop=None, **more)

    return make


@pytest.fixture(scope="module")
def checkpoint(options, tmp_path_factory):
    out = tmp_path_factory.mktemp("diarization")
    run(Sortformer, ["fit", *options("diarization/small.yaml", out=out)])
    return out / "last.ckpt"


def test_predicted_rttm_is_scored(checkpoint, labelled, tmp_path):
    predict(checkpoint, labelled / "audio", tmp_path)
    scores = score(tmp_path, labelled / "reference.rttm")
    parts = (scores[f"{name}_collar"] for name in ("missed_detection", "false_alarm", "confusion"))
    assert 0 < scores["der_collar"] == pytest.approx(sum(parts))
    assert min(abs(Sortformer.load(checkpoint).threshold - value) for value in THRESHOLDS) < 1e-6


def test_any_length_is_diarized_without_holding_its_audio(checkpoint, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, 600 * 8000)
    for name, samples in {"empty": 0, "click": 1, "ten minutes": len(noise)}.items():
        soundfile.write(tmp_path / f"{name}.wav", noise[:samples], 8000)
    soundfile.write(tmp_path / "zeros.wav", np.zeros((20_000, 2)), 16_000)
    tracemalloc.start()
    predict(checkpoint, tmp_path, tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(list((tmp_path / "out").iterdir())) == 4
    assert peak < 600 * 16_000 * 4 / 2


def test_each_training_order_is_scored_on_recordings_that_it_never_heard(options, labelled, tmp_path):
    calls = shutil.copytree(labelled, tmp_path / "real" / "calls")
    (calls / "all.uem").write_text("call0 1 0 6\ncall1 1 0 6\n")
    with pytest.warns(UserWarning, match="Left out call"):
        results = compare([str(calls.parent), str(tmp_path), "--steps=1", *options()])
    assert list(results) == ["synthetic only", "real only", "joint", "synthetic, then real"]
    for name, share in {"real only": 1, "joint": 0.5, "synthetic, then real": 1}.items():
        data = yaml.safe_load((tmp_path / "runs" / f"{name} 0" / "config.yaml").read_text())["data"]
        assert data["real_share"] == share
        assert list(ots.read_uem(data["real_uem"])) == ["call1"]
    first, tuned = (
        Sortformer.load(tmp_path / "runs" / name / "last.ckpt")
        for name in ("synthetic", "synthetic, then real 0")
    )
    assert torch.equal(first.projection.matrix, tuned.projection.matrix)


def test_the_full_config_runs_and_keeps_speakers_apart(options, tmp_path):
    cli = run(Sortformer, ["fit", *options("diarization/full.yaml", out=tmp_path, model__layers=1)])
    data = cli.datamodule
    names = [name for part in (data.dataset, data.val_dataset, data.test_dataset) for name in part.speakers]
    assert len(names) == len(set(names)) == 16


@pytest.mark.parametrize("config", ["small", "full"])
def test_the_embedding_diarizer_trains_and_overlaps_only_with_its_decoder(
    config, options, labelled, tmp_path
):
    run(msdd.MODEL, ["fit", *options(f"msdd/{config}.yaml", out=tmp_path)])
    model = msdd.MODEL.load(tmp_path / "last.ckpt")
    voices = np.repeat(np.eye(model.hparams["size"], dtype=np.float32)[:2], 100, 0)[None]
    voices += np.random.default_rng(0).normal(0, 0.05, voices.shape)
    described = [voices, np.ones((1, 200, 1), np.float32), np.zeros((1, 200, 16), np.float32)]
    with torch.no_grad():
        model.decoder.body[-1].bias.fill_(100)
        assert model.decide(described, np.array([0]), 0.3).all()
        model.uses_decoder = False
        alone = model.decide(described, np.array([0]), 0.3)
    assert (alone.sum(1) == 1).all()
    assert alone[20].argmax() != alone[180].argmax()
    msdd.predict(tmp_path / "last.ckpt", labelled / "audio", tmp_path / "out")
    assert score(tmp_path / "out", labelled / "reference.rttm")["der"] > 0


def test_a_speaker_at_another_speed_is_another_voice(voices):
    data = Conversations(
        str(voices), simulation={"duration": 4, "speakers": 1, "speed": [0.9, 1.1]}, test_speakers=4
    )
    sessions = [data.dataset.session(index) for index in range(20)]
    numbers = data.voices(data.dataset.collate(sessions))[:, 0].tolist()
    assert {one.speeds[0] for one in sessions} == {0.9, 1.1}
    assert len(set(numbers)) == len({(one.speakers, *one.speeds) for one in sessions})
    assert 0 <= min(numbers) <= max(numbers) < data.num_voices


def test_the_features_are_whispers_own(whisper):
    from transformers import WhisperFeatureExtractor

    audio = torch.randn(1, 64_000) / 10
    expected = WhisperFeatureExtractor()(
        audio.numpy(), sampling_rate=16_000, padding="longest"
    ).input_features
    np.testing.assert_allclose(FrozenWhisper(whisper, None).log_mel(audio), expected, atol=1e-4)


@pytest.mark.parametrize("speakers", [1, 2, 7])
@pytest.mark.parametrize("scale", [0.01, 100])
def test_clustering_counts_the_speakers_at_any_scale(speakers, scale):
    rng = np.random.default_rng(speakers)
    embeddings = rng.normal(size=(speakers, 1, 24)) + rng.normal(size=(speakers, 60, 24))
    assert len(find_speakers(scale * embeddings.reshape(-1, 24), 1.2, 0.3)[0]) == speakers


def test_the_projection_keeps_what_parts_the_voices():
    rng, projection = np.random.default_rng(0), VoiceProjection(40)
    voices = np.arange(2000) % 10
    chunks = rng.normal(size=(2000, 40)) + np.eye(40)[0] * 3 * voices[:, None]
    projection.fit(chunks, voices)
    assert abs(np.corrcoef(projection(torch.tensor(chunks))[:, -1], voices)[0, 1]) > 0.98


def test_windows_are_joined_whatever_order_each_has_its_speakers_in():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.eye(7, dtype=np.float32)[rng.permutation(np.arange(42) % 7), :6], 50, 0)
    truth[510:530, truth[450].argmax()] = 1
    starts, voices = np.arange(0, len(truth) - 149, 75), rng.normal(size=(6, SIZE))
    windows = np.array([truth[start : start + 150] for start in starts])
    local = np.array([own[:, rng.permutation(np.argsort(-own.sum(0))[:4])] for own in windows])
    count = np.eye(3)[windows.sum(2).astype(int)]
    found = join_windows(
        local, count, windows @ voices + 3 * rng.normal(size=(len(starts), 150, SIZE)), starts, 0.3
    )
    scores = Scores()
    scores.add(to_segments(truth > 0, 168), to_segments(found, 168), [(0, 168)])
    assert found.shape[1] == 6
    assert scores.result()["der"] < 0.01


def test_losses_match_their_definitions():
    torch.manual_seed(0)
    logits, targets = torch.randn(3, 20, 4), (torch.rand(3, 20, 4) < 0.3).float()
    valid = (torch.arange(20) < 15).expand(3, -1)
    sort, permutation = sort_and_permutation_losses(logits, targets, valid)
    loss = F.binary_cross_entropy_with_logits
    best = [
        min(loss(own[:15], wanted[:15, order]).item() for order in map(list, permutations(range(4))))
        for own, wanted in zip(logits, targets, strict=True)
    ]
    assert sort.item() == pytest.approx(loss(logits[:, :15], targets[:, :15]).item())
    assert permutation.item() == pytest.approx(sum(best) / 3)
    assert voice_loss(targets, targets).item() == pytest.approx(np.log1p(np.exp(-4)), rel=1e-4)
    assert voice_loss(F.normalize(logits, dim=2), targets) > 1


def test_der_by_hand():
    scores = Scores()
    scores.add([("a", 0, 6), ("b", 4, 8)], [("x", 0, 6), ("y", 5, 8)], [(0, 10)])
    result = scores.result()
    assert result["der"] == pytest.approx(1 / 10)
    assert result["der_collar"] == pytest.approx(0.75 / 8)
    assert result["one_speaker_der"] == pytest.approx(4 / 10)


def test_a_real_crop_without_speech_has_an_empty_transcript(labelled, tmp_path):
    (tmp_path / "late.rttm").write_text("SPEAKER call0 1 5.9 0.1 <NA> <NA> a <NA> <NA>\n")
    real = ots.Recordings.from_rttm(labelled / "audio", tmp_path / "late.rttm")
    session = ots.SessionDataset(None, ots.Config(duration=1, speakers=1), real=real).session(0)
    assert session.segments == session.transcript.utterances == []
