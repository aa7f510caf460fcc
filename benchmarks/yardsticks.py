"""Work to time in audio seconds per CPU second: ours, and two yardsticks to compare machines by."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

import onthefly_sim as ots


def rate(work: Callable[[], float], seconds: float = 0.3) -> float:
    """Audio seconds, as `work` returns them, per CPU second of this process, over about `seconds`."""
    audio, began = 0.0, time.process_time()
    while (spent := time.process_time() - began) < seconds or not audio:
        audio += work()
    return audio / spent


def stream(corpus: ots.Corpus, config: ots.Config, batch_size: int = 16) -> Callable[[], float]:
    """Work that takes the next batch of fresh sessions from a loader: plan, pack, mix and targets."""
    batches = iter(ots.SessionLoader(ots.SessionDataset(corpus, config), batch_size, device="cpu"))
    return lambda: float(next(batches).lengths.sum()) / config.sample_rate


def flac_reader(folder: Path) -> Callable[[], float]:
    """Work that reads some of the folder's FLAC files whole, as int16."""
    import soundfile

    files = sorted(folder.rglob("*.flac"))
    files = files[:: max(1, len(files) // 60)]
    return lambda: sum(
        len(audio) / hertz for audio, hertz in (soundfile.read(file, dtype="int16") for file in files)
    )


def fft_round_trip() -> Callable[[], float]:
    """Work that takes float32 [8, 16384] through rfft and irfft, counted as 16 kHz audio."""
    import torch

    signal = torch.randn(8, 16384)
    return lambda: torch.fft.irfft(torch.fft.rfft(signal)).numel() / 16000
