import numpy as np
import pytest
import torch

from onthefly_sim.labels.transcript import Transcript, Utterance, Word
from recipes.common.cli import run
from recipes.ts_asr.model import TargetSpeakerWhisper
from recipes.ts_asr.scoring import WordErrors
from recipes.ts_asr.whisper import Whisper


@pytest.mark.parametrize("config", ["small", "full"])
def test_training_moves_the_encoder_and_not_the_decoder(config, whisper, arguments, tmp_path):
    cli = run(
        TargetSpeakerWhisper,
        ["fit", *arguments(f"ts_asr/{config}.yaml", out=tmp_path, model__whisper=whisper)],
    )
    before, after = (
        Whisper(whisper).state_dict(),
        TargetSpeakerWhisper.load(tmp_path / "last.ckpt").whisper.state_dict(),
    )
    moved = [name for name in before if not torch.equal(before[name], after[name])]
    assert {name.split(".")[0] for name in moved} == {"pretrained", "conditioning"}
    assert not any("decoder" in name or "proj_out" in name for name in moved)
    if config == "small":
        scores = cli.trainer.test(cli.model, cli.datamodule, verbose=False)[0]
        assert min(scores["tcpwer"], scores["masked_whisper_tcpwer"]) >= 1
        cli.model.whisper.decode = lambda encoded, most_tokens: [""] * len(encoded)
        silenced = cli.trainer.test(cli.model, cli.datamodule, verbose=False)[0]
        assert silenced == {"tcpwer": 1, "masked_whisper_tcpwer": scores["masked_whisper_tcpwer"]}


def test_a_decoder_rate_frees_the_decoder(whisper):
    groups = TargetSpeakerWhisper(whisper, decoder_rate=1e-5).parameter_groups()
    assert [all(weight.requires_grad for weight in group["params"]) for group in groups] == [True] * 3


def test_with_the_target_alone_it_starts_as_plain_whisper(whisper):
    model, audio = Whisper(whisper), torch.randn(1, 480_000) / 10
    features = model.extractor(audio.numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    expected = model.pretrained.model.encoder(features).last_hidden_state
    target, other = (torch.eye(4)[None, :, kind, None].expand(1, 4, 1500) for kind in (1, 2))
    for mask, is_same in ((None, True), (target, True), (other, False)):
        *_, encoded = model.encode(model.embed(audio), mask)
        assert torch.allclose(encoded, expected, atol=1e-5) == is_same


def test_the_loss_is_whispers_own_on_the_text(whisper):
    model, encoded = Whisper(whisper), torch.randn(1, 50, 16)
    text = model.tokenizer(" ab", add_special_tokens=False).input_ids
    expected = model.pretrained(
        encoder_outputs=(encoded,),
        decoder_input_ids=torch.tensor([model.prompt + text]),
        labels=torch.tensor([[-100] * 3 + text + [model.end]]),
    ).loss
    assert model.loss(encoded, ["AB"]).item() == pytest.approx(expected.item())


def test_words_count_only_near_their_time():
    said = [
        Utterance(who, start, start + 1, [Word(who, start, start + 1, text)])
        for who, start, text in (("a", 0, "ONE"), ("b", 2, "TWO"), ("a", 20, "SIX"))
    ]
    activity = np.zeros((2, 1500))
    activity[0, :50] = activity[1, 100:150] = activity[0, 1000:1050] = 1
    for texts, shift, rate in (
        (["one six", "two"], 0, 0),
        (["one ten", "two"], 0, 1 / 3),
        (["one six", "two"], 400, 2),
    ):
        errors = WordErrors(str.lower)
        errors.add(Transcript("s", ("a", "b"), said), texts, np.roll(activity, shift, axis=1))
        assert errors.rate == pytest.approx(rate)
