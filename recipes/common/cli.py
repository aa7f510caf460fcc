"""LightningCLI's `fit`, `validate` and `test`, beside a recipe's own commands."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from jsonargparse import auto_cli
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.utilities import rank_zero_only

import onthefly_sim as ots
from recipes.common.data import Conversations
from recipes.common.training import Cost, Recipe, cpu_has_bf16, read_checkpoint

_WRITTEN = ("last.ckpt", "config.yaml", "metrics.csv")


class RecipeCLI(LightningCLI):
    """Writes `last.ckpt`, `config.yaml` and `metrics.csv` to a new folder under `--out`."""

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {name: skipped for name, skipped in LightningCLI.subcommands().items() if name != "predict"}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=str | None, help="A new folder for the checkpoint and the logs.")
        parser.add_argument("--start_from", type=str | None, help="A checkpoint to take the weights from.")
        parser.add_argument("--threads", type=int | None, help="Threads for torch in the training process.")
        parser.link_arguments("seed_everything", "data.seed", compute_fn=int)

    def before_instantiate_classes(self) -> None:
        options = self.config[self.subcommand]
        if options.threads:
            torch.set_num_threads(options.threads)
        on_cpu = options.trainer.accelerator == "cpu"
        if on_cpu and options.trainer.precision == "bf16-mixed" and not cpu_has_bf16():
            options.trainer.precision = "32-true"
        # The first rank has written to the folder by the time it starts the others.
        is_first_rank = rank_zero_only.rank == 0  # type: ignore[attr-defined]
        is_new_fit = self.subcommand == "fit" and not options.ckpt_path and is_first_rank
        if is_new_fit and options.out and any((Path(options.out) / name).exists() for name in _WRITTEN):
            raise ots.ConfigError(f"{options.out} holds a run; give another --out, or --ckpt_path to resume")

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        options = self.config[self.subcommand]
        if options.start_from:
            self.model.load_state_dict(read_checkpoint(options.start_from)["state_dict"])
        if self.subcommand != "fit":
            self.save_config_callback = None
            return super().instantiate_trainer(**kwargs, logger=False)
        logger = CSVLogger(options.out, "", "") if options.out else CSVLogger(".")
        saver = ModelCheckpoint(logger.log_dir, "last", enable_version_counter=False)
        self.trainer_defaults = {"callbacks": [saver, Cost()]}
        trainer = super().instantiate_trainer(
            **kwargs, **{} if options.trainer.logger else {"logger": logger}
        )
        self._checkpoint = Path(logger.log_dir) / "last.ckpt"
        return trainer

    def after_fit(self) -> None:
        self.trainer.save_checkpoint(self._checkpoint)


def run(model: type[Recipe], argv: Sequence[str]) -> RecipeCLI:
    """Run `fit`, `validate` or `test`, as `argv` says."""
    return RecipeCLI(
        model,
        Conversations,
        args=list(argv),
        seed_everything_default=0,
        auto_configure_optimizers=False,
        load_from_checkpoint_support=False,
        save_config_kwargs={"overwrite": True},
    )


def main(model: type[Recipe], commands: Sequence[Callable[..., dict[str, float] | None]]) -> None:
    """Run the command that the process's arguments name."""
    own = {command.__name__: command for command in commands}
    with command_line() as argv:
        if argv and argv[0] in own:
            for name, value in (auto_cli(own[argv[0]], args=argv[1:]) or {}).items():
                print(f"{name}: {value:.4f}")
        elif argv and argv[0] in RecipeCLI.subcommands():
            run(model, argv)
        else:
            print(f"Commands: {', '.join([*RecipeCLI.subcommands(), *own])}. Each has --help.")
            sys.exit(0 if argv[:1] in (["-h"], ["--help"]) else 2)


@contextmanager
def command_line() -> Iterator[list[str]]:
    """The process's arguments. A user's error inside becomes one line and a failing status."""
    try:
        with warnings.catch_warnings():
            # sys.argv stays as it is, because DDP starts the other ranks from it.
            warnings.filterwarnings("ignore", "LightningCLI's args parameter")
            yield sys.argv[1:]
    except (ots.ConfigError, ots.DataError, OSError) as error:
        sys.exit(f"error: {error}")
