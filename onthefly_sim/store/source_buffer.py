"""The buffer of an index-only store: a packed buffer's addresses and samples, read from the source files."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio import AudioError, AudioReader
from onthefly_sim.store import hum, layout
from onthefly_sim.store.writer import file_checksum, quantise

if TYPE_CHECKING:
    from onthefly_sim.store.store import Store

# Decoding through a gap this short costs less than seeking over it.
_BRIDGED_SECONDS = 0.5
# Larger files are trusted while their size and time of change are the recorded ones.
_ALWAYS_CHECKED_BYTES = 1 << 22


class SourceBuffer:
    """Decodes what each call asks for, and keeps no audio between calls."""

    def __init__(self, store: Store) -> None:
        self.store, self.sample_rate = store, store.sample_rate
        self._root = f"{store.source_root}{os.sep}"
        self._starts = np.r_[store.utterances[:, layout.BUFFER_START], store.sounds[:, layout.BUFFER_START]]
        self._checked_at = np.zeros(len(store.files), np.int64)

    def read_into(self, out: np.ndarray, spans: np.ndarray) -> None:
        spans = spans[np.argsort(spans[:, 0])]
        # By its end, since a span may begin in the padding that two utterances share.
        rows = np.maximum(np.searchsorted(self._starts, spans[:, 0] + spans[:, 2]) - 1, 0)
        runs: list[tuple[int, list[list[int]]]] = []
        reached = 0
        for row, span in zip(rows.tolist(), spans.tolist(), strict=True):
            if not runs or runs[-1][0] != row or span[0] > reached + _BRIDGED_SECONDS * self.sample_rate:
                runs.append((row, []))
            runs[-1][1].append(span)
            reached = max(reached, span[0] + span[2])
        for row, run in runs:
            first = run[0][0]
            samples = self._stretch(row, first, max(source + length for source, _, length in run))
            for source, destination, length in run:
                out[destination : destination + length] = samples[source - first : source - first + length]

    def _stretch(self, row: int, first: int, last: int) -> np.ndarray:
        """The buffer from `first` to `last`, which touch only `row` of the utterances and then the sounds."""
        store, sound = self.store, row - len(self.store.utterances)
        utterance = (store.utterances[row] if sound < 0 else store.sounds[sound]).tolist()
        gain = store.gain[row] if sound < 0 else store.sound_gain[sound]
        origin = utterance[layout.BUFFER_START]
        start, stop = max(first - origin, 0), min(last - origin, utterance[layout.SAMPLES])
        samples = np.zeros(last - first, np.int16)
        if start < stop:
            audio = quantise(self._decode(utterance, start, stop), gain)
            samples[origin + start - first : origin + stop - first] = audio
        return samples

    def _decode(self, utterance: list[int], start: int, stop: int) -> np.ndarray:
        rate, offset, low, high = self.sample_rate, utterance[layout.OFFSET], start, stop
        if utterance[layout.HUM]:
            low = max(0, start - start % hum.block_size(rate) - hum.margin(rate))
            high = min(utterance[layout.SAMPLES], stop + hum.margin(rate))
        path = self.checked_file(utterance[layout.RECORDING])
        try:
            with AudioReader(path) as reader:
                audio = reader.read(offset + low, offset + high, rate)[:, utterance[layout.CHANNEL]]
        except AudioError as error:
            raise self._unusable(path, f"cannot be decoded ({error.cause})") from None
        if len(audio) < high - low:
            raise self._unusable(path, "ends early")
        return (hum.remove_hum(audio, rate) if utterance[layout.HUM] else audio)[start - low : stop - low]

    def checked_file(self, recording: int, thorough: bool = False) -> str:
        """The recording's path, once it is known to be the file that was prepared."""
        path = self._root + self.store.files[recording]
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            raise self._unusable(path, "is missing") from None
        if thorough or self._checked_at[recording] != status.st_ctime_ns:
            size, modified, checksum = self.store.file_marks[recording].tolist()
            trusted = not thorough and size > _ALWAYS_CHECKED_BYTES and status.st_mtime_ns == modified
            if status.st_size != size or not (trusted or file_checksum(path) == checksum):
                raise self._unusable(path, "has changed since the store was prepared")
            self._checked_at[recording] = status.st_ctime_ns
        return path

    def _unusable(self, path: str, problem: str) -> DataError:
        return DataError(
            f"{path} {problem}; restore it, prepare {self.store.path} again, or if the audio has moved "
            "run `onthefly-sim info STORE --source-root FOLDER`"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.store, "buffer")
