"""Whisper's encoder as a frozen feature extractor."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import WhisperFeatureExtractor, WhisperModel

FRAME = 1280
"""Samples in a frame of the result: 80 ms, or four of Whisper's."""
_CHUNK_FRAMES = 50


class FrozenWhisper(nn.Module):
    """16 kHz audio [batch, samples] to the output of every layer, [batch, 80 ms frames, `width`].

    Early layers keep the voice and late ones know speech from other sounds, so all are passed on.
    The audio is encoded in chunks of 4 s and not padded to 30 s, which saves most of the attention's cost.

    Args:
        name: A Whisper on the Hugging Face hub, or its folder.
        layers: How many to keep, from the first; None for all.
    """

    filters: Tensor

    def __init__(self, name: str, layers: int | None) -> None:
        super().__init__()
        extractor = WhisperFeatureExtractor.from_pretrained(name)
        self.window, self.hop = extractor.n_fft, extractor.hop_length
        self.register_buffer("filters", torch.tensor(extractor.mel_filters.T).float(), persistent=False)
        self.encoder = WhisperModel.from_pretrained(name, dtype=torch.float32).encoder
        self.encoder.requires_grad_(False).train()  # It has no dropout, and Lightning warns of eval mode.
        self.encoder.layers = self.encoder.layers[:layers]
        self.layer_width = self.encoder.config.d_model
        self.width = self.layer_width * (len(self.encoder.layers) + 1)

    @torch.no_grad()
    def forward(self, audio: Tensor, layers: int | None = None) -> Tensor:
        """With `layers`, only the convolutions' output and that of so many layers."""
        features = self.log_mel(F.pad(audio, (0, -audio.shape[1] % (_CHUNK_FRAMES * FRAME))))
        hidden = F.gelu(self.encoder.conv2(F.gelu(self.encoder.conv1(features)))).mT
        hidden = hidden.reshape(-1, 4 * _CHUNK_FRAMES, hidden.shape[2]).contiguous()
        outputs = [_pooled(hidden)]
        hidden = hidden + self.encoder.embed_positions.weight[: hidden.shape[1]].to(hidden.dtype)
        for layer in self.encoder.layers[:layers]:
            hidden = layer(hidden, None)
            hidden = hidden[0] if isinstance(hidden, tuple) else hidden  # A tuple in transformers 4.
            outputs.append(_pooled(hidden))
        return (
            torch.cat(outputs, 2)
            .unflatten(0, (len(audio), -1))
            .flatten(1, 2)[:, : -(-audio.shape[1] // FRAME)]
        )

    def log_mel(self, audio: Tensor) -> Tensor:
        """Whisper's own features, [batch, bands, 10 ms frames], without leaving the device."""
        with torch.autocast(audio.device.type, enabled=False):
            window = torch.hann_window(self.window, device=audio.device)
            spectrum = torch.stft(audio, self.window, self.hop, window=window, return_complex=True)[..., :-1]
            features = (self.filters @ (spectrum.real.square() + spectrum.imag.square())).clamp(1e-10).log10()
            return torch.maximum(features, features.amax((1, 2), keepdim=True) - 8) / 4 + 1


def _pooled(hidden: Tensor) -> Tensor:
    return hidden.unflatten(1, (-1, 4)).mean(2)
