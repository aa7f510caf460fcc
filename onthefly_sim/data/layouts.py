"""How each format arranges a mixed batch for its toolkit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from onthefly_sim.labels.stno import stno_mask

if TYPE_CHECKING:
    from onthefly_sim.data.batch import Batch

LHOTSE_IGNORED = -100.0


def format_labels(
    name: str, labels: Mapping[str, np.ndarray], speaker_counts: Sequence[int]
) -> dict[str, np.ndarray]:
    """What a format needs besides the common `labels`, where the host must know its size."""
    if name != "dicow":
        return {}
    # A crop in which nobody speaks still gives an example, so that no batch is empty.
    examples = [(row, column) for row, count in enumerate(speaker_counts) for column in range(count or 1)]
    rows, columns = np.array(examples, np.int64).T.copy()
    masks = np.stack([stno_mask(labels["targets"][row], column) for row, column in examples])
    return {"row": rows, "column": columns, "stno_mask": masks}


def _mono(batch: Batch) -> torch.Tensor:
    """[batch, samples]. Of an array, a one-channel model hears the first microphone."""
    return batch.audio if batch.audio.ndim == 2 else batch.audio[:, 0]


def _plain(batch: Batch) -> tuple[torch.Tensor, ...]:
    return batch.audio, batch.lengths, batch.targets, batch.target_lengths


def _one_channel(batch: Batch) -> tuple[torch.Tensor, ...]:
    return _mono(batch), batch.lengths, batch.targets, batch.target_lengths


def _nemo_vad(batch: Batch) -> tuple[torch.Tensor, ...]:
    labels = batch.vad if batch.settings.grid.soft else batch.vad.long()
    return _mono(batch), batch.lengths, labels, batch.target_lengths


def _pyannote(batch: Batch) -> dict[str, torch.Tensor]:
    labels = batch.targets if batch.settings.grid.soft else batch.targets.to(torch.uint8)
    return {"X": _mono(batch)[:, None], "y": labels}


def _lhotse(batch: Batch) -> dict[str, torch.Tensor]:
    from lhotse.utils import LOG_EPSILON

    audio, frames = _mono(batch), batch.targets.shape[1]
    is_padding = torch.arange(frames, device=audio.device) >= batch.target_lengths[:, None]
    is_ignored = is_padding[:, None, :] | (batch.speakers < 0)[:, :, None]
    with torch.autocast(audio.device.type, enabled=False), torch.no_grad():
        filter_bank = _filter_bank(batch.sample_rate, batch.settings.grid.frame_shift, audio.device)
        # On the CPU a whole batch's frames would leave the cache.
        features = torch.cat([filter_bank(rows) for rows in audio.split(1 if audio.is_cpu else len(audio))])
    features = torch.nn.functional.pad(features, (0, 0, 0, frames - features.shape[1]))
    return {
        "features": features.masked_fill_(is_padding[:, :, None], LOG_EPSILON),
        "features_lens": batch.target_lengths,
        "speaker_activity": batch.targets.transpose(1, 2).masked_fill(is_ignored, LHOTSE_IGNORED),
    }


@lru_cache
def _filter_bank(sample_rate: int, frame_shift: float, device: torch.device) -> torch.nn.Module:
    from lhotse.features.kaldi.layers import Wav2LogFilterBank

    length = max(0.025, frame_shift)
    return Wav2LogFilterBank(sample_rate, length, frame_shift).to(device, non_blocking=True)


def _dicow(batch: Batch) -> dict[str, torch.Tensor]:
    audio, rows = _mono(batch), batch.label("row")
    if missing := batch.settings.grid.padded(audio.shape[1], batch.sample_rate) - audio.shape[1]:
        audio = torch.nn.functional.pad(audio, (0, missing))
    return {
        "audio": audio.index_select(0, rows),
        "lengths": batch.lengths.index_select(0, rows),
        "stno_mask": batch.label("stno_mask"),
        "row": rows,
        "column": batch.label("column"),
    }


TUPLES: dict[str, Callable[[Any], tuple[torch.Tensor, ...]]] = {
    "plain": _plain,
    "sortformer": _one_channel,
    "eend": _one_channel,
    "nemo_vad": _nemo_vad,
}
DICTS: dict[str, Callable[[Any], dict[str, torch.Tensor]]] = {
    "pyannote": _pyannote,
    "lhotse": _lhotse,
    "dicow": _dicow,
}
