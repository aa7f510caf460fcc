"""Real FFTs along the last axis, with no scaling in either direction.

torch plans each CPU transform anew, which costs as much as several transforms. scipy keeps its plans
and is slower per transform, so it takes the small jobs.
"""

import scipy.fft
import torch

FEW_TRANSFORMS = 10


def forward(signals: torch.Tensor, size: int) -> torch.Tensor:
    if _is_small(signals):
        return torch.from_numpy(scipy.fft.rfft(signals.numpy(), size))
    return torch.fft.rfft(signals, size)


def inverse(spectra: torch.Tensor, size: int, rows_are_sessions: bool = False) -> torch.Tensor:
    """With `rows_are_sessions`, a row's rounding on the CPU does not depend on how many rows there are."""
    if _is_small(spectra) or (spectra.is_cpu and rows_are_sessions):
        return torch.from_numpy(scipy.fft.irfft(spectra.numpy(), size, norm="forward"))
    return torch.fft.irfft(spectra, size, norm="forward")


def _is_small(rows: torch.Tensor) -> bool:
    return rows.is_cpu and rows.numel() <= FEW_TRANSFORMS * rows.shape[-1]
