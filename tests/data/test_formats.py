import contextlib

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

import onthefly_sim as ots
from onthefly_sim.data.batch import KeyedBatch
from onthefly_sim.labels.formats import FORMATS


def dataset_of(corpus, name, **settings):
    settings = {"duration": [3, 5], "speakers": [1, 3], "targets": {"format": name}} | settings
    return ots.SessionDataset(corpus, ots.Config(**settings), sessions_per_epoch=4)


def first_batch(dataset, device="cpu"):
    return dataset.collate([dataset.session(index) for index in range(4)], device).to("cpu")


def tensors(batch):
    return list(batch.values() if isinstance(batch, KeyedBatch) else batch)


def assert_same(batch, other):
    assert type(batch) is type(other)
    assert torch.equal(batch.index, other.index)
    assert batch.transcripts == other.transcripts
    for one, two in zip(tensors(batch), tensors(other), strict=True):
        assert torch.equal(one, two)


@pytest.mark.parametrize("name", FORMATS)
def test_every_route_gives_the_same_batch(corpus, name):
    dataset = dataset_of(corpus, name)
    dataset.set_epoch(0)
    batch = first_batch(dataset)
    assert_same(batch, batch.to("cpu").to("cpu"))
    [through_workers] = ots.SessionLoader(dataset, 4, num_workers=1, device="cpu", persistent_workers=False)
    assert_same(batch, through_workers)
    [plain_loader] = DataLoader(dataset, 4, num_workers=1, collate_fn=dataset.collate)
    assert_same(batch, plain_loader.to("cpu"))
    assert torch.equal(batch.audio, first_batch(dataset_of(corpus, "plain")).audio)
    packed = first_batch(dataset, device="cuda")
    assert [tensor.shape for tensor in tensors(packed)] == [tensor.shape for tensor in tensors(batch)]


@pytest.mark.parametrize("name", FORMATS)
def test_layouts_read_no_value_back(corpus, name, monkeypatch):
    """Tensors on the meta device have no values, so whatever would wait for a GPU fails there."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    dataset = dataset_of(corpus, name)
    batch = dataset.collate([dataset.session(0)]).to("meta")
    assert {tensor.device.type for tensor in tensors(batch.to("meta"))} == {"meta"}


def test_pyannote_and_nemo_vad_types(corpus):
    batch = first_batch(dataset_of(corpus, "pyannote", duration=10))
    assert {key: (value.dtype, value.shape) for key, value in batch.items()} == {
        "X": (torch.float32, (4, 1, 160_000)),
        "y": (torch.uint8, (4, 589, 3)),
    }
    batch = first_batch(dataset_of(corpus, "nemo_vad", duration=10))
    _, _, labels, counts = batch
    assert (labels.dtype, labels.shape, counts.tolist()) == (torch.int64, (4, 500), [500] * 4)
    assert torch.equal(labels, batch.vad.long())


def test_lhotse_layout_is_that_of_its_dataset(corpus, tmp_path):
    from lhotse import CutSet, Fbank, NumpyFilesWriter
    from lhotse.dataset import DiarizationDataset

    dataset = dataset_of(corpus, "lhotse", duration=5)
    sessions, ours = [dataset.session(index) for index in range(4)], first_batch(dataset)
    cuts = CutSet.from_cuts(session.to_cut() for session in sessions)
    cuts = cuts.compute_and_store_features(
        Fbank(), tmp_path, storage_type=NumpyFilesWriter, progress_bar=False
    )
    theirs = DiarizationDataset(cuts)[cuts]
    assert list(ours) == list(theirs)
    torch.testing.assert_close(ours["features"], theirs["features"], atol=1e-3, rtol=0)
    assert ours["features_lens"].tolist() == theirs["features_lens"].tolist()
    for row, session in enumerate(sessions):
        by_name = [*np.argsort(session.speakers), *range(len(session.speakers), 3)]
        assert torch.equal(ours["speaker_activity"][row, by_name], theirs["speaker_activity"][row].float())


def test_lhotse_padding_is_ignored(corpus):
    batch = first_batch(dataset_of(corpus, "lhotse"))
    for activity, count in zip(batch["speaker_activity"], batch["features_lens"], strict=True):
        assert (activity[:, count:] == -100).all()
        assert (activity[0, :count] >= 0).all()


@pytest.mark.parametrize(("duration", "padded"), [([3, 5], 30), (30, 30), (31, 60)])
def test_dicow_has_an_example_for_each_speaker(corpus, duration, padded):
    dataset = dataset_of(corpus, "dicow", duration=duration)
    batch, sessions = first_batch(dataset), [dataset.session(index) for index in range(4)]
    examples = [(row, column) for row in range(4) for column in range(len(sessions[row].speakers))]
    assert list(zip(batch["row"].tolist(), batch["column"].tolist(), strict=True)) == examples
    assert batch["audio"].shape == (len(examples), padded * 16_000)
    for (row, column), audio, mask in zip(examples, batch["audio"], batch["stno_mask"], strict=True):
        session = sessions[row]
        assert torch.equal(audio[: session.length], batch.audio[row, : session.length])
        active = np.zeros((3, padded * 16_000))
        for who, start, end in session.timeline:
            active[who, start:end] = 1
        shares = active.reshape(3, -1, 320).mean(2)
        d, q = shares[column], np.prod([1 - shares[who] for who in range(3) if who != column], axis=0)
        np.testing.assert_allclose(mask, [(1 - d) * q, d * q, (1 - d) * (1 - q), d * (1 - q)], atol=1e-6)
        own = [word.text for word in session.words if word.speaker == session.speakers[column]]
        assert batch.transcripts[row].text_of(column) == " ".join(own)


def test_dicow_on_a_silent_crop(corpus):
    dataset = dataset_of(corpus, "dicow", duration=20, crop=0.2, silence=0.8)
    silent = next(session for session in map(dataset.session, range(50)) if not session.speakers)
    batch = dataset.collate([silent]).to("cpu")
    assert batch["stno_mask"].mean(2).tolist() == [[1, 0, 0, 0]]
    assert batch.transcripts[0].text_of(0) == ""


def test_transcripts_only_when_asked(corpus, monkeypatch):
    dataset = dataset_of(corpus, "plain", targets={"transcripts": True})
    assert first_batch(dataset).transcripts == [dataset.session(index).transcript for index in range(4)]
    monkeypatch.delattr(type(corpus.stores[0]), "text")
    assert first_batch(dataset_of(corpus, "plain")).transcripts is None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["nemo_vad", "pyannote", "dicow"])
@pytest.mark.parametrize("precision", ["32-true", "bf16-true"])
def test_lightning_delivers_the_layout(corpus, name, precision):
    seen = []

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch):
            seen.append(batch)
            self.log("needs_a_batch_size", 1.0, on_epoch=True)
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    trainer = pl.Trainer(
        accelerator="cpu", max_epochs=1, precision=precision, callbacks=[ots.SessionMonitor()], **quiet
    )
    dataset = dataset_of(corpus, name)
    trainer.fit(Model(), ots.SessionLoader(dataset, 4))
    assert_same(seen[0], first_batch(dataset))
    assert trainer.callback_metrics["data/silence"].item() == pytest.approx(
        seen[0].ratios[:, 0].mean().item(), abs=0.01
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"], ids=["mixed", "packed"])
@pytest.mark.parametrize("name", FORMATS)
def test_assigned_audio_shows_in_every_format(corpus, name, device):
    dataset = dataset_of(corpus, name)
    sessions = [dataset.session(index) for index in range(2)]
    loud, before, after = (dataset.collate(sessions, device) for _ in range(3))
    loud, after = loud.to("cpu"), after.to("cpu")
    for batch in (before, after):
        batch.audio = batch.audio * 0.5
        assert len(batch) == len(list(batch))
        moved = batch.to("cpu")
        assert (moved.size, len(moved)) == (2, len(list(moved)))
        assert torch.equal(moved.audio, loud.audio * 0.5)
        if name == "lhotse":
            assert (tensors(moved)[0] - tensors(loud)[0]).min().item() == pytest.approx(
                np.log(0.25), abs=1e-3
            )
        else:
            assert torch.equal(tensors(moved)[0], tensors(loud)[0] * 0.5)


def test_items_can_be_set_and_popped_and_passed_by_name(corpus):
    batch = first_batch(dataset_of(corpus, "pyannote"))
    batch["X"], labels = batch["X"] + 1, batch.pop("y")
    batch["weight"] = torch.ones(4)
    moved = batch.to("cpu")
    assert list(moved) == ["X", "weight"]
    assert torch.equal(moved["X"][:, 0], batch.audio + 1)
    assert torch.equal(labels, batch.targets.byte())
    plain = first_batch(dataset_of(corpus, "plain", stems=True))
    assert torch.equal((lambda stems, **_: stems)(**plain), plain.stems)
    assert plain.anechoic is None


def test_the_transformers_format_has_the_frames_of_wav2vec2(corpus):
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    batch = first_batch(dataset_of(corpus, "transformers"))
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "conv_dim": [2] * 7}
    model = Wav2Vec2Model(Wav2Vec2Config(**sizes))
    assert batch["attention_mask"].sum(1).tolist() == batch.lengths.tolist()
    for audio, length, frames in zip(batch["input_values"], batch.lengths, batch.target_lengths, strict=True):
        assert model.feature_extractor(audio[None, :length]).shape[2] == frames
    assert batch["labels"].shape == (4, batch.target_lengths.max(), 3)


def test_a_users_format_and_frame_target_come_through_workers(corpus, monkeypatch):
    # So that the format is taken out again afterwards.
    monkeypatch.setitem(FORMATS, "mine", FORMATS["plain"]._replace(arrange=None))

    @ots.batch_format("mine", frame_shift=0.1, rule="centre")
    def mine(batch):
        return {"waveform": batch.audio, "activity": batch.targets.transpose(1, 2)}

    @ots.frame_target("overlapped")
    def overlapped(session, grid):
        return grid.activity(session.timeline.active(2), session)[:, 0]

    dataset = dataset_of(
        corpus, "mine", overlap=0.3, targets={"format": "mine", "extra": ["overlapped", "words"]}
    )
    [batch] = ots.SessionLoader(dataset, 4, num_workers=1, device="cpu", persistent_workers=False)
    assert set(batch) == {"waveform", "activity", "overlapped", "words"}
    assert batch.overlapped.any()
    assert torch.equal(batch["overlapped"].bool(), batch["activity"].sum(1) > 1)
    assert batch.words.shape == batch.targets.shape
    assert batch.words.any()
    assert (batch.words <= batch.targets).all()


def test_mistakes_in_a_users_format_or_frame_target_are_named(corpus):
    ots.frame_target("short")(lambda session, grid: np.zeros(3))
    ots.frame_target("vad")(lambda session, grid: grid.activity(session.timeline, session))
    for targets, message in [
        ({"format": "pyanote"}, "did you mean 'pyannote'"),
        ({"extra": ["nothing"]}, "register your own first, with ots.frame_target"),
        ({"extra": ["short"]}, r"'short' gave float64 \[3\]"),
        ({"extra": ["vad"]}, "its own 'vad'"),
    ]:
        with pytest.raises(ots.ConfigError, match=message):
            dataset_of(corpus, "plain", targets=targets)
    with pytest.raises(ots.ConfigError, match="built in"):
        ots.batch_format("plain")(tuple)


def test_a_sound_labelled_as_a_target_gets_one(corpus):
    sounds = {"breath": {"source": "generated:breaths", "per_minute": 30, "label": "target"}}
    dataset = dataset_of(corpus, "plain", duration=10, sounds=sounds, targets={"soft": True})
    batch = first_batch(dataset)
    seconds = np.zeros((4, 3))
    for row in range(4):
        for column, start, end in dataset.session(row).sound_timeline("breath").bridged():
            seconds[row, column] += (end - start) / 16_000
    assert seconds.any()
    np.testing.assert_allclose(batch.breath.sum(1) * 0.08, seconds, atol=1e-4)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_carries_all_signals_and_sessions_without_speech(corpus, name):
    settings = {"speakers": {0: 1, 2: 1}, "stems": True, "enrollment": 1}
    batch, plain = (first_batch(dataset_of(corpus, one, **settings)) for one in (name, "plain"))
    assert sorted(set(batch.vad.any(1).tolist())) == [False, True]
    for signal in ("audio", "stems", "noise", "enrollment"):
        assert torch.equal(getattr(batch, signal), getattr(plain, signal))
    if name == "dicow":
        for enrollment, row, column in zip(batch["enrollment"], batch["row"], batch["column"], strict=True):
            assert torch.equal(enrollment, plain.enrollment[row, column])
