"""The diarizer and its training step."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import onthefly_sim as ots
from recipes.common.diarizer import Diarizer, frame_targets
from recipes.common.layers import MarbleBlock
from recipes.common.whisper import FrozenWhisper
from recipes.diarization.joining import join_windows
from recipes.diarization.losses import same_speaker_logits, sort_and_permutation_losses, voice_loss
from recipes.diarization.projection import VoiceProjection, chunk_means

SPEAKERS = 4
_VOICE_SIZE, _STRETCHES, _POSITIONS = 32, 24, 8
_VOICE_LAYERS = 2


class Sortformer(Diarizer):
    """A frozen Whisper describes each frame, and a transformer sorts a window's speakers by arrival.

    Args:
        whisper: A Whisper on the Hugging Face hub, or its folder.
        whisper_layers: How many of its encoder's layers are used; all by default.
        width: Of the layers that are trained; a multiple of 32.
        layers: Transformer layers.
        window: Seconds that are diarized at once. Train on sessions or crops of this length.
        sort_weight: The sort loss's share; the permutation-invariant loss has the rest.
        projection_sessions: How many sessions the voice embeddings for joining windows are fitted to.
        learning_rate: At its peak.
    """

    def __init__(
        self,
        whisper: str = "openai/whisper-tiny",
        whisper_layers: int | None = None,
        width: int = 128,
        layers: int = 3,
        window: float = 12.0,
        sort_weight: float = 0.5,
        projection_sessions: int = 2000,
        learning_rate: float = 2e-3,
    ) -> None:
        super().__init__(window)
        self.save_hyperparameters()
        self.whisper = FrozenWhisper(whisper, whisper_layers)
        self.projection = VoiceProjection(
            min(self.whisper.width, (_VOICE_LAYERS + 1) * self.whisper.layer_width)
        )
        self.standardise = nn.BatchNorm1d(self.whisper.width, affine=False)
        self.encoder = nn.Sequential(
            nn.Linear(self.whisper.width, width), nn.ReLU(), MarbleBlock(width, 5), MarbleBlock(width, 5)
        )
        self.voice, self.count = nn.Linear(width, _VOICE_SIZE), nn.Linear(width, 3)
        self.timing = nn.Linear(_STRETCHES + _POSITIONS, width)
        self.content = nn.Linear(width, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, width // 32, 2 * width, 0.0, batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        self.head = nn.Sequential(MarbleBlock(width, 5), nn.Linear(width, SPEAKERS))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For Whisper's `features`, each [batch, frames, ...]: the four speakers' logits, the logits of
        nobody, one speaker and several, and unit vectors that tell the window's voices apart."""
        hidden = self.encoder(self.standardise(features.flatten(0, 1)).view(features.shape))
        voices, count = F.normalize(self.voice(hidden).float(), dim=2), self.count(hidden).float()
        hidden = self.content(hidden) / 4 + self.timing(_timing(voices, count.detach()))
        for layer in self.layers:
            hidden = layer(hidden)
        return self.head(hidden).float(), count, voices

    @torch.no_grad()
    def on_train_start(self) -> None:
        """Fit the projection, unless a checkpoint brought one."""
        if self.projection.matrix.any():
            return
        data: Any = self.trainer.datamodule  # type: ignore[attr-defined]
        chunks, labels = [], []
        for first in range(0, self.hparams["projection_sessions"], 8):
            sessions = [data.dataset.session(index) for index in range(first, first + 8)]
            batch = data.dataset.collate(sessions).to(self.device)
            with self.fast_precision():
                features = self.whisper(batch.audio, _VOICE_LAYERS).float()
            targets = frame_targets(batch, features.shape[1])[0]
            is_alone = (targets > 0) & (targets.sum(2, keepdim=True) == 1)
            for own, alone, voices in zip(
                features.cpu(), is_alone.cpu(), data.voices(batch).tolist(), strict=True
            ):
                for column, mean in chunk_means(own.numpy(), alone.numpy()):
                    chunks.append(mean)
                    labels.append(voices[column])
        if not chunks:
            raise ots.ConfigError("nobody talks alone for 1.2 s in these sessions; make them longer")
        self.projection.fit(np.array(chunks), np.array(labels))

    def training_step(self, batch: ots.Batch) -> Tensor:
        logits, count, voices = self(self.whisper(batch.audio))
        targets, valid = frame_targets(batch, logits.shape[1])
        if targets.shape[2] != SPEAKERS:
            raise ots.ConfigError(
                f"the model has {SPEAKERS} outputs; set `width: {SPEAKERS}` under `targets`"
            )
        sort, permutation = sort_and_permutation_losses(logits, targets, valid)
        share = self.hparams["sort_weight"]
        losses = {
            "activity": 2 * (share * sort + (1 - share) * permutation),
            "count": F.cross_entropy(count[valid], targets[valid].sum(1).clamp(max=2).long()),
            "voice": voice_loss(voices, targets),
        }
        self.log_dict(losses, prog_bar=True)
        return torch.stack(list(losses.values())).sum()

    def describe(self, windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.whisper(windows)
        logits, count, _ = self(features)
        return logits.sigmoid(), count.softmax(2), self.projection(features)

    def decide(self, described: list[np.ndarray], starts: np.ndarray, threshold: float) -> np.ndarray:
        activity, count, voices = described
        return join_windows(activity, count, voices, starts, threshold)


def _timing(voices: Tensor, count: Tensor) -> Tensor:
    """For each frame, in which stretches of the window its voice is heard, and where it lies itself.

    The order of arrival follows from these whoever speaks, so it is learnt from few voices in few steps.
    """
    is_heard = same_speaker_logits(voices).sigmoid() * (1 - count.softmax(2)[:, None, :, 0])
    shares = torch.linspace(0, torch.pi, voices.shape[1], device=voices.device)
    positions = (shares[:, None] * torch.arange(1, _POSITIONS + 1, device=voices.device)).cos()
    stretches = 4 * F.adaptive_avg_pool1d(is_heard, _STRETCHES) - 1
    return torch.cat([stretches, positions.expand(len(voices), -1, -1)], 2)
