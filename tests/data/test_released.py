"""Release 0.1.0 wrote the config, loader state, checkpoints and export in tests/released, with seed 3."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import onthefly_sim as ots
from onthefly_sim.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore")

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def dataset():
    return ots.SessionDataset(
        ots.Corpus.open(RELEASED / "store"), ots.Config.load(RELEASED / "config.yaml"), 3, 8
    )


def test_a_loader_state_resumes_with_the_sessions_that_came_next(dataset):
    saved = json.loads((RELEASED / "loader_state.json").read_text())
    loader = ots.SessionLoader(dataset, 2)
    loader.load_state_dict(saved["state"])
    batch = next(iter(loader))
    assert (batch.epoch, batch.index.tolist()) == (1, [2, 3])
    assert [list(map(list, dataset.session(index, 1).segments)) for index in (2, 3)] == saved["next_segments"]


@pytest.mark.parametrize(("name", "first"), [("datamodule", 12), ("session_loader", 16), ("data_loader", 16)])
def test_a_lightning_checkpoint_resumes_at_its_position(dataset, name, first):
    import pytorch_lightning as pl

    trained = []

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch):
            trained.extend(batch.audio)
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    data = {
        # That run held no speakers out, so this one must not either.
        "datamodule": lambda: ots.SessionDataModule(dataset.corpus, dataset.config, 2, 8, 3),
        "session_loader": lambda: ots.SessionLoader(dataset, 2),
        "data_loader": lambda: torch.utils.data.DataLoader(dataset, 2, collate_fn=dataset.collate),
    }[name]()
    trainer = pl.Trainer(accelerator="cpu", max_epochs=3, barebones=True)
    trainer.fit(Model(), data, ckpt_path=RELEASED / f"{name}.ckpt", weights_only=True)
    assert torch.equal(torch.stack(trained), dataset.collate(list(dataset.indexed(24))[first:], "cpu").audio)


def export(out, *options):
    return main(
        [
            "export",
            str(RELEASED / "store"),
            str(out),
            "--seed=3",
            "--audio-format=flac",
            "--jobs=1",
            f"--config={out}/config.yaml",
            *options,
        ]
    )


def test_an_export_goes_on_in_its_own_split_and_keeps_its_files(tmp_path, capsys):
    out = shutil.copytree(RELEASED / "export", tmp_path / "export")
    assert export(out, "--sessions=3") == 0
    assert "Wrote 1 sessions of the train split and kept 2" in capsys.readouterr().out
    assert len((out / "kaldi/wav.scp").read_text().splitlines()) == 3
    for file in (RELEASED / "export").glob("*/session-*"):
        assert (out / file.parent.name / file.name).read_bytes() == file.read_bytes()
    assert export(out, "--split=test") == 1
    assert "another split" in capsys.readouterr().err


def test_an_export_whose_sessions_this_version_would_not_make_is_refused(tmp_path, capsys):
    out = shutil.copytree(RELEASED / "export", tmp_path / "export")
    shutil.copy(out / "rttm/session-000001.rttm", out / "rttm/session-000000.rttm")
    assert export(out, "--sessions=3") == 1
    assert "version 0.1.0, which made other sessions" in capsys.readouterr().err
    assert len(list((out / "audio").iterdir())) == 2
