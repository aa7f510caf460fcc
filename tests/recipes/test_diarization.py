from itertools import permutations

import pytest
import torch
import torch.nn.functional as F

import onthefly_sim as ots
from recipes.common.cli import run
from recipes.diarization.commands import predict, score
from recipes.diarization.losses import affinity_loss, sort_and_permutation_losses
from recipes.diarization.model import Sortformer
from recipes.diarization.scoring import Scores, to_segments


@pytest.fixture(scope="module")
def checkpoint(arguments, tmp_path_factory):
    out = tmp_path_factory.mktemp("diarization")
    run(Sortformer, ["fit", *arguments("diarization/small.yaml", out=out)])
    return out / "last.ckpt"


def test_predicted_rttm_is_scored(checkpoint, labelled, tmp_path):
    predict(checkpoint, labelled / "audio", tmp_path)
    scores = score(tmp_path, labelled / "reference.rttm")
    assert scores["der"] > 0
    assert scores["der"] == pytest.approx(
        scores["missed_detection"] + scores["false_alarm"] + scores["confusion"]
    )


@pytest.mark.parametrize(("config", "least", "most"), [("joint", 0.4, 0.6), ("then_real", 1, 1)])
def test_real_conversations_join_in(config, least, most, checkpoint, arguments, labelled, tmp_path):
    options = arguments(
        "diarization/small.yaml",
        f"diarization/{config}.yaml",
        out=tmp_path,
        start_from=checkpoint,
        model__learning_rate=0.0,
        data__batch_size=6,
        data__real_audio=labelled / "audio",
        data__real_rttm=labelled / "reference.rttm",
        seed_everything=1,
    )
    cli = run(Sortformer, ["fit", *options])
    is_real = [cli.datamodule.dataset.session(index).recording is not None for index in range(100)]
    assert least <= sum(is_real) / 100 <= most
    assert torch.equal(cli.model.voice.weight, Sortformer.load(checkpoint).voice.weight)


def test_the_full_config_runs_and_keeps_speakers_apart(arguments, tmp_path):
    cli = run(Sortformer, ["fit", *arguments("diarization/full.yaml", out=tmp_path, model__layers=1)])
    data = cli.datamodule
    names = [name for part in (data.dataset, data.val_dataset, data.test_dataset) for name in part.speakers]
    assert len(names) == len(set(names)) == 16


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
    assert affinity_loss(targets.flip(2), targets).item() == pytest.approx(0, abs=1e-6)
    assert affinity_loss(logits, targets) > 0.05


def test_perfect_logits_give_the_reference_within_half_a_frame(voices):
    config = ots.Config(duration=10, speakers=2, targets={"format": "sortformer"})
    dataset = ots.SessionDataset(ots.Corpus.open(voices), config)
    for session in map(dataset.session, range(5)):
        found = to_segments(dataset.collate([session]).targets[0] - 0.5, 10)
        boundaries = torch.tensor([segment[1:] for segment in session.segments]).flatten()
        assert found
        assert all((boundaries - time).abs().min() <= 0.051 for segment in found for time in segment[1:])


def test_der_by_hand():
    scores = Scores()
    scores.add([("a", 0, 6), ("b", 4, 8)], [("x", 0, 6), ("y", 5, 8)], [(0, 10)])
    result = scores.result()
    assert result["der"] == pytest.approx(1 / 10)
    assert result["der_collar"] == pytest.approx(0.75 / 8)
    assert result["one_speaker_der"] == pytest.approx(4 / 10)
