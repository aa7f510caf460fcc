"""G.711 mu-law, as a table from each 14-bit sample to what the far end decodes."""

from functools import lru_cache

import numpy as np
import torch

HALF_RANGE = 2**13
CACHED_SAMPLES = 2**16


def apply_mulaw(rows: torch.Tensor, is_chosen: torch.Tensor) -> None:
    """Encode to 8 bits and decode again, in place, the chosen of float32 `rows` [n, samples] in (-1, 1)."""
    # Only the CPU can look at the choice for free.
    if rows.is_cpu and is_chosen.all():
        for part in rows.view(-1).split(CACHED_SAMPLES):
            torch.index_select(_table(rows.device), 0, _codes(part), out=part)
    else:
        decoded = _table(rows.device).index_select(0, _codes(rows).view(-1))
        torch.where(is_chosen[:, None], decoded.view(rows.shape), rows, out=rows)


def _codes(audio: torch.Tensor) -> torch.Tensor:
    return (audio * HALF_RANGE).add_(HALF_RANGE + 0.5).int()


@lru_cache
def _table(device: torch.device) -> torch.Tensor:
    samples = np.arange(-HALF_RANGE, HALF_RANGE + 1)
    biased = np.minimum(np.abs(samples) + 33, HALF_RANGE - 1)
    step = 2 ** (np.floor(np.log2(biased)) - 4)
    decoded = np.sign(samples) * ((biased // step + 0.5) * step - 33) / HALF_RANGE
    return torch.from_numpy(decoded.astype(np.float32)).to(device, non_blocking=True)
