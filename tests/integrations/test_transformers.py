"""transformers.Trainer on the stream and on its map-style view, with nothing in between."""

import json
import os

import pytest
import torch

import onthefly_sim as ots
from tests.data.training import on_two_ranks, sounds

pytestmark = pytest.mark.filterwarnings("ignore")

WAYS = {
    "stream": {},
    "endless": {},
    "workers": {"dataloader_num_workers": 2, "dataloader_persistent_workers": True},
    "each rank reads": {"accelerator_config": {"dispatch_batches": False}, "gradient_accumulation_steps": 2},
    "indexed": {},
    "no split given": {},
}
STEPS = 6


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.heard = {True: [], False: []}

    def loss(self, audio, targets):
        self.heard[self.training] += sounds(audio)
        return {"loss": (self.weight * audio.abs().mean() - targets.mean()).square(), "logits": targets}


class TransformersModel(Model):
    def forward(self, input_values, attention_mask, labels):
        return self.loss(input_values, labels)


class PlainModel(Model):
    def forward(self, audio, targets, **_):
        return self.loss(audio, targets)


def train(corpus, folder, way, name, resume=None):
    """Six steps of four sessions, in epochs of sixteen, with evaluation at every second step."""
    from transformers import Trainer, TrainingArguments

    ranks = int(os.environ.get("WORLD_SIZE", 1))
    config = ots.Config(duration=1.5, speakers=2, targets={"format": name})
    dataset = ots.SessionDataset(corpus, config, sessions_per_epoch=None if way == "endless" else 16)
    split = "train" if way == "no split given" else "validation"
    evaluation = ots.SessionDataset(corpus, config, sessions_per_epoch=4, split=split)
    options = WAYS[way] | {"label_names": ["targets"] if name == "plain" else None}
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        max_steps=STEPS,
        per_device_train_batch_size=4 // ranks // options.get("gradient_accumulation_steps", 1),
        per_device_eval_batch_size=2,
        eval_strategy="steps",
        eval_steps=2,
        save_steps=1,
        learning_rate=0.1,
        disable_tqdm=True,
        report_to=[],
        **options,
    )
    if way == "indexed":
        dataset, evaluation = dataset.indexed(4 * STEPS), evaluation.indexed()
    model = PlainModel() if name == "plain" else TransformersModel()
    trainer = Trainer(model, arguments, dataset.collate, dataset, evaluation)
    trainer.train(resume_from_checkpoint=resume and str(resume))
    losses = [entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry]
    return {
        "trained": model.heard[True],
        "evaluated": model.heard[False],
        "end": [model.weight.item(), losses[-1]],
    }


def whole_and_resumed(corpus, folder, way, name):
    """Resumed at the end of the first epoch, and inside the second."""
    whole = train(corpus, folder / "whole", way, name)
    return [
        whole,
        *(
            train(corpus, folder / "resumed", way, name, folder / f"whole/checkpoint-{step}")
            for step in (4, 5)
        ),
    ]


def check(corpus, runs_by_rank):
    config = ots.Config(duration=1.5, speakers=2)
    fixed = ots.SessionDataset(corpus, config, split="validation")
    fixed = sounds(fixed.collate([fixed.session(index) for index in range(4)], "cpu").audio)
    trained, evaluated = (
        [sound for runs in runs_by_rank for sound in runs[0][key]] for key in ("trained", "evaluated")
    )
    assert len(set(trained) - set(fixed)) == len(trained) == 4 * STEPS
    assert sorted(evaluated) == sorted(fixed * 3)
    for whole, *resumed in runs_by_rank:
        for step, run in zip((4, 5), resumed, strict=True):
            assert run["trained"] == whole["trained"][step * 4 // len(runs_by_rank) :]
            assert run["end"] == whole["end"]


@pytest.mark.parametrize(
    ("way", "name"), [*((way, "transformers") for way in WAYS), ("stream", "plain"), ("indexed", "plain")]
)
def test_one_rank_repeats_nothing_evaluates_on_fixed_sessions_and_resumes_exactly(
    corpus, tmp_path, way, name
):
    check(corpus, [whole_and_resumed(corpus, tmp_path, way, name)])


def test_two_ranks_likewise(corpus, tmp_path):
    from transformers import Trainer  # noqa: F401  Imported once, for both ranks.

    ways = [(way, "transformers") for way in ("stream", "each rank reads", "indexed")] + [
        ("workers", "plain")
    ]

    def run():
        found = [whole_and_resumed(corpus, tmp_path / f"{way} {name}", way, name) for way, name in ways]
        (tmp_path / os.environ["RANK"]).write_text(json.dumps(found))

    assert on_two_ranks(run) == [0, 0]
    for runs_by_rank in zip(*(json.loads((tmp_path / rank).read_text()) for rank in "01"), strict=True):
        check(corpus, runs_by_rank)
