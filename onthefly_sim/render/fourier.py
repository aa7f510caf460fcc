"""Real FFTs along the last axis, with no scaling in either direction."""

from collections.abc import Callable

import torch


def forward(signals: torch.Tensor, size: int) -> torch.Tensor:
    return _never_alone(lambda rows: torch.fft.rfft(rows, size), signals)


def inverse(spectra: torch.Tensor, size: int) -> torch.Tensor:
    return _never_alone(lambda rows: torch.fft.irfft(rows, size, norm="forward"), spectra)


def _never_alone(transform: Callable[[torch.Tensor], torch.Tensor], rows: torch.Tensor) -> torch.Tensor:
    """MKL has another algorithm for a single row, which takes longer than two and rounds differently."""
    if rows.is_cpu and rows.numel() == rows.shape[-1]:
        return transform(torch.cat([rows, rows]))[:1]
    return transform(rows)
