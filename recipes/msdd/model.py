"""The speaker encoder, the clustering and the training step."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import onthefly_sim as ots
from recipes.common.clustering import find_speakers
from recipes.common.diarizer import FRAME_SECONDS, Diarizer, frame_targets, overlap_add
from recipes.common.layers import MarbleBlock
from recipes.common.whisper import FrozenWhisper
from recipes.msdd.decoder import SCALES, MultiScaleDecoder, multi_scale

_CUES, _STEP_FRAMES = 16, 6
_MARGIN, _SHARPNESS = 0.15, 20


class EmbeddingDiarizer(Diarizer):
    """Clusters speaker embeddings, and lets a decoder add the speakers who overlap.

    Args:
        whisper: A Whisper on the Hugging Face hub, or its folder. Its frozen layers are the features.
        whisper_layers: How many of them are used.
        width: Of the layers that are trained.
        size: Of an embedding.
        window: Seconds that are encoded at once.
        learning_rate: At its peak.
    """

    def __init__(
        self,
        whisper: str = "openai/whisper-tiny",
        whisper_layers: int | None = 2,
        width: int = 128,
        size: int = 32,
        window: float = 12.0,
        learning_rate: float = 3e-3,
    ) -> None:
        super().__init__(window)
        self.save_hyperparameters()
        self.whisper = FrozenWhisper(whisper, whisper_layers)
        self.standardise = nn.BatchNorm1d(self.whisper.width, affine=False)
        self.encoder = nn.Sequential(
            nn.Linear(self.whisper.width, width), nn.ReLU(), MarbleBlock(width, 5), MarbleBlock(width, 9)
        )
        self.attention, self.speech, self.cues = (nn.Linear(width, outputs) for outputs in (1, 1, _CUES))
        self.embedding = nn.Linear(self.whisper.width, size)
        self.decoder, self.uses_decoder = MultiScaleDecoder(_CUES), True
        # A vector for each training voice. `setup` or a checkpoint gives it its size.
        self.voices = nn.Parameter(torch.empty(0, size))
        self.register_load_state_dict_pre_hook(_take_size_of_voices)

    def setup(self, stage: str) -> None:
        data: Any = self.trainer.datamodule  # type: ignore[attr-defined]
        if stage == "fit" and len(self.voices) != data.num_voices:
            self.voices = nn.Parameter(0.05 * torch.randn(data.num_voices, self.hparams["size"]))

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each [batch, frames, ...]: the frames' weighted embeddings, the logit of speech, and the cues."""
        features = self.whisper(audio)
        features = self.standardise(features.flatten(0, 1)).view(features.shape)
        hidden = self.encoder(features)
        speech = self.speech(hidden).float()
        weights = self.attention(hidden).float().sigmoid() * speech.detach().sigmoid()
        return weights * self.embedding(features), speech, self.cues(hidden).float()

    def training_step(self, batch: ots.Batch) -> Tensor:
        frames, speech, cues = self(batch.audio)
        targets, valid = frame_targets(batch, frames.shape[1])
        alone = targets * (targets.sum(2, keepdim=True) == 1)
        is_known = alone.sum(1) >= SCALES[0]
        means = F.normalize(alone.mT @ frames.detach(), dim=2).float()
        likeness = torch.einsum("bfsd,bkd->bksf", multi_scale(frames.detach()), means).mT.float()
        logits = self.decoder(likeness.masked_fill(~is_known[..., None, None], -1), cues)
        errors = F.binary_cross_entropy_with_logits(logits, targets.mT, reduction="none")
        counted = is_known[..., None] & valid[:, None]
        losses = {
            "speaker": self._speaker_loss(frames, alone, self.trainer.datamodule.voices(batch)) / 4,  # type: ignore[attr-defined]
            "speech": F.binary_cross_entropy_with_logits(speech[..., 0][valid], targets.amax(2)[valid]),
            "decoder": 2 * (errors * counted).sum() / counted.sum().clamp(min=1),
        }
        self.log_dict(losses, prog_bar=True)
        return torch.stack(list(losses.values())).sum()

    def _speaker_loss(self, frames: Tensor, alone: Tensor, voices: Tensor) -> Tensor:
        """Additive-margin softmax over the training voices, for each stretch that has one speaker."""
        shares = F.avg_pool1d(alone.mT, SCALES[-1], _STEP_FRAMES, ceil_mode=True)
        own = (alone.mT[:, :, None] * frames.mT[:, None]).flatten(0, 1)
        pooled = F.avg_pool1d(own, SCALES[-1], _STEP_FRAMES, ceil_mode=True).mT.unflatten(0, shares.shape[:2])
        labels = voices[..., None].expand_as(shares)[shares > 0.6]
        cosines = (F.normalize(pooled[shares > 0.6], dim=1) @ F.normalize(self.voices, dim=1).T).float()
        logits = _SHARPNESS * (cosines - _MARGIN * F.one_hot(labels, len(self.voices)))
        return F.cross_entropy(logits, labels, reduction="sum") / max(len(labels), 1)

    def describe(self, windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self(windows)

    def decide(self, described: list[np.ndarray], starts: np.ndarray, threshold: float) -> np.ndarray:
        frames, speech, cues = (torch.from_numpy(overlap_add(part, starts)) for part in described)
        is_speech, embeddings = speech[:, 0] > 0, multi_scale(frames[None])[0]
        if not is_speech.any():
            return is_speech[:, None].numpy()
        # Side by side, the scales give the sum of their affinities. Longer ones are more reliable.
        weights = torch.tensor(SCALES)[:, None] / sum(SCALES)
        fused = (embeddings * weights.sqrt()).flatten(1)
        steps = fused[is_speech][::_STEP_FRAMES].numpy()
        centres = torch.from_numpy(find_speakers(steps, _STEP_FRAMES * FRAME_SECONDS, threshold)[0])
        nearest = F.one_hot(torch.cdist(fused, centres).argmin(1), len(centres)) * is_speech[:, None]
        if not self.uses_decoder:
            return nearest.bool().numpy()
        means = F.normalize(nearest.T.float() @ frames, dim=1)
        likeness = torch.einsum("fsd,kd->kfs", embeddings, means).float()
        logits = self.decoder(likeness[None].to(self.device), cues[None].to(self.device))[0].T.cpu()
        likeliest = F.one_hot(logits.argmax(1), len(centres)).bool()
        return ((likeliest | (logits > 0)) & is_speech[:, None]).numpy()


def _take_size_of_voices(model: EmbeddingDiarizer, state: dict[str, Tensor], *_: Any) -> None:
    if "voices" in state and model.voices.shape != state["voices"].shape:
        model.voices = nn.Parameter(torch.empty_like(state["voices"]))
