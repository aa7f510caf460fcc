"""The detector and its training step."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchmetrics.classification import BinaryAUROC

import onthefly_sim as ots
from recipes.common.augment import equalise, mask_bands
from recipes.common.features import LogMel, contrasts
from recipes.common.layers import MarbleBlock, SpectralStem
from recipes.common.training import Recipe

HOP = 320
"""Samples in a frame."""
_BANDS = 64
_CONTEXT = 400


class Vad(Recipe):
    """Speech or not, every 20 ms.

    Args:
        width: Channels of the separable blocks.
        kernels: Each block's kernel, an odd number of frames.
        augment: Vary the frequency response, mask bands and mute stretches in training.
        learning_rate: At its peak.
    """

    def __init__(
        self,
        width: int = 64,
        kernels: tuple[int, ...] = (13, 15, 17, 29),
        augment: bool = True,
        learning_rate: float = 4e-3,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.log_mel = LogMel(_BANDS, HOP, _CONTEXT)
        self.network = nn.Sequential(
            SpectralStem((2, 16, 16, 32), (1, 1, 1), _BANDS, width),
            *(MarbleBlock(width, kernel) for kernel in kernels),
            nn.Dropout(0.1),
            nn.Linear(width, 1),
        )
        self.reach = _CONTEXT + sum(kernels) + 4
        """Frames to either side that can change a frame's result."""
        self.auroc = BinaryAUROC()

    def forward(self, audio: Tensor) -> Tensor:
        """Logits [batch, frames] for 16 kHz audio [batch, samples] of any level."""
        features = self.log_mel(audio)
        if self.training and self.hparams["augment"]:
            planes = mask_bands(contrasts(equalise(features, 5), _CONTEXT), 12)
        else:
            planes = contrasts(features, _CONTEXT)
        return self.network(planes)[..., 0].float()

    def training_step(self, batch: ots.Batch) -> Tensor:
        audio, speech = _mute(batch.audio, batch.vad) if self.hparams["augment"] else (batch.audio, batch.vad)
        loss = F.binary_cross_entropy_with_logits(self(audio), speech)
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: ots.Batch) -> None:
        logits = self(batch.audio)
        self.auroc.update(logits.sigmoid(), batch.vad.long())
        self.log("auroc", self.auroc, prog_bar=True)
        self.log("frame_error", ((logits > 0) != batch.vad.bool()).float().mean())

    test_step = validation_step


def _mute(audio: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
    """Zero a stretch of one example in twenty, as a gated line or a padded file does."""
    batch, frames = speech.shape
    ends = torch.randint(-frames // 2, frames * 3 // 2, (2, batch, 1), device=audio.device).sort(0).values
    places = torch.arange(frames, device=audio.device)
    kept = (places < ends[0]) | (places >= ends[1]) | (torch.rand_like(speech[:, :1]) > 0.05)
    return audio * kept.repeat_interleave(HOP, 1)[:, : audio.shape[1]], speech * kept
