"""The training step, and tcpWER beside that of plain Whisper on masked audio."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from recipes.common.features import SAMPLE_RATE
from recipes.common.training import Recipe
from recipes.ts_asr.scoring import FRAME_SECONDS, WordErrors
from recipes.ts_asr.whisper import Whisper

_TOKENS_PER_SECOND, _SPARE_TOKENS = 6, 4


class TargetSpeakerWhisper(Recipe):
    """Transcribes each speaker of a session in turn, given everybody's activity. Takes `dicow` batches.

    Args:
        whisper: A multilingual Whisper on the Hugging Face hub, or its folder.
        learning_rate: Of the encoder, at its peak.
        conditioning_rate: Of the affine maps, which have further to go.
        stem_weight: Of a loss that draws the encoder's inner layers toward what plain Whisper makes of
            the target's voice alone. It needs `stems: true`.
        decoder_rate: Of the decoder's layers. At 0 they stay frozen.
    """

    def __init__(
        self,
        whisper: str = "openai/whisper-tiny",
        learning_rate: float = 3e-4,
        conditioning_rate: float = 4e-3,
        stem_weight: float = 0.0,
        decoder_rate: float = 0.0,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.whisper = Whisper(whisper)
        self.whisper.pretrained.model.decoder.layers.requires_grad_(decoder_rate > 0)
        self.errors: dict[str, WordErrors] = {}

    @cached_property
    def plain(self) -> Whisper:
        """Whisper as published. It is no submodule, so checkpoints and the optimiser leave it out."""
        return Whisper(self.hparams["whisper"]).requires_grad_(False).eval().to(self.device)

    def parameter_groups(self) -> list[dict[str, Any]]:
        parts = self.whisper.pretrained.model
        return [
            {"params": [weight for weight in parts.encoder.parameters() if weight.requires_grad]},
            {"params": parts.decoder.layers.parameters(), "lr": self.hparams["decoder_rate"]},
            {"params": self.whisper.conditioning.parameters(), "lr": self.hparams["conditioning_rate"]},
        ]

    def forward(self, batch: Any) -> list[Tensor]:
        """Each encoder layer's output [examples, frames, width], for each speaker of each session."""
        return list(self.whisper.encode(self.whisper.embed(batch.audio)[batch["row"]], batch["stno_mask"]))

    def training_step(self, batch: Any) -> Tensor:
        examples = zip(batch["row"].tolist(), batch["column"].tolist(), strict=True)
        *inner, encoded = self(batch)
        loss = self.whisper.loss(
            encoded, [batch.transcripts[row].text_of(column) for row, column in examples]
        )
        self.log("text_loss", loss, prog_bar=True, batch_size=len(encoded))
        if self.hparams["stem_weight"]:
            loss = loss + self.hparams["stem_weight"] * self._stem_loss(batch, inner)
        return loss

    def _stem_loss(self, batch: Any, inner: list[Tensor]) -> Tensor:
        is_active = _activity(batch)[:, : inner[0].shape[1]] > 0
        alone = self.plain.encode(self.plain.embed(batch.stems[batch["row"], batch["column"]]), None)
        losses = []
        for hidden, wanted in zip(inner, alone, strict=False):
            spread = wanted[is_active].std(0)
            losses.append(F.smooth_l1_loss(hidden[is_active] / spread, wanted[is_active] / spread))
        loss = torch.stack(losses).mean()
        self.log("stem_loss", loss, batch_size=len(is_active))
        return loss

    def validation_step(self, batch: Any) -> None:
        activity = _activity(batch)
        self._score("tcpwer", self.whisper, batch, self(batch)[-1], activity)
        if self.trainer.state.fn != "fit":
            is_kept = (activity >= 0.5).repeat_interleave(round(FRAME_SECONDS * SAMPLE_RATE), 1)
            # This audio is padded to 30 s, as plain Whisper needs.
            *_, encoded = self.plain.encode(self.plain.embed(batch["audio"] * is_kept), None)
            self._score("masked_whisper_tcpwer", self.plain, batch, encoded, activity)

    def _score(self, name: str, whisper: Whisper, batch: Any, encoded: Tensor, activity: Tensor) -> None:
        most_tokens = activity.sum(1) * FRAME_SECONDS * _TOKENS_PER_SECOND + _SPARE_TOKENS
        texts = whisper.decode(encoded, most_tokens.long().tolist())
        errors = self.errors.setdefault(name, WordErrors(self.whisper.tokenizer.normalize))
        for row, transcript in enumerate(batch.transcripts):
            own = (batch["row"] == row).nonzero()[:, 0].tolist()
            errors.add(transcript, [texts[example] for example in own], activity[own].cpu().numpy())

    def on_validation_epoch_end(self) -> None:
        self.log_dict({name: errors.rate for name, errors in self.errors.items()}, sync_dist=True)
        self.errors = {}

    test_step, on_test_epoch_end = validation_step, on_validation_epoch_end


def _activity(batch: Any) -> Tensor:
    """[examples, frames]: the target speaks, alone or overlapped."""
    return batch["stno_mask"][:, 1::2].sum(1)
