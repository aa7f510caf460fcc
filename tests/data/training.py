"""A tiny training run that records its sessions. It can be started on two ranks and killed."""

import hashlib
import json
import multiprocessing
import os
import signal
import socket
from importlib import import_module
from pathlib import Path

import torch

import onthefly_sim as ots

CONFIG = ots.Config(duration=2, speakers=2)
GLOBAL_BATCH, BATCHES = 4, 4


class Interrupted(Exception):
    pass


def build_model(pl, log, one_cycle=False, die_at=None, hard=False):
    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.layer = torch.nn.Linear(1280, 1)

        def note(self, stage, batch):
            with (log / f"{stage}{self.global_rank}.jsonl").open("a") as file:
                print(json.dumps([batch.epoch, batch.index.tolist()]), file=file)

        def loss(self, batch):
            frames = batch.audio.view(batch.size, -1, 1280).abs().to(self.layer.weight.dtype)
            return (self.layer(frames)[..., 0] - batch.vad).square().mean()

        def training_step(self, batch, _):
            if self.global_step == die_at:
                if hard:
                    self.trainer.strategy.barrier()
                    os.kill(os.getpid(), signal.SIGKILL)
                raise Interrupted
            assert batch.audio.dtype == torch.float32
            self.note("train", batch)
            self.log("loss", loss := self.loss(batch), on_epoch=True)
            return loss

        def validation_step(self, batch, _):
            self.note("val", batch)
            self.log("val_loss", self.loss(batch), sync_dist=True)

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters(), 1e-2)
            if not one_cycle:
                return optimizer
            steps = self.trainer.estimated_stepping_batches
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
            return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    return Model()


def train(
    store, log, *, package="pytorch_lightning", via="module", epochs="finite", limit="max_epochs", workers=0,
    persistent=True, ranks=1, accumulate=1, one_cycle=False, save="step", die_at=None, hard=False,
    resume=None, callbacks=(), **trainer_options,
):  # fmt: skip
    """Three epochs of four batches, or twelve batches of an endless one. Returns the weights."""
    pl, log = import_module(package), Path(log)
    log.mkdir(exist_ok=True)
    corpus, sessions = ots.Corpus.open(store), GLOBAL_BATCH * BATCHES - 1 if epochs == "finite" else None
    options = {"batch_size": GLOBAL_BATCH // ranks, "num_workers": workers, "persistent_workers": persistent}
    if via == "module":
        data = {
            "datamodule": ots.SessionDataModule(
                corpus, CONFIG, sessions_per_epoch=sessions, val_sessions=5, **options
            )
        }
    else:
        dataset = ots.SessionDataset(corpus, CONFIG, sessions_per_epoch=sessions)
        if via == "loader":
            data = {"train_dataloaders": ots.SessionLoader(dataset, **options)}
        else:
            data = {
                "train_dataloaders": torch.utils.data.DataLoader(
                    dataset, collate_fn=dataset.collate, **options
                )
            }
    when = {
        "step": {"every_n_train_steps": 1},
        "epoch": {"save_on_train_epoch_end": True},
        "validation": {"save_on_train_epoch_end": False},
    }[save]
    trainer = pl.Trainer(
        **{limit: 3 if limit == "max_epochs" else 3 * BATCHES // accumulate},
        limit_train_batches=BATCHES if epochs == "cut" else None,
        accumulate_grad_batches=accumulate,
        devices=ranks,
        strategy="ddp" if ranks > 1 else "auto",
        callbacks=[pl.callbacks.ModelCheckpoint(log, "{step}", save_top_k=-1, **when), *callbacks],
        enable_progress_bar=False,
        enable_model_summary=False,
        **{"logger": False, "accelerator": "cpu"} | trainer_options,
    )
    model = build_model(pl, log, one_cycle, die_at, hard)
    trainer.fit(model, ckpt_path=resume, weights_only=True, **data)
    if trainer.is_global_zero:
        torch.save(model.layer.weight.detach(), log / "weights.pt")
    return model.layer.weight.detach()


def seen(log, stage="train"):
    """Each step's (epoch, indices), with the ranks' parts joined."""
    ranks = [
        list(map(json.loads, file.read_text().splitlines()))
        for file in sorted(Path(log).glob(f"{stage}*.jsonl"))
    ]
    return [
        (parts[0][0], [index for part in parts for index in part[1]]) for parts in zip(*ranks, strict=True)
    ]


def sounds(audio):
    """A name for each row's samples."""
    return [hashlib.sha1(row.numpy().tobytes()).hexdigest() for row in audio]


def on_two_ranks(function):
    """Run it in two forked processes with the variables that torchrun sets. Returns their exit codes."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def rank(number):
        os.environ.update(
            RANK=number, LOCAL_RANK=number, WORLD_SIZE="2", LOCAL_WORLD_SIZE="2", GROUP_RANK="0"
        )
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), GLOO_SOCKET_IFNAME="lo")
        function()

    ranks = [multiprocessing.get_context("fork").Process(target=rank, args=[number]) for number in "01"]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(180)
        process.kill()
    return [process.exitcode for process in ranks]
