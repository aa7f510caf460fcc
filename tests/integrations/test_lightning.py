import itertools
import signal
import threading
from queue import Queue

import pytest
import torch

import onthefly_sim as ots
from tests.data import training
from tests.data.training import Interrupted, on_two_ranks, seen, train

pytestmark = pytest.mark.filterwarnings("ignore")

EPOCHS = [(epoch, list(range(first, first + 4))) for epoch in range(3) for first in range(0, 16, 4)]
ENDLESS = [(0, list(range(first, first + 4))) for first in range(0, 48, 4)]


def resume_cases():
    """Every way to feed, end and save a run, with the other options taken in turn."""
    others = itertools.cycle(
        [
            {},
            {"accumulate": 2, "package": "lightning.pytorch"},
            {"workers": 2},
            {"workers": 2, "persistent": False, "accumulate": 2},
            {"package": "lightning.pytorch"},
        ]
    )
    for via, epochs, limit, save, one_cycle in itertools.product(
        ["module", "loader"],
        ["finite", "cut", "endless"],
        ["max_epochs", "max_steps"],
        ["step", "epoch", "validation"],
        [False, True],
    ):
        if (epochs == "endless" and (limit == "max_epochs" or save != "step")) or (save, via) == (
            "validation",
            "loader",
        ):
            continue
        case = {"via": via, "epochs": epochs, "limit": limit, "save": save, "one_cycle": one_cycle} | next(
            others
        )
        yield pytest.param(
            case,
            id="-".join(
                f"{value}" if isinstance(value, str) else f"{key}={value}" for key, value in case.items()
            ),
        )


@pytest.mark.parametrize("case", list(resume_cases()))
def test_a_resumed_run_sees_the_same_sessions_and_ends_with_the_same_weights(store, tmp_path, case):
    expected, accumulate = ENDLESS if case["epochs"] == "endless" else EPOCHS, case.get("accumulate", 1)
    weights = train(store, tmp_path / "whole", **case)
    assert seen(tmp_path / "whole") == expected
    for batches in (4, 6) if case["save"] == "step" else (8,):
        checkpoint = tmp_path / "whole" / f"step={batches // accumulate}.ckpt"
        resumed = train(store, tmp_path / f"from{batches}", resume=checkpoint, **case)
        assert seen(tmp_path / f"from{batches}") == expected[batches:]
        assert torch.equal(resumed, weights)


@pytest.mark.parametrize("via", ["module", "loader"])
def test_a_checkpoint_saved_by_an_exception_replays_the_unfinished_step(store, tmp_path, via):
    import pytorch_lightning as pl

    with pytest.raises(Interrupted):
        train(
            store,
            tmp_path / "a",
            via=via,
            die_at=6,
            callbacks=[pl.callbacks.OnExceptionCheckpoint(tmp_path, "crash")],
        )
    train(store, tmp_path / "b", via=via, resume=tmp_path / "crash.ckpt")
    assert seen(tmp_path / "a") + seen(tmp_path / "b") == EPOCHS


@pytest.mark.parametrize(
    "case",
    [
        {"workers": 2, "one_cycle": True, "accumulate": 2, "save": "epoch"},
        {"epochs": "endless", "limit": "max_steps", "via": "loader", "package": "lightning.pytorch"},
    ],
    ids=["epochs", "endless"],
)
def test_two_ranks_that_are_killed_resume_exactly_on_two_ranks_or_one(store, tmp_path, case):
    expected, step = ENDLESS if "epochs" in case else EPOCHS, 4 // case.get("accumulate", 1)

    def run(name, **options):
        return on_two_ranks(lambda: train(store, tmp_path / name, ranks=2, **case, **options))

    assert run("whole") == [0, 0]
    assert seen(tmp_path / "whole") == expected
    assert -signal.SIGKILL in run("killed", die_at=step + 1, hard=True)
    checkpoint = str(tmp_path / "killed" / f"step={step}.ckpt")
    assert run("resumed", resume=checkpoint) == [0, 0]
    assert seen(tmp_path / "resumed") == expected[4:]
    assert torch.equal(*(torch.load(tmp_path / name / "weights.pt") for name in ("whole", "resumed")))
    train(store, tmp_path / "alone", resume=checkpoint, **case | {"workers": 1})
    assert seen(tmp_path / "alone") == expected[4:]


def test_validation_is_the_same_every_time_and_apart_from_training(store, tmp_path):
    train(store, tmp_path / "log", workers=1)
    assert seen(tmp_path / "log", "val") == [(-1, [0, 1, 2, 3]), (-1, [4, 5, 6, 7])] * 4


@pytest.mark.parametrize("epochs", ["finite", "cut"])
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_plain_dataloader_repeats_nothing_under_lightning(store, tmp_path, epochs, workers, persistent):
    train(store, tmp_path / "log", via="plain", epochs=epochs, workers=workers, persistent=persistent)
    sessions = [(epoch, index) for epoch, indices in seen(tmp_path / "log") for index in indices]
    assert len(set(sessions)) == len(sessions) >= 45
    assert {epoch for epoch, _ in sessions} == {0, 1, 2}


def test_loaders_that_a_module_makes_anew_each_epoch_neither_repeat_nor_drift(corpus, tmp_path):
    import pytorch_lightning as pl

    dataset = ots.SessionDataset(corpus, training.CONFIG, sessions_per_epoch=16)
    model = training.build_model(pl, tmp_path)
    type(model).train_dataloader = type(model).val_dataloader = lambda _: ots.SessionLoader(dataset, 4)
    pl.Trainer(max_epochs=3, reload_dataloaders_every_n_epochs=1, accelerator="cpu", barebones=True).fit(
        model
    )
    assert seen(tmp_path) == EPOCHS
    assert seen(tmp_path, "val") == [(-1, indices) for _, indices in EPOCHS]


@pytest.mark.parametrize("precision", ["64-true", "bf16-mixed", "bf16-true", "16-true"])
def test_audio_stays_float32_in_every_precision(store, tmp_path, precision):
    train(store, tmp_path / "log", precision=precision)
    assert seen(tmp_path / "log") == EPOCHS


@pytest.mark.parametrize("package", ["pytorch_lightning", "lightning.pytorch"])
def test_the_monitor_logs_the_delivered_ratios_and_the_wait(store, corpus, tmp_path, package):
    import csv
    from importlib import import_module

    logger = import_module(package).loggers.CSVLogger(tmp_path, "", "")
    train(
        store,
        tmp_path / "log",
        package=package,
        logger=logger,
        log_every_n_steps=2,
        callbacks=[ots.SessionMonitor()],
    )
    with (tmp_path / "metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["data/silence"]]
    dataset = ots.SessionDataModule(corpus, training.CONFIG).dataset
    assert len(rows) == 6
    assert float(rows[1]["data/silence"]) == pytest.approx(
        sum(dataset.session(i).silence for i in range(8, 16)) / 8
    )
    assert all(0 < float(row["data/wait_share"]) < 1 for row in rows)


def fit(log, *data, resume=None, **options):
    import pytorch_lightning as pl

    log.mkdir(exist_ok=True)
    options = {
        "max_epochs": 3,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": "callbacks" in options,
    } | options
    trainer = pl.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False, **options)
    trainer.fit(training.build_model(pl, log), *data, ckpt_path=resume)
    return trainer


def test_one_loader_can_both_train_and_validate_also_in_mid_epoch(corpus, tmp_path):
    loader = ots.SessionLoader(ots.SessionDataset(corpus, training.CONFIG, sessions_per_epoch=16), 4, 1)
    fit(tmp_path, loader, loader, val_check_interval=2, limit_val_batches=1)
    assert seen(tmp_path) == EPOCHS
    assert seen(tmp_path, "val") == [(-1, [0, 1, 2, 3])] * 6


@pytest.mark.parametrize("workers", [0, 1])
def test_a_plain_dataloader_validates_apart_and_resumes_on_unseen_epochs(corpus, tmp_path, workers):
    import pytorch_lightning as pl

    def loaders():
        dataset = ots.SessionDataset(corpus, training.CONFIG, sessions_per_epoch=8)
        return [
            torch.utils.data.DataLoader(dataset, 4, num_workers=workers, collate_fn=dataset.collate)
            for _ in "ab"
        ]

    fit(tmp_path, *loaders(), max_epochs=2, callbacks=[pl.callbacks.ModelCheckpoint(tmp_path, "end")])
    fit(tmp_path, *loaders(), max_epochs=4, resume=tmp_path / "end.ckpt")
    assert len({(epoch, indices[0]) for epoch, indices in seen(tmp_path)}) == len(seen(tmp_path)) == 8
    assert seen(tmp_path, "val") == [(-1, [0, 1, 2, 3]), (-1, [4, 5, 6, 7])] * 4


@pytest.mark.parametrize(("before", "after"), [(2, 4), (4, 2), (4, 3)])
def test_resuming_with_another_batch_size_finishes_the_epoch_and_validates(corpus, tmp_path, before, after):
    import pytorch_lightning as pl

    def data(batch_size):
        module = ots.SessionDataModule(corpus, training.CONFIG, sessions_per_epoch=24, val_sessions=1)
        module.batch_size = batch_size
        return module

    saving = pl.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1)
    fit(tmp_path / "a", data(before), max_epochs=1, callbacks=[saving])
    fit(tmp_path / "b", data(after), max_epochs=1, resume=tmp_path / f"step={16 // before}.ckpt")
    assert [index for _, indices in seen(tmp_path / "b") for index in indices][:8] == list(range(16, 24))
    assert len(seen(tmp_path / "b", "val")) == 1


def test_a_look_at_one_batch_shifts_nothing_and_overfitting_repeats_on_purpose(corpus, tmp_path):
    data = ots.SessionDataModule(corpus, training.CONFIG, 4, 16)
    next(iter(data.train_dataloader()))
    fit(tmp_path / "a", data, limit_val_batches=0)
    assert seen(tmp_path / "a") == EPOCHS
    fit(tmp_path / "b", data, overfit_batches=1)
    assert seen(tmp_path / "b") == EPOCHS[:1] * 3


def test_a_curriculum_by_step_over_cut_epochs_is_refused_at_once(corpus, tmp_path):
    data = ots.SessionDataModule(corpus, ots.Curriculum({0: training.CONFIG}, sessions_per_step=4), 4)
    with pytest.raises(ots.ConfigError, match="set sessions_per_epoch"):
        fit(tmp_path, data, limit_train_batches=3)
    assert not seen(tmp_path)


def dataset_of(corpus, sessions=16, **options):
    return ots.SessionDataset(corpus, training.CONFIG, sessions_per_epoch=sessions, **options)


def plain(dataset, **options):
    return torch.utils.data.DataLoader(dataset, 4, collate_fn=dataset.collate, **options)


def sessions_in(log, stage="train"):
    return [(epoch, index) for epoch, indices in seen(log, stage) for index in indices]


class Prefetcher:
    """A user's wrapper, which reads on a thread of its own."""

    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        queue = Queue(2)
        batches = itertools.chain(self.loader, [None])
        threading.Thread(target=lambda: list(map(queue.put, batches)), daemon=True).start()
        yield from iter(queue.get, None)


@pytest.mark.parametrize(
    "make", [lambda dataset: ots.SessionLoader(dataset, 4), plain], ids=["ours", "plain"]
)
def test_loaders_behind_prefetch_threads_keep_their_roles(corpus, tmp_path, make):
    dataset = dataset_of(corpus)
    fit(tmp_path, Prefetcher(make(dataset)), Prefetcher(make(dataset)))
    assert seen(tmp_path) == EPOCHS
    assert seen(tmp_path, "val") == [(-1, indices) for _, indices in EPOCHS]


def test_one_persistent_dataloader_for_both_works_at_epoch_ends_and_is_refused_in_between(corpus, tmp_path):
    loader = plain(dataset_of(corpus), num_workers=1, persistent_workers=True)
    fit(tmp_path / "a", loader, loader, num_sanity_val_steps=1)
    assert seen(tmp_path / "a") == EPOCHS
    assert {epoch for epoch, _ in seen(tmp_path / "a", "val")} == {-1}
    with pytest.raises(ots.ConfigError, match="train on validation sessions; give validation a loader"):
        fit(tmp_path / "b", loader, loader, val_check_interval=2, limit_val_batches=1)
    assert {epoch for epoch, _ in seen(tmp_path / "b")} == {3}


def test_training_sessions_that_no_loader_can_switch_are_refused_in_validation(corpus, tmp_path):
    dataset = dataset_of(corpus)
    with pytest.raises(ots.ConfigError, match="validate on training sessions"):
        fit(tmp_path, ots.SessionLoader(dataset, 4), plain(dataset.indexed(4)))
    assert not seen(tmp_path, "val")


@pytest.mark.parametrize(("sessions", "drop_last", "count"), [(20, True, 20), (6, True, 4), (18, False, 18)])
def test_workers_of_a_plain_dataloader_fill_its_length_so_that_it_validates(
    corpus, tmp_path, sessions, drop_last, count
):
    loader = plain(dataset_of(corpus, sessions), num_workers=2, drop_last=drop_last)
    fit(tmp_path, loader, ots.SessionLoader(dataset_of(corpus, 4), 4), max_epochs=1)
    assert sessions_in(tmp_path) == [(0, index) for index in range(count)]
    assert len(seen(tmp_path, "val")) == 1


@pytest.mark.parametrize(
    "make", [lambda dataset: ots.SessionLoader(dataset, 4), plain], ids=["ours", "plain"]
)
def test_datasets_made_anew_each_epoch_repeat_nothing_even_when_cycled_and_resumed(corpus, tmp_path, make):
    import pytorch_lightning as pl

    class Model(type(training.build_model(pl, tmp_path))):
        def train_dataloader(self):
            return [make(dataset_of(corpus, 8)), make(dataset_of(corpus, 4))]

        def training_step(self, batches, number):
            return sum(super(Model, self).training_step(batch, number) for batch in batches)

    for epochs, resume in [(2, None), (4, tmp_path / "end.ckpt")]:
        options = {"accelerator": "cpu", "barebones": True, "limit_val_batches": 0}
        trainer = pl.Trainer(max_epochs=epochs, reload_dataloaders_every_n_epochs=1, **options)
        trainer.fit(Model(), ckpt_path=resume)
        trainer.save_checkpoint(tmp_path / "end.ckpt")
    assert len(set(sessions_in(tmp_path))) == len(sessions_in(tmp_path)) == 4 * 16


def test_a_run_that_max_steps_stopped_in_mid_epoch_goes_on_with_whole_epochs(corpus, tmp_path):
    first = fit(tmp_path, ots.SessionLoader(dataset_of(corpus), 4), max_steps=6)
    first.save_checkpoint(tmp_path / "stop.ckpt")
    fit(tmp_path, ots.SessionLoader(dataset_of(corpus), 4), resume=tmp_path / "stop.ckpt")
    assert sessions_in(tmp_path) == [(0, index) for index in range(16)] + [(1, index) for index in range(24)]


def test_a_checkpoint_of_another_seed_is_refused_also_at_the_end_of_an_epoch(corpus, tmp_path):
    fit(tmp_path, ots.SessionLoader(dataset_of(corpus), 4), max_epochs=1).save_checkpoint(
        tmp_path / "end.ckpt"
    )
    with pytest.raises(ots.ConfigError, match="the seed changed"):
        fit(tmp_path, ots.SessionLoader(dataset_of(corpus, seed=1), 4), resume=tmp_path / "end.ckpt")


def test_the_datamodule_holds_out_speakers_unless_told_to_share(corpus):
    def speakers(data):
        return [
            {name for index in range(40) for name in one.session(index).speakers}
            for one in (data.dataset, data.val_dataset)
        ]

    trained, validated = speakers(ots.SessionDataModule(corpus, training.CONFIG))
    assert (len(validated), trained & validated) == (2, set())
    assert set.intersection(*speakers(ots.SessionDataModule(corpus, training.CONFIG, val_corpus=corpus)))
    few = corpus.select(corpus.speakers[:3])
    with pytest.raises(ots.ConfigError, match=r"has 3 speakers.*val_corpus=corpus.*val_sessions=0"):
        ots.SessionDataModule(few, training.CONFIG)
    assert ots.SessionDataModule(few, training.CONFIG, val_sessions=0).dataset.speakers == few.speakers


def test_the_checkpoint_of_a_program_without_sessions_is_left_alone(tmp_path):
    from pytorch_lightning import Trainer
    from pytorch_lightning.demos.boring_classes import BoringModel

    trainer = Trainer(max_steps=1, accelerator="cpu", barebones=True)
    trainer.fit(BoringModel())
    trainer.save_checkpoint(tmp_path / "theirs.ckpt")
    assert "onthefly" not in str(torch.load(tmp_path / "theirs.ckpt"))
