"""Trainers by loaders by events. Judged by the audio alone: no session repeats, and none crosses splits."""

import copy
import itertools
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import accelerate
import lightning
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import onthefly_sim as ots
from tests.data.training import on_two_ranks, sounds

pytestmark = pytest.mark.filterwarnings("ignore")

CONFIG = ots.Config(duration=1.5, speakers=2)
SESSIONS, VALIDATION_SESSIONS, BATCH_SIZE = 16, 4, 2
RANKS = lambda: int(os.environ.get("WORLD_SIZE", 1))  # noqa: E731

LOADERS = {
    "SessionLoader": lambda data: ots.SessionLoader(data, BATCH_SIZE, device="cpu"),
    "DataLoader": lambda data: DataLoader(data, BATCH_SIZE, collate_fn=data.collate),
    "persistent workers": lambda data: DataLoader(
        data, BATCH_SIZE, collate_fn=data.collate, num_workers=2, persistent_workers=True
    ),
    "StatefulDataLoader": lambda data: StatefulDataLoader(data, BATCH_SIZE, collate_fn=data.collate),
}


@dataclass
class OwnLoop:
    """A job with datasets of its own. `fit` trains, validates after each pass, and returns a checkpoint."""

    corpus: ots.Corpus
    make_loader: object
    folder: Path
    sessions: int | None = SESSIONS
    trained: list = field(default_factory=list)
    validated: list = field(default_factory=list)

    val_split = "validation"

    def start(self):
        self.dataset = ots.SessionDataset(self.corpus, CONFIG, 0, self.sessions)
        self.val_dataset = ots.SessionDataset(self.corpus, CONFIG, 0, VALIDATION_SESSIONS, self.val_split)
        self.new_loaders()

    def new_loaders(self):
        self.loader, self.val_loader = (
            self.prepare(self.make_loader(one)) for one in (self.dataset, self.val_dataset)
        )

    def prepare(self, loader):
        return loader

    @property
    def stateful(self):
        return self.loader if hasattr(self.loader, "state_dict") else self.dataset

    def fit(self, passes=1, batches=None):
        for _ in range(passes):
            for batch in itertools.islice(self.loader, batches):
                self.trained += sounds(batch.audio)
            self.validated.append([sound for batch in self.val_loader for sound in sounds(batch.audio)])

    def fit_and_save(self, batches, checkpoint):
        if checkpoint:
            self.stateful.load_state_dict(checkpoint)
        self.fit(batches=batches)
        return copy.deepcopy(self.stateful.state_dict())


class Fabric(OwnLoop):
    def prepare(self, loader):
        fabric = lightning.Fabric(accelerator="cpu", devices=RANKS())
        fabric.launch()
        return fabric.setup_dataloaders(loader) if isinstance(loader, DataLoader) else loader

    @property
    def stateful(self):
        return self.dataset


class Accelerate(Fabric):
    """Its default: one rank reads, and sends the others their parts."""

    dispatch_batches = None

    def prepare(self, loader):
        options = accelerate.DataLoaderConfiguration(dispatch_batches=self.dispatch_batches)
        return accelerate.Accelerator(cpu=True, dataloader_config=options).prepare(loader)


class AccelerateOnEachRank(Accelerate):
    dispatch_batches = False


class Lightning(OwnLoop):
    """It gets a second training dataset to validate on, with the same seed."""

    val_split = "train"

    def fit(self, passes=1, batches=None, checkpoint=None, **options):
        job = self

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.ones(1))

            def training_step(self, batch):
                job.trained += sounds(batch.audio)
                return self.weight.sum()

            def on_validation_start(self):
                job.validated.append([])

            def validation_step(self, batch):
                job.validated[-1] += sounds(batch.audio)

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        quiet = dict.fromkeys(
            ["logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"], False
        )
        options = {"max_epochs": passes, "limit_train_batches": batches, **quiet, **options}
        trainer = lightning.Trainer(accelerator="cpu", devices=RANKS(), **options)
        trainer.fit(Model(), self.loader, self.val_loader, ckpt_path=checkpoint)

    def fit_and_save(self, batches, checkpoint):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(self.folder, every_n_train_steps=batches)
        steps = len(self.trained) // BATCH_SIZE + batches
        options = {"callbacks": [saver], "enable_checkpointing": True, "val_check_interval": 2}
        self.fit(-1, None, checkpoint, max_steps=steps, **options)
        return saver.best_model_path


TRAINERS = [OwnLoop, Lightning, Fabric, Accelerate, AccelerateOnEachRank]


def new_loader(job):
    for _ in range(2):
        job.fit()
        job.new_loaders()
    return 2 * SESSIONS


def peek(job):
    next(iter(job.loader)), next(iter(job.val_loader))
    job.fit(2)
    return 2 * SESSIONS


def early_exit(job):
    job.fit(3, batches=2)
    return 3 * 2 * BATCH_SIZE


def three_resumes(job):
    checkpoint = None
    for _ in range(4):
        job.start()
        checkpoint = job.fit_and_save(3, checkpoint)
    # A loop of one's own ends its pass where the epoch ends.
    return 3 * 3 * BATCH_SIZE


def three_resumes_of_an_endless_epoch(job):
    job.sessions = None
    three_resumes(job)
    return 4 * 3 * BATCH_SIZE


@pytest.fixture(scope="module")
def validation_sounds(corpus):
    dataset = ots.SessionDataset(corpus, CONFIG, split="validation")
    return sounds(
        dataset.collate([dataset.session(index) for index in range(VALIDATION_SESSIONS)], "cpu").audio
    )


def check(trained, validated, least, validation_sounds):
    assert len(set(trained)) == len(trained) >= least
    assert validated
    assert all(sorted(one) == sorted(validation_sounds) for one in validated)
    assert not set(trained) & set(validation_sounds)


@pytest.mark.parametrize(
    "event", [new_loader, peek, early_exit, three_resumes, three_resumes_of_an_endless_epoch]
)
@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("trainer", TRAINERS)
def test_one_rank(corpus, tmp_path, validation_sounds, trainer, loader, event):
    job = trainer(corpus, LOADERS[loader], tmp_path)
    job.start()
    least = event(job)
    check(job.trained, job.validated, least, validation_sounds)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_two_ranks(corpus, tmp_path, validation_sounds, trainer):
    def run():
        if trainer is OwnLoop:
            torch.distributed.init_process_group("gloo")
        for name, loader in LOADERS.items():
            job = trainer(corpus, loader, tmp_path)
            job.start()
            job.fit(2)
            job.fit(2, batches=1)
            (tmp_path / f"{name} {os.environ['RANK']}").write_text(json.dumps([job.trained, job.validated]))

    assert on_two_ranks(run) == [0, 0]
    for name in LOADERS:
        trained, validated = zip(
            *(json.loads((tmp_path / f"{name} {rank}").read_text()) for rank in "01"), strict=True
        )
        assert [len(one) for one in trained] == [SESSIONS + 2 * BATCH_SIZE] * 2, name
        together = [first + second for first, second in zip(*validated, strict=True)]
        check(trained[0] + trained[1], together, 2 * SESSIONS, validation_sounds)


@pytest.mark.parametrize("trainer", [Accelerate, AccelerateOnEachRank])
def test_accelerate_fills_no_last_batch_with_repeats(corpus, tmp_path, trainer):
    def run():
        job = trainer(corpus, LOADERS["persistent workers"], tmp_path, sessions=9)
        job.start()
        job.fit()
        (tmp_path / os.environ["RANK"]).write_text(json.dumps([len(job.loader), job.trained]))

    assert on_two_ranks(run) == [0, 0]
    lengths, trained = zip(*(json.loads((tmp_path / rank).read_text()) for rank in "01"), strict=True)
    assert (lengths, len(trained[0]), len(set(trained[0] + trained[1]))) == ((3, 3), 6, 12)


@pytest.mark.parametrize("trainer", [Accelerate, AccelerateOnEachRank])
def test_accelerate_keeps_a_pinned_validation_epoch_and_the_batch_as_it_unpacks(corpus, trainer):
    dataset = ots.SessionDataset(corpus, CONFIG, sessions_per_epoch=2)
    loader, epochs = trainer.prepare(trainer, LOADERS["DataLoader"](dataset)), []
    for pinned in (-1, "as before", 5, "as before"):
        if pinned != "as before":
            dataset.set_epoch(pinned)
        [batch] = loader
        audio, lengths, targets, _ = batch
        assert (audio.shape, lengths.shape, targets.shape[2], len(batch)) == ((2, 24_000), (2,), 2, 4)
        epochs.append(batch.epoch)
    assert epochs == [-1, -1, 5, 6]


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_stateful_dataloader_resumes_exactly_in_any_epoch(corpus, workers, persistent):
    def make(workers=workers):
        data = ots.SessionDataset(corpus, CONFIG, sessions_per_epoch=8)
        options = {"num_workers": workers, "persistent_workers": persistent and workers > 0}
        return StatefulDataLoader(data, BATCH_SIZE, collate_fn=data.collate, **options)

    whole, heard, states = make(), [], []
    for _ in range(3):
        for batch in whole:
            heard.append(sounds(batch.audio))
            states.append(copy.deepcopy(whole.state_dict()))
    for done in (5, 8):
        (resumed := make()).load_state_dict(states[done - 1])
        assert [sounds(batch.audio) for _ in range(2) for batch in resumed] == heard[done:]


class Wrapped(torch.utils.data.IterableDataset):
    """A user's dataset around ours, which forwards nothing but the sessions."""

    def __init__(self, source):
        self.source = source

    def __iter__(self):
        return iter(self.source)


def test_accelerate_shares_out_a_wrapped_dataset_whole(corpus, tmp_path):
    def make(data):
        return DataLoader(
            Wrapped(data), BATCH_SIZE, collate_fn=data.collate, num_workers=1, persistent_workers=True
        )

    def run():
        job = AccelerateOnEachRank(corpus, make, tmp_path)
        job.start()
        job.fit(2)
        (tmp_path / os.environ["RANK"]).write_text(json.dumps(job.trained))

    assert on_two_ranks(run) == [0, 0]
    trained = [sound for rank in "01" for sound in json.loads((tmp_path / rank).read_text())]
    assert len(set(trained)) == len(trained) == 2 * SESSIONS


@pytest.mark.parametrize("dispatch_batches", [None, False])
def test_accelerates_stateful_loader_resumes_exactly_with_workers(corpus, dispatch_batches):
    options = accelerate.DataLoaderConfiguration(
        use_stateful_dataloader=True, dispatch_batches=dispatch_batches
    )
    whole, resumed = (
        accelerate.Accelerator(cpu=True, dataloader_config=options).prepare(
            LOADERS["persistent workers"](ots.SessionDataset(corpus, CONFIG, sessions_per_epoch=8))
        )
        for _ in range(2)
    )
    first = [sounds(batch.audio) for batch in whole]
    next(batches := iter(whole))
    resumed.load_state_dict(copy.deepcopy(whole.state_dict()))
    rest = [sounds(batch.audio) for batch in itertools.chain(batches, whole)]
    assert [sounds(batch.audio) for _ in range(2) for batch in resumed] == rest
    assert len(set(itertools.chain(*first, *rest))) == 22
