"""Real FFTs along the last axis, with no scaling in either direction.

torch plans each CPU transform anew, which costs as much as several transforms. scipy keeps its plans
and is slower per transform, so it takes the small jobs.
"""

import scipy.fft
import torch

FEW_TRANSFORMS = 10


def forward(signals: torch.Tensor, size: int, is_shared: bool) -> torch.Tensor:
    """`is_shared` rows come from several sessions, so their rounding must not depend on their number."""
    if _suits_scipy(signals, is_shared):
        return torch.from_numpy(scipy.fft.rfft(signals.numpy(), size))
    return torch.fft.rfft(signals, size)


def inverse(spectra: torch.Tensor, size: int, is_shared: bool) -> torch.Tensor:
    if _suits_scipy(spectra, is_shared):
        return torch.from_numpy(scipy.fft.irfft(spectra.numpy(), size, norm="forward"))
    return torch.fft.irfft(spectra, size, norm="forward")


def _suits_scipy(rows: torch.Tensor, is_shared: bool) -> bool:
    return rows.is_cpu and (is_shared or rows.numel() <= FEW_TRANSFORMS * rows.shape[-1])
