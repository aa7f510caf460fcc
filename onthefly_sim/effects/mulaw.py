"""G.711 mu-law, as a table from each 14-bit sample to what the far end decodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.effects.effect import Effect, constant

if TYPE_CHECKING:
    from torch import Tensor

HALF_RANGE = 2**13
CACHED_SAMPLES = 2**16


@dataclass(frozen=True)
class Mulaw(Effect):
    """Encodes to 8 bits and decodes again, at the session's own rate."""

    name = "mulaw"

    def apply(self, audio: Tensor, drawn: Tensor, sample_rate: int) -> Tensor:
        import torch

        audio, table = audio.contiguous(), constant(_decoded, audio.device)
        for part in audio.view(-1).split(CACHED_SAMPLES if audio.is_cpu else audio.numel()):
            codes = (part * HALF_RANGE).add_(HALF_RANGE + 0.5).clamp_(0, 2 * HALF_RANGE).int()
            torch.index_select(table, 0, codes, out=part)
        return audio


def _decoded() -> np.ndarray:
    samples = np.arange(-HALF_RANGE, HALF_RANGE + 1)
    biased = np.minimum(np.abs(samples) + 33, HALF_RANGE - 1)
    step = 2 ** (np.floor(np.log2(biased)) - 4)
    return np.sign(samples) * ((biased // step + 0.5) * step - 33) / HALF_RANGE
