"""A pretrained Whisper, as an encoder that takes masks and a decoder that starts frozen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import GenerationMixin, WhisperForConditionalGeneration, WhisperProcessor
from transformers.modeling_outputs import BaseModelOutput

from recipes.common.features import SAMPLE_RATE

PROMPT = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")
_IGNORED = -100


class Conditioning(nn.Module):
    """One diagonal affine map for each of silence, target, non-target and overlap, blended by the mask."""

    def __init__(self, width: int, scale_without_target: float = 1.0) -> None:
        super().__init__()
        scales = torch.tensor([scale_without_target, 1.0, scale_without_target, 1.0])
        self.scale = nn.Parameter(scales[:, None].repeat(1, width))
        self.shift = nn.Parameter(torch.zeros(4, width))

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """`hidden` is [examples, frames, width] and `mask` [examples, 4, frames]."""
        with torch.autocast(hidden.device.type, enabled=False):
            return hidden * (mask.mT @ self.scale) + mask.mT @ self.shift


class Whisper(nn.Module):
    """`name` is a model on the Hugging Face hub, or a folder."""

    def __init__(self, name: str) -> None:
        super().__init__()
        processor = WhisperProcessor.from_pretrained(name)
        self.extractor, self.tokenizer = processor.feature_extractor, processor.tokenizer
        self.pretrained = WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
        self.pretrained.requires_grad_(False).model.encoder.layers.requires_grad_(True)
        self.pretrained.model.encoder.layer_norm.requires_grad_(True)
        config = self.pretrained.config
        self.conditioning = nn.ModuleList(
            [
                Conditioning(config.d_model, 0.1),
                *(Conditioning(config.d_model) for _ in range(config.encoder_layers)),
            ]
        )
        self.prompt, self.end = self.tokenizer.convert_tokens_to_ids(PROMPT), self.tokenizer.eos_token_id

    def embed(self, audio: Tensor) -> Tensor:
        """[batch, samples] of at most 30 s to [batch, frames, width] at 50 Hz. Nothing is padded to 30 s."""
        encoder = self.pretrained.model.encoder
        with torch.autocast(audio.device.type, enabled=False):
            features = self.extractor(
                audio.cpu().numpy(), sampling_rate=SAMPLE_RATE, padding="longest", device=str(audio.device)
            ).input_features
        return F.gelu(encoder.conv2(F.gelu(encoder.conv1(torch.as_tensor(features, device=audio.device))))).mT

    def encode(self, hidden: Tensor, mask: Tensor | None) -> Iterator[Tensor]:
        """Each encoder layer's output in turn, from that of `embed`. No `mask` gives plain Whisper."""
        encoder = self.pretrained.model.encoder

        def condition(hidden: Tensor, number: int) -> Tensor:
            return hidden if mask is None else self.conditioning[number](hidden, mask[..., : hidden.shape[1]])

        hidden = condition(hidden, 0) + encoder.embed_positions.weight[: hidden.shape[1]]
        for number, layer in enumerate(encoder.layers, 1):
            hidden = layer(condition(hidden, number), None)
            hidden = hidden[0] if isinstance(hidden, tuple) else hidden  # A tuple in transformers 4.
            yield hidden if number < len(encoder.layers) else encoder.layer_norm(hidden)

    def loss(self, encoded: Tensor, texts: Sequence[str]) -> Tensor:
        """Cross-entropy of each example's text."""
        spelled = self.tokenizer([f" {text.lower()}".rstrip() for text in texts], add_special_tokens=False)
        rows = [torch.tensor([*self.prompt, *tokens, self.end]) for tokens in spelled.input_ids]
        tokens = nn.utils.rnn.pad_sequence(rows, True, _IGNORED).to(encoded.device)
        hidden = self.pretrained.model.decoder(
            tokens[:, :-1].clamp(min=0), encoder_hidden_states=encoded, use_cache=False
        ).last_hidden_state[:, len(self.prompt) - 1 :]
        labels = tokens[:, len(self.prompt) :]
        is_label = labels != _IGNORED
        return F.cross_entropy(self.pretrained.proj_out(hidden[is_label]).float(), labels[is_label])

    def decode(self, encoded: Tensor, most_tokens: Sequence[int]) -> list[str]:
        """Greedy transcripts, each cut at its `most_tokens` so that a loop costs few errors."""
        # Whisper's own `generate` adds long-form logic that expects 30 s of features.
        tokens = GenerationMixin.generate(
            self.pretrained,
            encoder_outputs=BaseModelOutput(encoded),
            decoder_input_ids=torch.tensor([self.prompt] * len(encoded), device=encoded.device),
            max_length=len(self.prompt) + max(most_tokens),
            begin_suppress_tokens=None,
        )
        spelled = [
            row[len(self.prompt) :][:most] for row, most in zip(tokens.tolist(), most_tokens, strict=True)
        ]
        return self.tokenizer.batch_decode(
            spelled, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
