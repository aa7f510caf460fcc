"""A batch of sessions, before or after its audio is mixed."""

from __future__ import annotations

from collections import UserDict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import torch

from onthefly_sim.data.bundle import Bundle
from onthefly_sim.data.layouts import DICTS, TUPLES
from onthefly_sim.labels.targets import Targets
from onthefly_sim.labels.transcript import Transcript
from onthefly_sim.render.mixer import mix


class _Label:
    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, batch: Batch, owner: type) -> torch.Tensor:
        return batch._labels[self.name] if batch is not None else self  # type: ignore[return-value]


class Batch:
    """Audio and targets. `to(device)` gives the batch mixed on that device; Lightning calls it unasked.

    It is a plain class, because Lightning would cast the floats of a dataclass before they are mixed.
    It unpacks as `audio, lengths, targets, target_lengths`, or as the config's `targets.format` has it.

    Attributes:
        audio: float32 [batch, samples]; [batch, channels, samples] for a microphone array.
        targets: float32 [batch, frames, speakers], speakers in order of arrival.
        vad: float32 [batch, frames].
        lengths: int64 [batch]: samples before the zero padding.
        target_lengths: int64 [batch]: frames before the zero padding.
        index: int64 [batch]; with `epoch`, what `dataset.session` needs to repeat a session.
        epoch: The epoch of all its sessions; -1 in validation.
        speakers: int64 [batch, speakers]: each column's place in `dataset.speakers`, -1 where empty.
        ratios: float32 [batch, 2]: the delivered silence and overlap.
        is_real: bool [batch]: which are crops of real recordings.
        transcripts: With `targets.transcripts` or the dicow format, a `Transcript` for each session.
        settings: The config's `targets`.
    """

    targets, vad, lengths, target_lengths = _Label(), _Label(), _Label(), _Label()
    index, speakers, ratios, is_real = _Label(), _Label(), _Label(), _Label()

    def __init__(
        self,
        labels: dict[str, torch.Tensor],
        sound: dict[str, torch.Tensor],
        epoch: int,
        sample_rate: int,
        settings: Targets,
        transcripts: list[Transcript] | None = None,
        packed: Bundle | None = None,
    ) -> None:
        """Made by `SessionDataset.collate`. `sound` is the mixed signals, or the sources of `packed`."""
        self._labels, self._sound, self._packed = labels, sound, packed
        self.epoch, self.sample_rate = epoch, sample_rate
        self.settings, self.transcripts = settings, transcripts

    def label(self, name: str) -> torch.Tensor:
        return self._labels[name]

    @property
    def audio(self) -> torch.Tensor:
        return self._signals()["audio"]

    @property
    def stems(self) -> torch.Tensor | None:
        """With `stems`: float32 [batch, speakers, (channels,) samples], each speaker as heard in the mix."""
        return self._signals().get("stems")

    @property
    def noise(self) -> torch.Tensor | None:
        """With `stems`: the rest of the mix, floor included, shaped like `audio`."""
        return self._signals().get("noise")

    @property
    def anechoic(self) -> torch.Tensor | None:
        """With `anechoic`: each speaker's direct sound alone, shaped like `stems`."""
        return self._signals().get("anechoic")

    def to(self, device: torch.device | str | int, non_blocking: bool = True) -> Any:
        """The mixed batch on `device`: a `Batch`, or a `KeyedBatch` for a format that is a dict.

        A CUDA transfer overlaps the work that is already queued.
        """
        moved = self._mixed_on(torch.device(device), non_blocking)
        layout = DICTS.get(self.settings.format)
        return KeyedBatch(layout(moved), moved) if layout else moved

    def _mixed_on(self, device: torch.device, non_blocking: bool) -> Batch:
        if device.type == "cuda" and self.index.device.type == "cpu":
            moved = self.pin_memory()._upload(device, non_blocking)
        else:
            self._signals()
            moved = self._map(lambda tensor: tensor.to(device))
        moved._signals()
        return moved

    def pin_memory(self) -> Batch:
        return self._map(torch.Tensor.pin_memory)

    def _upload(self, device: torch.device, non_blocking: bool) -> Batch:
        compute = torch.cuda.current_stream(device)
        transfer = _transfer_stream(compute.device)

        def upload(tensor: torch.Tensor) -> torch.Tensor:
            moved = tensor.to(compute.device, non_blocking=non_blocking)
            moved.record_stream(compute)
            return moved

        with torch.cuda.stream(transfer):
            moved = self._map(upload)
        compute.wait_stream(transfer)
        return moved

    def _map(self, change: Any) -> Batch:
        batch = object.__new__(type(self))
        vars(batch).update(vars(self), _labels={name: change(label) for name, label in self._labels.items()})
        batch._sound = {name: change(signal) for name, signal in self._sound.items()}
        if self._packed:
            batch._packed = Bundle(self._packed.layout, change(self._packed.buffer))
        return batch

    def _signals(self) -> dict[str, torch.Tensor]:
        if self._packed:
            self._sound, self._packed = (
                mix(self._packed.open(), self._sound, self._packed.buffer.device),
                None,
            )
        return self._sound

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[torch.Tensor]:
        # Lightning finds the batch size for `self.log` by iterating.
        return iter(TUPLES.get(self.settings.format, TUPLES["plain"])(self))

    def __getitem__(self, key: int | slice | str) -> Any:
        if not isinstance(key, str):
            return tuple(self)[key]
        if self.settings.format not in DICTS:
            raise KeyError(f"{key!r}: the {self.settings.format} format has no keys; use batch.{key}")
        return DICTS[self.settings.format](self)[key]

    def __getstate__(self) -> dict[str, Any]:
        # Each tensor that leaves a worker holds a file descriptor, so the small ones go as arrays.
        return vars(self) | {
            "_labels": {
                name: label.numpy() if label.is_cpu else label for name, label in self._labels.items()
            }
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            state,
            _labels={
                name: torch.as_tensor(label, device=label.device if torch.is_tensor(label) else "cpu")
                for name, label in state["_labels"].items()
            },
        )

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} sessions of epoch {self.epoch}, targets {list(self.targets.shape)}>"


class KeyedBatch(UserDict[str, torch.Tensor]):
    """A mixed batch as the dict that a toolkit expects. It also has every attribute of `Batch`.

    It is no subclass of dict, because DistributedDataParallel would rebuild that without the attributes.
    """

    def __init__(self, fields: Mapping[str, torch.Tensor], batch: Batch | None = None) -> None:
        super().__init__(fields)
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._batch is None:
            raise AttributeError(name)
        return getattr(self._batch, name)

    def to(self, device: torch.device | str | int, non_blocking: bool = True) -> KeyedBatch:
        device = torch.device(device)
        # A copy to the host that does not block could be read before it has arrived.
        non_blocking = non_blocking and device.type == "cuda"
        fields = {key: value.to(device, non_blocking=non_blocking) for key, value in self.items()}
        return KeyedBatch(fields, self._batch and self._batch._mixed_on(device, non_blocking))

    def pin_memory(self) -> KeyedBatch:
        fields = {key: value.pin_memory() for key, value in self.items()}
        return KeyedBatch(fields, self._batch and self._batch.pin_memory())


@lru_cache
def _transfer_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
