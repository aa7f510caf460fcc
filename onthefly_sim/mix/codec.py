"""G.711 mu-law, as a table from each 14-bit sample to what the far end decodes."""

from functools import lru_cache

import numpy as np
import torch

HALF_RANGE = 2**13


def through_mulaw(audio: torch.Tensor) -> torch.Tensor:
    """float32 `audio` in (-1, 1), encoded to 8 bits and decoded again."""
    codes = (audio * HALF_RANGE).add_(HALF_RANGE + 0.5).int().view(-1)
    return _table(audio.device).index_select(0, codes).view(audio.shape)


@lru_cache
def _table(device: torch.device) -> torch.Tensor:
    samples = np.arange(-HALF_RANGE, HALF_RANGE + 1)
    biased = np.minimum(np.abs(samples) + 33, HALF_RANGE - 1)
    step = 2 ** (np.floor(np.log2(biased)) - 4)
    decoded = np.sign(samples) * ((biased // step + 0.5) * step - 33) / HALF_RANGE
    return torch.from_numpy(decoded.astype(np.float32)).to(device, non_blocking=True)
