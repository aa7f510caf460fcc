"""The detector and its training step."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchmetrics.classification import BinaryAUROC

import onthefly_sim as ots
from recipes.common.features import LogMel, contrasts, moving_mean
from recipes.common.layers import MarbleBlock, SpectralStem
from recipes.common.training import Recipe

HOP = 320
"""Samples in a frame."""
_BANDS = 64
_CONTEXT = 1600
_POOL = 8
_COARSE_KERNEL = 11


class Vad(Recipe):
    """Speech or not, every 20 ms. It judges levels against the 32 s around, never against full scale.

    Args:
        width: Channels of the separable blocks.
        kernels: Each block's kernel, an odd number of frames. Before the last, two more blocks at an
            eighth of the rate look some seconds to either side.
        learning_rate: At its peak.
    """

    def __init__(
        self,
        width: int = 64,
        kernels: tuple[int, ...] = (13, 15, 17),
        learning_rate: float = 4e-3,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.log_mel = LogMel(_BANDS, HOP, _CONTEXT)
        *blocks, last = (MarbleBlock(width, kernel) for kernel in kernels)
        self.fine = nn.Sequential(SpectralStem((3, 16, 16, 32), (1, 1, 1), _BANDS, width), *blocks)
        self.coarse = nn.Sequential(*(MarbleBlock(width, _COARSE_KERNEL) for _ in range(2)))
        self.head = nn.Sequential(last, nn.Linear(width, 1))
        self.reach = _CONTEXT + _POOL * (sum(kernels) // _POOL + 2 * _COARSE_KERNEL + 1)
        """Frames to either side that can change a frame's result; a multiple of the pooling."""
        self.auroc = BinaryAUROC()

    def forward(self, audio: Tensor) -> Tensor:
        """Logits [batch, frames] for 16 kHz audio [batch, samples] of any level."""
        features = self.log_mel(audio)
        # The mean of the power, unlike that of its logarithm, follows the loudest voices.
        under_loudest = features - (moving_mean(features.exp(), _CONTEXT) + 1e-20).log()
        planes = torch.cat([contrasts(features, _CONTEXT), under_loudest[:, None] / 3 + 1], 1)
        hidden = self.fine(planes)
        pooled = F.avg_pool1d(hidden.mT, _POOL, ceil_mode=True).mT.contiguous()
        around = self.coarse(pooled).repeat_interleave(_POOL, 1)[:, : hidden.shape[1]]
        return self.head(hidden + around)[..., 0].float()

    def training_step(self, batch: ots.Batch) -> Tensor:
        loss = F.binary_cross_entropy_with_logits(self(batch.audio), batch.vad)
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: ots.Batch) -> None:
        logits, speech = self(batch.audio), batch.vad > 0.5
        self.auroc.update(logits.sigmoid(), speech.long())
        self.log("auroc", self.auroc, prog_bar=True)
        self.log("frame_error", ((logits > 0) != speech).float().mean(), sync_dist=True)

    test_step = validation_step
