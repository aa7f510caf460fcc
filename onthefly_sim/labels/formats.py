"""Batch formats: the frame grid that a toolkit's models are trained on, and how it wants the batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.labels.grid import Grid
from onthefly_sim.labels.stno import stno_mask

if TYPE_CHECKING:
    import torch

Arrange = TypeVar("Arrange", bound=Callable[[Any], Any])

SIGNALS = ("audio", "stems", "noise", "anechoic", "enrollment")
"""What the mixer may give. A batch has None for those that its config does not ask for."""

FEATURE_SHIFT = 0.01
LHOTSE_IGNORED = -100.0


class BatchFormat(NamedTuple):
    """One value of `targets.format`.

    Attributes:
        arrange: Makes a tuple or a dict of a mixed batch, on its device.
        frame_shift: The usual one, in seconds.
        grid: The toolkit's grid for any frame shift.
        more_labels: From the targets and each session's speaker count, labels whose size the host must know.
    """

    arrange: Callable[[Any], Any]
    frame_shift: float
    grid: Callable[[float], Grid]
    more_labels: Callable[[np.ndarray, Sequence[int]], Mapping[str, np.ndarray]] | None = None


FORMATS: dict[str, BatchFormat] = {}


def batch_format(name: str, frame_shift: float = 0.08, **grid: Any) -> Callable[[Arrange], Arrange]:
    """Make a function the format `name`. It gets a mixed `Batch`, and returns a dict or tuple of tensors.

    The other arguments are the format's frame grid, with the keys of `targets`.

    Example:
        >>> @batch_format("mine", frame_shift=0.02)
        ... def mine(batch):
        ...     return {"waveform": batch.audio, "activity": batch.targets.transpose(1, 2)}
    """

    def register(arrange: Arrange) -> Arrange:
        if name in FORMATS and getattr(FORMATS[name].arrange, "__module__", None) == __name__:
            raise ConfigError(f"the format {name!r} is built in; give yours another name")
        if unknown := sorted(set(grid) - set(Grid.__dataclass_fields__)):
            raise ConfigError(f"the format {name!r}: {unknown[0]!r} is no key of a frame grid")
        FORMATS[name] = BatchFormat(arrange, frame_shift, partial(_grid, **grid))
        return arrange

    return register


def _grid(frame_shift: float, frame_length: float | None = None, **others: Any) -> Grid:
    return Grid(frame_shift, frame_length or frame_shift, **others)


class ActivityTuple(NamedTuple):
    audio: torch.Tensor
    lengths: torch.Tensor
    targets: torch.Tensor
    target_lengths: torch.Tensor


class VadTuple(NamedTuple):
    audio: torch.Tensor
    lengths: torch.Tensor
    labels: torch.Tensor
    label_lengths: torch.Tensor


def _mono(batch: Any) -> torch.Tensor:
    """[batch, samples]. Of an array, a one-channel model hears the first microphone."""
    return batch.audio if batch.audio.ndim == 2 else batch.audio[:, 0]


def _is_within(lengths: torch.Tensor, size: int) -> torch.Tensor:
    """bool [batch, size]: true before each row's padding."""
    import torch

    return torch.arange(size, device=lengths.device) < lengths[:, None]


@batch_format("plain")
def _plain(batch: Any) -> ActivityTuple:
    return ActivityTuple(batch.audio, batch.lengths, batch.targets, batch.target_lengths)


@batch_format("eend", 0.1, frame_length=FEATURE_SHIFT, resolution=FEATURE_SHIFT)
def _one_channel(batch: Any) -> ActivityTuple:
    return ActivityTuple(_mono(batch), batch.lengths, batch.targets, batch.target_lengths)


def _sortformer_grid(shift: float) -> Grid:
    # A frame pools the 10 ms steps from `half + 1` before its start to `half` after: -5 to 3 for 80 ms.
    half = round(shift / FEATURE_SHIFT) // 2
    return Grid(
        shift,
        frame_length=(2 * half + 1) * FEATURE_SHIFT,
        padding=(half + 1) * FEATURE_SHIFT if half else 0.0,
        resolution=FEATURE_SHIFT,
        rounding="down",
        # NeMo asks for more than a half.
        threshold=0.5001,
        stretches_last=True,
    )


def _nemo_vad(batch: Any) -> VadTuple:
    labels = batch.vad if batch.settings.grid.soft else batch.vad.long()
    return VadTuple(_mono(batch), batch.lengths, labels, batch.target_lengths)


def _nemo_vad_grid(shift: float) -> Grid:
    return Grid(shift, shift, padding=shift / 2, rule="centre")


@batch_format("pyannote", 270 / 16000, frame_length=991 / 16000, frame_count="whole", rule="any")
def _pyannote(batch: Any) -> dict[str, torch.Tensor]:
    return {
        "X": _mono(batch)[:, None],
        "y": batch.targets if batch.settings.grid.soft else batch.targets.byte(),
    }


@batch_format("transformers", 0.02, frame_length=0.025, frame_count="whole")
def _transformers(batch: Any) -> dict[str, torch.Tensor]:
    audio = _mono(batch)
    mask = _is_within(batch.lengths, audio.shape[1]).int()
    return {"input_values": audio, "attention_mask": mask, "labels": batch.targets}


def _lhotse(batch: Any) -> dict[str, torch.Tensor]:
    import torch
    from lhotse.utils import LOG_EPSILON

    audio, frames = _mono(batch), batch.targets.shape[1]
    is_padding = ~_is_within(batch.target_lengths, frames)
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


def _lhotse_grid(shift: float) -> Grid:
    return Grid(shift, shift, frame_count="nearest", resolution=shift)


@lru_cache
def _filter_bank(sample_rate: int, frame_shift: float, device: torch.device) -> torch.nn.Module:
    from lhotse.features.kaldi.layers import Wav2LogFilterBank

    filter_bank = Wav2LogFilterBank(sample_rate, max(0.025, frame_shift), frame_shift)
    # Only CUDA keeps the source alive until the copy is done.
    return filter_bank.to(device, non_blocking=device.type == "cuda")


def _dicow(batch: Any) -> dict[str, torch.Tensor]:
    import torch

    audio = _mono(batch)
    if missing := batch.settings.grid.padded(audio.shape[1], batch.sample_rate) - audio.shape[1]:
        audio = torch.nn.functional.pad(audio, (0, missing))
    examples = {
        "audio": audio.index_select(0, batch.row),
        "lengths": batch.lengths.index_select(0, batch.row),
        "stno_mask": batch.stno_mask,
        "row": batch.row,
        "column": batch.column,
    }
    if batch.enrollment is not None:
        examples["enrollment"] = batch.enrollment[batch.row, batch.column]
    return examples


def _dicow_labels(targets: np.ndarray, speaker_counts: Sequence[int]) -> dict[str, np.ndarray]:
    # A crop in which nobody speaks still gives an example, so that no batch is empty.
    examples = [(row, column) for row, count in enumerate(speaker_counts) for column in range(count or 1)]
    rows, columns = np.array(examples, np.int64).T.copy()
    masks = np.stack([stno_mask(targets[row], column) for row, column in examples])
    return {"row": rows, "column": columns, "stno_mask": masks}


FORMATS["sortformer"] = BatchFormat(_one_channel, 0.08, _sortformer_grid)
FORMATS["nemo_vad"] = BatchFormat(_nemo_vad, 0.02, _nemo_vad_grid)
FORMATS["lhotse"] = BatchFormat(_lhotse, 0.01, _lhotse_grid)
FORMATS["dicow"] = BatchFormat(_dicow, 0.02, partial(_grid, soft=True, chunk=30.0), _dicow_labels)
