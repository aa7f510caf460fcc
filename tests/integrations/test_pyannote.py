"""pyannote.audio itself trains on our batches, and computes our targets from our RTTM."""

import sys

import numpy as np
import pytest
import torch

import onthefly_sim as ots

pytestmark = pytest.mark.filterwarnings("ignore")

SESSIONS = 40
CONFIG = {"duration": 10, "speakers": [1, 3], "max_simultaneous": 2, "targets": {"format": "pyannote"}}


@pytest.fixture(scope="module")
def dataset(corpus):
    return ots.SessionDataset(corpus, CONFIG)


@pytest.fixture(scope="module")
def protocol(dataset, tmp_path_factory):
    """Exported sessions as the training files, and the first three also as the development files."""
    from pyannote.database import FileFinder
    from pyannote.database.registry import Registry

    out = ots.export_sessions(
        dataset, tmp_path_factory.mktemp("export"), SESSIONS, jobs=1, progress=False
    ).path
    (out / "few.lst").write_text("\n".join((out / "all.lst").read_text().split()[:3]))
    text = (out / "database.yml").read_text()
    development = (
        text[text.index("        train:") :].replace("train", "development").replace("all.lst", "few.lst")
    )
    (out / "both.yml").write_text(text + development)
    (registry := Registry()).load_database(out / "both.yml")
    return registry.get_protocol(
        "session_train.SpeakerDiarization.simulated", {"audio": FileFinder(registry)}
    )


@pytest.fixture
def model(protocol):
    from pyannote.audio.tasks import SpeakerDiarization

    return small_model(SpeakerDiarization(protocol, duration=10, max_speakers_per_chunk=3, num_workers=0))


def small_model(task, **options):
    from pyannote.audio.models.segmentation import PyanNet

    torch.manual_seed(0)
    return PyanNet(task=task, lstm={"hidden_size": 4, "num_layers": 1}, linear={"num_layers": 0}, **options)


def task_of(corpus, *arguments, **options):
    from onthefly_sim.integrations.pyannote import DiarizationTask

    options = {"duration": 1, "batch_size": 2, "sessions_per_epoch": 4, "val_sessions": 2} | options
    return DiarizationTask(corpus, {"duration": 8, "speakers": [3, 4]}, *arguments, **options)


def fit(model, *callbacks, resume=None, **options):
    """The trainer, and the audio that the model got in training and in validation."""
    import lightning

    heard = {True: [], False: []}
    hook = model.register_forward_pre_hook(lambda module, inputs: heard[module.training].append(inputs[0]))
    quiet = {
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    trainer = lightning.Trainer(
        accelerator="cpu", callbacks=list(callbacks), enable_checkpointing=bool(callbacks), **quiet, **options
    )
    trainer.fit(model, ckpt_path=resume, weights_only=False)
    hook.remove()
    return trainer, heard[True], heard[False]


def test_the_task_trains_validates_and_resumes_without_a_protocol(corpus, tmp_path):
    from lightning.pytorch.callbacks import ModelCheckpoint
    from pyannote.audio import Model

    model = small_model(task_of(corpus))
    before = model.sincnet.conv1d[1].weight.clone()
    trainer, trained, validated = fit(
        model, ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1), max_epochs=2
    )
    assert not torch.equal(before, model.sincnet.conv1d[1].weight)
    assert trainer.callback_metrics["DiarizationErrorRate"].isfinite()
    assert len(torch.cat(trained).unique(dim=0)) == 8
    assert torch.equal(*validated)
    assert not set(model.task.data.dataset.speakers) & set(model.task.data.val_dataset.speakers)
    resumed = small_model(task_of(corpus))
    fit(resumed, resume=tmp_path / "epoch=0.ckpt", max_epochs=2)
    assert torch.equal(resumed.classifier.weight, model.classifier.weight)
    pretrained = Model.from_pretrained(tmp_path / "epoch=1.ckpt")
    pretrained.task = task_of(corpus, seed=1)
    fit(pretrained, max_steps=1)
    assert 0 < (pretrained.classifier.weight - model.classifier.weight).abs().max() < 0.01


def test_the_task_augments_training_only_and_follows_the_models_frames_and_speakers(corpus):
    from torch_audiomentations import PolarityInversion

    task = task_of(corpus, augmentation=PolarityInversion(p=1, output_type="dict"), max_speakers_per_chunk=3)
    model = small_model(task, sincnet={"stride": 5})
    _, trained, validated = fit(model, max_epochs=1)
    for dataset, audio, sign in [
        (task.data.dataset, trained[0], -1),
        (task.data.val_dataset, validated[0], 1),
    ]:
        batch = dataset.collate([dataset.session(0), dataset.session(1)], "cpu")
        assert torch.equal(audio, sign * batch["X"])
        assert batch["y"].shape == (2, model(audio).shape[1], 3)


@pytest.mark.parametrize(
    ("simulates", "real_share", "share"), [(True, None, 0.5), (True, 0, 0), (False, None, 1)]
)
def test_a_protocol_gives_its_share_of_the_chunks_and_the_validation(
    corpus, protocol, simulates, real_share, share
):
    task = task_of(corpus if simulates else None, protocol, real_share=real_share)
    trainer, *_ = fit(small_model(task), max_epochs=1)
    assert trainer.callback_metrics["loss/val"].isfinite()
    real = [task.data.dataset.session(index).recording is not None for index in range(40)]
    assert np.mean(real) == pytest.approx(share, abs=0.06)
    files = {file["uri"]: file for file in protocol.development()}
    for session in map(task.data.val_dataset.session, range(10)):
        name, offset = session.recording
        labels = files[name]["annotation"].get_timeline().support()
        speech = sum(max(0, min(span.end, offset + 1) - max(span.start, offset)) for span in labels)
        assert 1 - session.silence == pytest.approx(speech, abs=1e-3)


def test_without_pyannote_the_error_has_the_install_line(monkeypatch):
    monkeypatch.delitem(sys.modules, "onthefly_sim.integrations.pyannote", raising=False)
    monkeypatch.setitem(sys.modules, "pyannote.audio.core.task", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'onthefly_sim\[pyannote\]'"):
        import onthefly_sim.integrations.pyannote  # noqa: F401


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
