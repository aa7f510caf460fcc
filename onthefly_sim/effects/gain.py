"""Effects that turn the level up and down."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.effects.effect import Effect, constant

if TYPE_CHECKING:
    from torch import Tensor

STEPS_PER_SECOND = 200


@dataclass(frozen=True)
class Gain(Effect, abstract=True):
    """Subclass this and write `gain_db`. On the mix, the stems get the same gains."""

    def gain_db(self, audio: Tensor, drawn: Tensor, seconds: Tensor, hop: int) -> Tensor:
        """float32 [n, steps]: the gain at each of `seconds` [steps], which lie `hop` samples (5 ms) apart."""
        raise NotImplementedError(f"{type(self).__name__} needs a gain_db(audio, drawn, seconds, hop) method")

    def envelope(self, audio: Tensor, drawn: Tensor, sample_rate: int) -> Tensor:
        """float32 [n, 1, samples]: the factor for each sample, in straight lines between the steps."""
        import torch

        hop, samples = sample_rate // STEPS_PER_SECOND, audio.shape[2]
        seconds = torch.arange(samples // hop + 2, dtype=audio.dtype, device=audio.device) * (
            hop / sample_rate
        )
        gain = (self.gain_db(audio, drawn, seconds, hop) * (math.log(10) / 20)).exp_()[..., None]
        lines = torch.addcmul(gain[:, :-1], gain.diff(dim=1), constant(_ramp, audio.device, hop))
        return lines.view(len(audio), 1, -1)[..., :samples]

    def apply(self, audio: Tensor, drawn: Tensor, sample_rate: int) -> Tensor:
        return audio.mul_(self.envelope(audio, drawn, sample_rate))


def _ramp(hop: int) -> np.ndarray:
    return np.arange(hop) / hop


def level_db(audio: Tensor, hop: int, steps: int) -> Tensor:
    """float32 [n, samples // hop + 2]: the power at each step, averaged over `steps`, under its highest."""
    import torch

    whole = audio[..., : audio.shape[2] // hop * hop].unflatten(2, (-1, hop))
    power = torch.nn.functional.pad(torch.linalg.vector_norm(whole, dim=3).square_().sum(1), (1, 1))
    decibels = moving_average(power, steps).clamp_(min=1e-20).log10_().mul_(10)
    return decibels - decibels.amax(1, keepdim=True)


def moving_average(values: Tensor, steps: int) -> Tensor:
    """Of [n, steps] over about this many, with the first and last values going on beyond the ends."""
    from torch.nn.functional import avg_pool1d, pad

    half = steps // 2
    return avg_pool1d(pad(values[:, None], (half, half), "replicate"), 2 * half + 1, 1)[:, 0]
