"""Voice embeddings for joining windows: a linear discriminant analysis of Whisper's first layers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy.linalg
import torch
from torch import Tensor, nn

SIZE = 24
CHUNK_FRAMES = 15
_RIDGE = 0.1


class VoiceProjection(nn.Module):
    """[..., features] to [..., SIZE]. Fitted to a few dozen voices, it carries over better than a network."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("matrix", torch.zeros(features, SIZE))

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return (features[..., : len(self.mean)].float() - self.mean) @ self.matrix

    def fit(self, chunks: np.ndarray, voices: np.ndarray) -> None:
        """From mean features [chunks, features] and the number of each chunk's voice."""
        mean, deviation = chunks.mean(0), chunks.std(0) + 1e-6
        chunks = (chunks - mean) / deviation
        total = chunks.T @ chunks / len(chunks)
        for voice in np.unique(voices):
            chunks[voices == voice] -= chunks[voices == voice].mean(0)
        within = chunks.T @ chunks / len(chunks) + _RIDGE * np.eye(len(mean))
        directions = scipy.linalg.eigh(total, within, subset_by_index=(len(mean) - SIZE, len(mean) - 1))[1]
        self.mean.copy_(torch.from_numpy(mean))
        self.matrix.copy_(torch.from_numpy(directions / deviation[:, None]))


def chunk_means(features: np.ndarray, is_alone: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The speaker and mean of `features` [frames, size] for each 1.2 s of `is_alone` [frames, speakers]."""
    for speaker, own in enumerate(is_alone.T):
        frames = np.flatnonzero(own)
        for chunk in frames[: len(frames) // CHUNK_FRAMES * CHUNK_FRAMES].reshape(-1, CHUNK_FRAMES):
            yield speaker, features[chunk].mean(0)
