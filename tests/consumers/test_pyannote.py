"""pyannote.audio itself trains on our batches, and computes our targets from our RTTM."""

import numpy as np
import pytest
import torch

import onthefly_sim as ots

pytestmark = pytest.mark.consumers

SESSIONS = 100
CONFIG = {"duration": 10, "speakers": [1, 3], "max_simultaneous": 2, "targets": {"format": "pyannote"}}


@pytest.fixture(scope="module")
def dataset(corpus):
    return ots.SessionDataset(corpus, CONFIG)


@pytest.fixture
def model(dataset, tmp_path):
    from pyannote.audio.models.segmentation import PyanNet
    from pyannote.audio.tasks import SpeakerDiarization
    from pyannote.database.protocol import SpeakerDiarizationProtocol
    from pyannote.database.util import load_rttm, load_uem

    ots.export_sessions(dataset, tmp_path, SESSIONS, jobs=1, progress=False)

    class Exported(SpeakerDiarizationProtocol):
        def train_iter(self):
            for uri in sorted(path.stem for path in (tmp_path / "rttm").iterdir()):
                yield {
                    "uri": uri,
                    "database": "exported",
                    "subset": "train",
                    "scope": "file",
                    "audio": tmp_path / f"audio/{uri}.wav",
                    "annotation": load_rttm(tmp_path / f"rttm/{uri}.rttm")[uri],
                    "annotated": load_uem(tmp_path / f"uem/{uri}.uem")[uri],
                }

    protocol = Exported()
    protocol.name = "exported"
    return PyanNet(task=SpeakerDiarization(protocol, duration=10, max_speakers_per_chunk=3, num_workers=0))


def test_pyannet_trains_a_step(model, dataset):
    import lightning.pytorch as pl

    before = model.sincnet.conv1d[1].weight.clone()
    trainer = pl.Trainer(
        accelerator="cpu", max_steps=1, limit_val_batches=0, logger=False, enable_checkpointing=False
    )
    trainer.fit(model, ots.SessionLoader(dataset, batch_size=2))
    assert trainer.callback_metrics["loss/train"].isfinite()
    assert not torch.equal(before, model.sincnet.conv1d[1].weight)


def test_targets_equal_those_of_its_task(model, dataset, monkeypatch):
    model.prepare_data()
    model.setup()
    # Its audio reader needs FFmpeg, and plays no part in the labels.
    monkeypatch.setattr(model.audio, "crop", lambda *_, **__: (torch.zeros(1, 160_000), 16_000))
    theirs = model.task.collate_y([model.task.prepare_chunk(file, 0.0, 10.0) for file in range(SESSIONS)])
    ours = dataset.collate([dataset.session(index) for index in range(SESSIONS)]).to("cpu")["y"]
    assert ours.dtype == theirs.dtype
    for own, other in zip(ours, theirs, strict=True):
        # Its columns are in no set order.
        np.testing.assert_array_equal(sorted(own.T.tolist()), sorted(other.T.tolist()))


def test_frame_counts(model):
    grid = ots.Config(**CONFIG).targets.grid
    for samples in range(991, 200_000, 89):
        assert grid.count(samples, 16_000) == model.num_frames(samples)
