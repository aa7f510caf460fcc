"""Effects that are linear filters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from onthefly_sim.effects.effect import Effect

if TYPE_CHECKING:
    from torch import Tensor

HALF_SECONDS = 0.012
"""How far the built-in filters reach to each side."""


@dataclass(frozen=True)
class Filter(Effect, abstract=True):
    """Subclass this and write `taps`. Last among the speaker effects, it joins the RIR and costs little.

    Attributes:
        at_any_rate: True if `taps` follows its `sample_rate`, so that speech can be mixed at its store's.
    """

    at_any_rate: ClassVar[bool] = False

    def taps(self, drawn: Tensor, sample_rate: int) -> Tensor:
        """float32 [n, an odd number of taps], with no delay at the middle one."""
        raise NotImplementedError(f"{type(self).__name__} needs a taps(drawn, sample_rate) method")

    def apply(self, audio: Tensor, drawn: Tensor, sample_rate: int) -> Tensor:
        return convolve(audio, self.taps(drawn, sample_rate))


def tap_times(sample_rate: int) -> np.ndarray:
    """Each tap's delay in samples."""
    half = round(HALF_SECONDS * sample_rate)
    return np.arange(-half, half + 1)


def convolve(audio: Tensor, taps: Tensor) -> Tensor:
    """`audio` [n, channels, samples] through `taps` [n, taps] that have no delay at the middle one."""
    import torch

    samples, overlap = audio.shape[2], taps.shape[1] - 1
    size = 8 << overlap.bit_length()
    hop = size - overlap
    padded = torch.nn.functional.pad(audio, (overlap // 2, overlap // 2 + -samples % hop))
    spectra = torch.fft.rfft(padded.unfold(2, size, hop)).mul_(torch.fft.rfft(taps, size)[:, None, None])
    return torch.fft.irfft(spectra, size)[..., overlap:].flatten(2)[..., :samples]
