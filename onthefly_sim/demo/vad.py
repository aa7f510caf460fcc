"""A voice activity detector that is small enough to train in seconds on a CPU."""

from __future__ import annotations

import pytorch_lightning as pl
import torch
from torch import nn

from onthefly_sim.data.batch import Batch

HOP, WINDOW, BANDS = 320, 512, 32
TARGETS = {"frame_shift": 0.02, "frame_length": 0.032, "frame_count": "whole"}
"""The model's frames at 16 kHz, as the `targets` of a config."""


class TinyVad(pl.LightningModule):
    """Log band energies into three convolutions."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(BANDS, width, 5, padding="same"),
            nn.ReLU(),
            nn.Conv1d(width, width, 5, padding="same", dilation=3),
            nn.ReLU(),
            nn.Conv1d(width, 1, 1),
        )

    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        """Logits [batch, frames] from audio [batch, samples]."""
        frames = audio.unfold(1, WINDOW, HOP) * torch.hann_window(WINDOW, device=audio.device)
        power = torch.view_as_real(torch.fft.rfft(frames)[..., 1:]).square()
        energies = power.reshape(*frames.shape[:2], BANDS, -1).sum(3).add(1e-8).log()
        return self.layers((energies - energies.mean(1, keepdim=True)).transpose(1, 2) / 3)[:, 0]

    def training_step(self, batch: Batch) -> torch.Tensor:
        return nn.functional.binary_cross_entropy_with_logits(self(batch.audio), batch.vad)

    def validation_step(self, batch: Batch) -> None:
        self.log("accuracy", ((self(batch.audio) > 0) == batch.vad.bool()).float().mean())
        self.log("speech", batch.vad.mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=5e-3)
