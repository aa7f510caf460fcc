"""The diarizer and its training step."""

from __future__ import annotations

import torch
from torch import Tensor, nn

import onthefly_sim as ots
from recipes.common.augment import equalise
from recipes.common.features import LogMel, contrasts
from recipes.common.layers import MarbleBlock, SpectralStem
from recipes.common.training import Recipe
from recipes.diarization.losses import affinity_loss, sort_and_permutation_losses
from recipes.diarization.scoring import Scores, to_segments

SPEAKERS = 4
_BANDS = 64
_CONTEXT = 3000
_POSITIONS = 8


class Sortformer(Recipe):
    """Convolutions describe each frame's voice, and a transformer sorts the voices by arrival.

    Args:
        width: Of all layers; a multiple of 32.
        blocks: Convolutional blocks.
        layers: Transformer layers.
        sort_weight: The sort loss's share; the permutation-invariant loss has the rest.
        affinity_weight: Of a loss on the voices, which stands in for a pretrained speaker encoder.
        learning_rate: At its peak.
    """

    def __init__(
        self,
        width: int = 128,
        blocks: int = 2,
        layers: int = 3,
        sort_weight: float = 0.5,
        affinity_weight: float = 1.0,
        learning_rate: float = 2e-3,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.log_mel = LogMel(_BANDS, 320, _CONTEXT)
        self.encoder = nn.Sequential(
            SpectralStem((2, 16, 32, 32), (2, 2, 1), _BANDS, width),
            *(MarbleBlock(width, 5) for _ in range(blocks)),
        )
        self.voice = nn.Linear(width, 32)
        self.join = nn.Linear(width + 32 + _POSITIONS, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, width // 32, 2 * width, 0.0, batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        self.head = nn.Sequential(MarbleBlock(width, 5), nn.Linear(width, SPEAKERS))
        self.scores = Scores()

    def forward(self, audio: Tensor, valid: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Logits [batch, frames, 4] and voices [batch, frames, 32] for 16 kHz audio [batch, samples]."""
        features = self.log_mel(audio)
        if self.training:
            features = equalise(features, 4)
        hidden = self.encoder(contrasts(features, _CONTEXT))
        voices = self.voice(hidden).float()
        # Positions are shares of the recording, so they mean the same at any length.
        shares = torch.linspace(0, torch.pi, hidden.shape[1], device=audio.device)
        positions = (shares[:, None] * torch.arange(1, _POSITIONS + 1, device=audio.device)).cos()
        unit_voices = 8 * nn.functional.normalize(voices, dim=2)
        hidden = self.join(torch.cat([hidden, unit_voices, positions.expand(len(audio), -1, -1)], 2))
        padding = None if valid is None or valid.all() else ~valid
        for layer in self.layers:
            hidden = layer(hidden, src_key_padding_mask=padding)
        return self.head(hidden).float(), voices

    def training_step(self, batch: ots.Batch) -> Tensor:
        valid = torch.arange(batch.targets.shape[1], device=self.device) < batch.target_lengths[:, None]
        logits, voices = self(batch.audio, valid)
        sort, permutation = sort_and_permutation_losses(logits, batch.targets, valid)
        affinity, share = affinity_loss(voices, batch.targets), self.hparams["sort_weight"]
        self.log_dict({"sort": sort, "permutation": permutation, "affinity": affinity}, prog_bar=True)
        return share * sort + (1 - share) * permutation + self.hparams["affinity_weight"] * affinity

    def validation_step(self, batch: ots.Batch) -> None:
        if batch.transcripts is None:
            raise ots.ConfigError("DER needs the exact segments; set `transcripts: true` under `targets`")
        durations = (batch.lengths / batch.sample_rate).tolist()
        for logits, transcript, duration in zip(
            self(batch.audio)[0], batch.transcripts, durations, strict=True
        ):
            reference = [utterance[:3] for utterance in transcript.utterances]
            self.scores.add(reference, to_segments(logits, duration), [(0, duration)])

    def on_validation_epoch_end(self) -> None:
        self.log_dict(self.scores.result(), sync_dist=True)
        self.scores = Scores()

    test_step, on_test_epoch_end = validation_step, on_validation_epoch_end
