"""NeMo itself takes our batches and manifests, and computes our targets from our RTTM."""

import numpy as np
import pytest
import torch

import onthefly_sim as ots

pytestmark = pytest.mark.consumers


def exported(corpus, out, count, **settings):
    dataset = ots.SessionDataset(corpus, ots.Config(**settings))
    ots.export_sessions(dataset, out, count, jobs=1, progress=False)
    return dataset.collate([dataset.session(index) for index in range(count)]).to("cpu")


def train_one_step(model, corpus, config):
    """Whether a step under Lightning changed the weights and left them finite."""
    import lightning.pytorch as pl

    before = torch.nn.utils.parameters_to_vector(model.parameters()).clone()
    trainer = pl.Trainer(accelerator="cpu", max_steps=1, logger=False, enable_checkpointing=False)
    model.set_trainer(trainer)
    data = ots.SessionDataModule(corpus, config, batch_size=2, sessions_per_epoch=2, val_sessions=0)
    trainer.fit(model, data.train_dataloader())
    after = torch.nn.utils.parameters_to_vector(model.parameters())
    return bool(after.isfinite().all()) and not torch.equal(before, after)


def module(name, **values):
    return {"_target_": f"nemo.collections.asr.{name}", **values}


def preprocessor():
    return module(
        "modules.AudioToMelSpectrogramPreprocessor",
        features=80,
        window_stride=0.01,
        pad_to=0,
        sample_rate=16000,
    )


def test_sortformer_trains_a_step(corpus):
    from nemo.collections.asr.models import SortformerEncLabelModel
    from omegaconf import OmegaConf

    settings = {
        "sample_rate": 16000,
        "max_num_of_spks": 4,
        "pil_weight": 0.5,
        "ats_weight": 0.5,
        "model_defaults": {"fc_d_model": 32, "tf_d_model": 16},
        "preprocessor": preprocessor(),
        "encoder": module(
            "modules.ConformerEncoder",
            feat_in=80,
            n_layers=1,
            d_model=32,
            subsampling="dw_striding",
            subsampling_factor=8,
            subsampling_conv_channels=8,
        ),
        "sortformer_modules": module(
            "modules.sortformer_modules.SortformerModules", num_spks=4, fc_d_model=32, tf_d_model=16
        ),
        "transformer_encoder": module(
            "modules.transformer.transformer_encoders.TransformerEncoder",
            num_layers=1,
            hidden_size=16,
            inner_size=32,
        ),
        "loss": module("losses.bce_loss.BCELoss", weight=None, reduction="mean"),
        "optim": {"name": "adamw", "lr": 1e-3},
    }
    model = SortformerEncLabelModel(OmegaConf.create(settings))
    config = ots.Config(duration=20, speakers=[2, 4], targets={"format": "sortformer"})
    assert train_one_step(model, corpus, config)

    audio, lengths, targets, _ = next(
        iter(ots.SessionLoader(ots.SessionDataset(corpus, config), 2, 0, "cpu"))
    )
    assert model(audio_signal=audio, audio_signal_length=lengths).shape == targets.shape


def test_frame_vad_trains_a_step(corpus):
    from nemo.collections.asr.models import EncDecFrameClassificationModel
    from omegaconf import OmegaConf

    block = {"filters": 16, "repeat": 1, "kernel": [11], "stride": [2], "dilation": [1]}
    block |= {"dropout": 0.0, "residual": False}
    settings = {
        "sample_rate": 16000,
        "labels": ["0", "1"],
        "preprocessor": preprocessor(),
        "encoder": module("modules.ConvASREncoder", feat_in=80, activation="relu", jasper=[block]),
        "decoder": {
            "_target_": "nemo.collections.common.parts.MultiLayerPerceptron",
            "hidden_size": 16,
            "num_classes": 2,
            "num_layers": 1,
            "log_softmax": False,
        },
        "optim": {"name": "adamw", "lr": 1e-3},
    }
    model = EncDecFrameClassificationModel(OmegaConf.create(settings))
    assert train_one_step(model, corpus, ots.Config(duration=10, targets={"format": "nemo_vad"}))


@pytest.mark.parametrize(
    ("duration", "subsampling"), [(90, 8), ([3, 12], 8), ([3, 12], 4), (10, 3), (10, 2)], ids=str
)
def test_lhotse_based_dataset_gives_our_batch_from_our_manifest(corpus, tmp_path, duration, subsampling):
    from lhotse import CutSet
    from nemo.collections.asr.data.audio_to_diar_label_lhotse import LhotseAudioToSpeechE2ESpkDiarDataset
    from nemo.collections.common.data.lhotse.nemo_adapters import LazyNeMoIterator

    targets = {"format": "sortformer", "frame_shift": subsampling / 100}
    ours = exported(corpus, tmp_path, 40, duration=duration, speakers=[1, 4], targets=targets)
    dataset = LhotseAudioToSpeechE2ESpkDiarDataset({"num_speakers": 4, "subsampling_factor": subsampling})
    nemo_cuts = CutSet(LazyNeMoIterator(tmp_path / "nemo/manifest.jsonl"))
    for cuts in (nemo_cuts, CutSet.from_file(tmp_path / "lhotse/cuts.jsonl.gz")):
        audio, lengths, labels, label_lengths = dataset[cuts.to_eager()]
        assert torch.equal(lengths.long(), ours.lengths)
        assert torch.equal(label_lengths, ours.target_lengths)
        assert torch.equal(labels, ours.targets)
        assert (audio - ours.audio).abs().max() <= 2**-16


def test_soft_targets(corpus, tmp_path):
    from lhotse import CutSet
    from nemo.collections.asr.parts.utils.asr_multispeaker_utils import speaker_to_target

    ours = exported(
        corpus, tmp_path, 20, duration=60, crop=20, targets={"format": "sortformer", "soft": True}
    )
    for row, cut in enumerate(CutSet.from_file(tmp_path / "lhotse/cuts.jsonl.gz")):
        cut.rttm_filepath = str(tmp_path / f"rttm/{cut.id}.rttm")
        theirs = speaker_to_target(cut, num_speakers=4, boundary_segments=True, soft_label=True)
        torch.testing.assert_close(ours.targets[row], theirs, atol=1e-6, rtol=0)


def test_native_dataset_reads_our_manifest(corpus, tmp_path):
    """It rounds times to milliseconds first, so it is given RTTM that has been moved onto its 10 ms grid."""
    from nemo.collections.asr.data.audio_to_diar_label import AudioToSpeechE2ESpkDiarDataset
    from nemo.collections.asr.parts.preprocessing.features import FilterbankFeatures, WaveformFeaturizer

    ours = exported(corpus, tmp_path, 20, duration=90, targets={"format": "sortformer"})
    dataset = AudioToSpeechE2ESpkDiarDataset(
        manifest_filepath=str(tmp_path / "nemo/manifest.jsonl"),
        # Only the first and last frame can be exactly half active, where this dataset says yes.
        soft_label_thres=0.5001,
        session_len_sec=90,
        num_spks=4,
        featurizer=WaveformFeaturizer(sample_rate=16000),
        fb_featurizer=FilterbankFeatures(sample_rate=16000),
        window_stride=0.01,
        global_rank=0,
        soft_targets=False,
        device="cpu",
    )

    def theirs():
        return dataset.eesd_train_collate_fn([dataset[index] for index in range(len(dataset))])

    audio, _, labels, _ = theirs()
    assert (audio - ours.audio).abs().max() <= 2**-16
    differing = (labels != ours.targets).float().mean().item()
    print(f"Frames that differ before the times are on NeMo's grid: {differing:.4%}")
    assert differing < 1e-3

    for path in (tmp_path / "rttm").iterdir():
        lines = [line.split() for line in path.read_text().splitlines()]
        for fields in lines:
            start, end = int(float(fields[3]) * 100), int(round(float(fields[3]) + float(fields[4]), 8) * 100)
            # Well inside each step, which no rounding moves out of it.
            fields[3:5] = f"{(start + 0.4) / 100:.3f}", f"{(end - start) / 100:.3f}"
        path.write_text("".join(" ".join(fields) + "\n" for fields in lines))
    assert torch.equal(theirs()[2], ours.targets)


def test_segment_manifest_from_ours(corpus, tmp_path):
    from nemo.collections.asr.parts.utils.manifest_utils import create_segment_manifest, read_manifest

    exported(corpus, tmp_path, 2, duration=60)
    create_segment_manifest(f"{tmp_path}/nemo/manifest.jsonl", f"{tmp_path}/steps.json", 0.5, 0.25, 50, 3)
    assert len({entry["audio_filepath"] for entry in read_manifest(tmp_path / "steps.json")}) == 2


def test_frame_vad_labels(corpus, tmp_path):
    from nemo.collections.asr.parts.utils.vad_utils import get_frame_labels, merge_intervals

    ours = exported(corpus, tmp_path, 60, duration=90, targets={"format": "nemo_vad"})
    for labels, path in zip(ours[2], sorted((tmp_path / "rttm").iterdir()), strict=True):
        # NeMo's own RTTM reader for VAD passes arguments that current pandas refuses.
        rows = [line.split() for line in path.read_text().splitlines()]
        segments = merge_intervals([[float(row[3]), float(row[3]) + float(row[4])] for row in rows])
        theirs = get_frame_labels(segments, 0.02, 0.0, 90.0, as_str=False)
        np.testing.assert_array_equal(labels, theirs)
