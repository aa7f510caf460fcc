"""Convolutional layers for the VAD and the diarizers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class SpectralStem(nn.Module):
    """[batch, planes, frames, bands] to [batch, frames / strides, width].

    Its weights are shared along frequency, which lets a few dozen voices stand for all others.
    """

    def __init__(self, planes: Sequence[int], strides: Sequence[int], bands: int, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after, stride in zip(planes[:-1], planes[1:], strides, strict=True):
            layers += [nn.Conv2d(before, after, 3, (stride, 2), 1, bias=False), nn.BatchNorm2d(after)]
            layers.append(nn.ReLU(inplace=True))
            bands = (bands + 1) // 2
        self.layers = nn.Sequential(*layers)
        self.project = nn.Linear(planes[-1] * bands, width)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.layers(features.contiguous(memory_format=torch.channels_last))
        return self.project(hidden.permute(0, 2, 3, 1).flatten(2))


class SeparableConv(nn.Module):
    """A filter along time for each channel, then a mix of the channels. [batch, frames, width] both ways."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        # As a channels-last image, which is several times faster on a CPU than Conv1d.
        self.along_time = nn.Conv2d(
            width, width, (kernel, 1), padding=(kernel // 2, 0), groups=width, bias=False
        )
        self.across = nn.Linear(width, width, bias=False)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, hidden: Tensor) -> Tensor:
        filtered = self.along_time(hidden[:, :, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return self.norm(self.across(filtered.flatten(0, 2))).view_as(hidden)


class MarbleBlock(nn.Module):
    """Two separable convolutions and a residual path. [batch, frames, width] both ways."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.body = nn.Sequential(SeparableConv(width, kernel), nn.ReLU(), SeparableConv(width, kernel))

    def forward(self, hidden: Tensor) -> Tensor:
        return (hidden + self.body(hidden)).relu()
