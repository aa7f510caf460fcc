import itertools
import json
import os
import signal
import subprocess
import sys

import pytest
import torch

import onthefly_sim as ots
from tests.data import training
from tests.data.training import Interrupted, seen, train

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


def run_script(store, log, **options):
    arguments = json.dumps({"store": str(store), "log": str(log), **options})
    environment = os.environ | {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, training.__file__, arguments]
    return subprocess.run(
        command, env=environment, start_new_session=True, timeout=240, capture_output=True, text=True
    )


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
    whole = run_script(store, tmp_path / "whole", ranks=2, **case)
    assert whole.returncode == 0, whole.stderr
    assert seen(tmp_path / "whole") == expected
    killed = run_script(store, tmp_path / "killed", ranks=2, die_at=step + 1, hard=True, **case)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    checkpoint = str(tmp_path / "killed" / f"step={step}.ckpt")
    resumed = run_script(store, tmp_path / "resumed", ranks=2, resume=checkpoint, **case)
    assert resumed.returncode == 0, resumed.stderr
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
    dataset = ots.SessionDataset(corpus, training.CONFIG)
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
