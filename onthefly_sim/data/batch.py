"""A batch of sessions: `Batch` once its audio is mixed, and `PackedBatch` on its way to a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch

from onthefly_sim.data.shared_buffers import send_through_shared_buffers
from onthefly_sim.labels.formats import FORMATS, SIGNALS

Tensors = dict[str, torch.Tensor]
Change = Callable[[torch.Tensor], torch.Tensor]
AnyBatch = TypeVar("AnyBatch", "Batch", "PackedBatch")

# One thread cannot copy into pinned memory as fast as a GPU mixes.
BYTES_PER_THREAD, MOST_THREADS = 2**23, 4


class Batch:
    """Mixed audio and its targets. `to(device)` moves it; Lightning and Accelerate call that unasked.

    It unpacks as `audio, lengths, targets, target_lengths`, or as the config's `targets.format` has it,
    and `len` counts what it unpacks into. `model(**batch)` passes its tensors by name. Assigning to a
    tensor, as in `batch.audio = f(batch.audio)`, shows in every format.

    Attributes:
        audio: float32 [batch, samples]; [batch, channels, samples] for a microphone array.
        targets: float32 [batch, frames, speakers], speakers in order of arrival.
        vad: float32 [batch, frames].
        lengths: int64 [batch]: samples before the zero padding.
        target_lengths: int64 [batch]: frames before the zero padding.
        index: int64 [batch]; with `epoch`, what `dataset.session` needs to repeat a session.
        epoch: The epoch of all its sessions; -1 in validation.
        split: "train", "validation" or "test".
        size: The number of sessions.
        speakers: int64 [batch, speakers]: each column's place in `dataset.speakers`, -1 where empty.
        ratios: float32 [batch, 2]: the delivered silence and overlap.
        is_real: bool [batch]: which are crops of real recordings.
        stems: With `stems`: float32 [batch, speakers, (channels,) samples], each speaker as heard.
        noise: With `stems`: the rest of the mix, noise floor included, shaped like `audio`.
        anechoic: With `anechoic`: each speaker's direct sound alone, shaped like `stems`.
        enrollment: With `enrollment`: float32 [batch, speakers, samples], other speech of each speaker.
        transcripts: With `targets.transcripts` or the dicow format, a `Transcript` for each session.
        extra: The names of further frame targets, each an attribute [batch, frames, ...].
        settings: The config's `targets`.
    """

    # No dataclass and no Mapping, because Lightning would cast the audio of those to the model's dtype.
    if TYPE_CHECKING:
        _tensors: Tensors
        _assigned: dict[str, Any]
        _arranged: Any

    def __init__(self, tensors: Mapping[str, torch.Tensor], **about: Any) -> None:
        """Made by `SessionDataset.collate`. Trainers also rebuild a mapping from its items alone."""
        vars(self).update({"settings": None} | about, _tensors=dict(tensors), _assigned={}, _arranged=None)

    @property
    def size(self) -> int:
        return len(self._tensors.get("index", next(iter(self._tensors.values()))))

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and (name in self._tensors or name in SIGNALS):
            return self._tensors.get(name)
        raise AttributeError(f"the batch has no {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._tensors or (isinstance(value, torch.Tensor) and not name.startswith("_")):
            self._tensors[name] = value
            name, value = "_arranged", None
        super().__setattr__(name, value)

    def to(self, device: torch.device | str | int, non_blocking: bool = True) -> Any:
        """The batch on `device`, as a `KeyedBatch` if its format is a dict.

        A CUDA transfer overlaps the work that is already queued.
        """
        device, first = torch.device(device), next(iter(self._tensors.values()))
        if device.type == "cuda" and first.is_cpu:
            moved = _upload(self, device, non_blocking)
        else:
            moved = self.map(lambda tensor: tensor.to(device))
        return moved if isinstance(moved._format(), tuple) else moved.as_mapping()

    def pin_memory(self) -> Batch:
        return self.map(_pinned)

    def map(self, change: Change) -> Batch:
        """A copy with `change` applied to every tensor."""

        def changed(values: Mapping[str, Any]) -> dict[str, Any]:
            return {name: change(one) if torch.is_tensor(one) else one for name, one in values.items()}

        batch = self._as(type(self))
        batch._tensors, batch._assigned = changed(self._tensors), changed(self._assigned)
        batch._arranged = changed(self._arranged) if isinstance(self._arranged, Mapping) else None
        return batch

    def as_mapping(self) -> Any:
        """This batch as a true `Mapping`, which trainers can take apart and build again."""
        if isinstance(self, Mapping):
            return self
        return self._as(DispatchedBatch if isinstance(self._format(), tuple) else KeyedBatch)

    def _as(self, kind: type[Batch]) -> Any:
        batch = object.__new__(kind)
        vars(batch).update(vars(self), _tensors=dict(self._tensors), _assigned=dict(self._assigned))
        return batch

    def _format(self) -> Any:
        """The tuple or dict that the format makes of the tensors."""
        if self.settings is None:
            return self._tensors
        if self._arranged is None:
            self._arranged = FORMATS[self.settings.format].arrange(self)
        return self._arranged

    def _items(self) -> dict[str, Any]:
        items = self._format()
        if isinstance(items, tuple):
            names = getattr(items, "_fields", map(str, range(len(items))))
            items = dict(zip(names, items, strict=True))
            # `index` comes first, and so marks the end of the tuple in a `DispatchedBatch`.
            rest = {"index": self.index, "epoch": torch.full_like(self.index, self.epoch)} | self._tensors
            items |= {name: tensor for name, tensor in rest.items() if name not in items}
        elif self.settings is not None:
            items = {name: self._tensors[name] for name in self.extra} | dict(items)
        return {name: value for name, value in (items | self._assigned).items() if value is not _Removed}

    def keys(self) -> Any:
        return self._items().keys()

    def values(self) -> Any:
        return self._items().values()

    def items(self) -> Any:
        return self._items().items()

    def get(self, key: str, default: Any = None) -> Any:
        return self._items().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        value, self._assigned[key] = self._items().pop(key, *default), _Removed
        return value

    def __contains__(self, key: object) -> bool:
        return key in self._items()

    def __iter__(self) -> Iterator[Any]:
        # Lightning finds the batch size for `self.log` by iterating.
        return iter(items if isinstance(items := self._format(), tuple) else self._items())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, str):
            return self._items()[key]
        if isinstance(self, KeyedBatch):
            raise KeyError(key)
        return tuple(self)[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self._tensors and (self.settings is None or isinstance(self._format(), tuple)):
            self._assigned.pop(key, None)
            setattr(self, key, value)
        else:
            self._assigned[key] = value

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_arranged": None}

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in self._tensors.items())
        return f"<{type(self).__name__} of {self.size} sessions: {shapes}>"


class _Removed:
    """Marks an item that was deleted from a batch."""


class KeyedBatch(Batch, MutableMapping[str, torch.Tensor]):  # type: ignore[misc]
    """A `Batch` in a format that is a dict.

    It is no subclass of dict, because DistributedDataParallel would rebuild that without the attributes.
    """


class DispatchedBatch(Batch, MutableMapping[str, torch.Tensor]):  # type: ignore[misc]
    """A `Batch` in a format that is a tuple, for Accelerate's loader that joins and slices mappings."""

    def __getattr__(self, name: str) -> Any:
        return int(self._tensors[name][0]) if name == "epoch" else super().__getattr__(name)

    def __iter__(self) -> Iterator[Any]:
        return (tensor for _, tensor in takewhile(lambda item: item[0] != "index", self.items()))


class PackedBatch:
    """A batch whose audio is still tables and 16-bit sources. `to(device)` mixes it there into a `Batch`.

    It has the labels of a `Batch`. Reading a signal or unpacking it mixes it where it is.

    Attributes:
        inputs: The tensors that the mixer reads.
    """

    if TYPE_CHECKING:
        inputs: Tensors
        _batch: Batch
        _mixer: Callable[[Tensors], Tensors]

    def __init__(self, labels: Batch, inputs: Tensors, mixer: Callable[[Tensors], Tensors]) -> None:
        vars(self).update(_batch=labels, inputs=inputs, _mixer=mixer)

    def mix(self) -> Batch:
        """The `Batch`, mixed on the device that the inputs are on. They are let go."""
        if self.inputs:
            for name, signal in self._mixer(self.inputs).items():
                setattr(self._batch, name, signal)
            vars(self)["inputs"] = {}
        return self._batch

    def to(self, device: torch.device | str | int, non_blocking: bool = True) -> Any:
        device = torch.device(device)
        is_upload = device.type == "cuda" and self.index.is_cpu
        return (_upload(self, device, non_blocking) if is_upload else self).mix().to(device, non_blocking)

    def pin_memory(self) -> PackedBatch:
        return self.map(_pinned)

    def map(self, change: Change) -> PackedBatch:
        """A copy with `change` applied to every tensor."""
        inputs = {name: change(tensor) for name, tensor in self.inputs.items()}
        return PackedBatch(self._batch.map(change), inputs, self._mixer)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        needs_audio = name in SIGNALS or callable(getattr(Batch, name, None))
        return getattr(self.mix() if needs_audio else self._batch, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.mix() if name in SIGNALS else self._batch, name, value)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.mix())

    def __len__(self) -> int:
        return len(self.mix())

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, key: int | slice | str) -> Any:
        return self.mix()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.mix()[key] = value

    def __repr__(self) -> str:
        return f"<PackedBatch of {self.size} sessions of epoch {self.epoch}>"


for _kind in (Batch, KeyedBatch, DispatchedBatch, PackedBatch):
    send_through_shared_buffers(_kind)


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    threads = min(tensor.nbytes // BYTES_PER_THREAD, MOST_THREADS)
    if threads <= 1 or not tensor.is_contiguous() or tensor.requires_grad or tensor.is_pinned():
        return tensor.pin_memory()
    pinned = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
    parts = (np.array_split(one.view(-1).view(torch.uint8).numpy(), threads) for one in (pinned, tensor))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(np.copyto, *parts))
    return pinned


def _upload(batch: AnyBatch, device: torch.device, non_blocking: bool) -> AnyBatch:
    """Copy on a stream of its own, which the device's current stream then waits for."""
    compute = torch.cuda.current_stream(device)
    transfer = _transfer_stream(compute.device)

    def upload(tensor: torch.Tensor) -> torch.Tensor:
        moved = (_pinned(tensor) if tensor.is_cpu else tensor).to(compute.device, non_blocking=non_blocking)
        moved.record_stream(compute)
        return moved

    with torch.cuda.stream(transfer):
        moved = batch.map(upload)
    compute.wait_stream(transfer)
    return moved


@lru_cache
def _transfer_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
