"""The optimiser, checkpoints and the account of what a run cost."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any, TypeVar

import pytorch_lightning as pl
import torch

import onthefly_sim as ots

R = TypeVar("R", bound="Recipe")
_WARM_UP = 0.05


class Recipe(pl.LightningModule):
    """AdamW whose rate rises over the first 5% of `max_steps` and then falls in a straight line to zero."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters())}]

    def configure_optimizers(self) -> Any:
        steps = self.trainer.max_steps
        if steps < 1:
            raise ots.ConfigError("the stream never ends; give --config, or set --trainer.max_steps")
        optimizer = torch.optim.AdamW(
            self.parameter_groups(), self.hparams["learning_rate"], (0.9, 0.98), weight_decay=0.01
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (_WARM_UP * steps + 1), 1 - step / steps)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def fast_precision(self) -> torch.autocast:
        """For inference: bfloat16 where the device computes in it."""
        is_fast = torch.cuda.is_bf16_supported(False) if self.device.type == "cuda" else cpu_has_bf16()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=is_fast)

    @classmethod
    def load(cls: type[R], path: str | Path) -> R:
        """The model of a checkpoint, ready for inference. Nothing in the file is executed."""
        checkpoint = read_checkpoint(path)
        try:
            model = cls(**checkpoint["hyper_parameters"])
            model.load_state_dict(checkpoint["state_dict"])
        except (KeyError, TypeError, RuntimeError):
            raise ots.DataError(f"{path} holds no {cls.__name__}; give a checkpoint of this recipe") from None
        return model.eval().to("cuda" if torch.cuda.is_available() else "cpu")


def cpu_has_bf16() -> bool:
    """Where it is emulated, bfloat16 is slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # torch passes on whatever its unpickler raises.
        raise ots.DataError(f"{path} is no checkpoint ({type(error).__name__}); give a .ckpt file") from None


class Cost(ots.SessionMonitor):
    """Prints the run's wall and CPU time, workers included, and the share of it spent between steps."""

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        self._start, self._cpu_before = time.perf_counter(), _cpu_seconds()
        self._shares: list[float] = []

    def on_train_batch_end(self, trainer: Any, *args: Any, **kwargs: Any) -> None:
        super().on_train_batch_end(trainer, *args, **kwargs)
        if trainer.global_step % trainer.log_every_n_steps == 0:
            self._shares.append(float(trainer.callback_metrics["data/wait_share"]))

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage == "fit" and trainer.is_global_zero:
            cpu, wall = _cpu_seconds() - self._cpu_before, time.perf_counter() - self._start
            wait = f", {sum(self._shares) / len(self._shares):.1%} waiting for data" if self._shares else ""
            print(f"{trainer.global_step} steps: {wall:.0f} s, {cpu:.0f} CPU s{wait}")


def _cpu_seconds() -> float:
    """Of this process and of its children that have ended."""
    return sum(os.times()[:4])
