"""Writes a store one utterance at a time, keeping none of them in memory."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from onthefly_sim.io.atomic import atomic_write
from onthefly_sim.io.audio_buffer import FULL_SCALE, PADDING
from onthefly_sim.store import layout
from onthefly_sim.store.layout import array_path, map_array

# What decides the speech of sessions. File names and whether the audio is packed do not.
_FINGERPRINTED = ("words", "utterances", "text_utf8", "text_ends", "speakers_utf8", "speakers_ends")
_SYNC_SAMPLES = 1 << 24


@dataclass
class VocalSound:
    """A laugh, breath or the like. The fields after `kind` are as in `StoredUtterance`."""

    kind: str
    samples: np.ndarray
    level: float
    offset: int = 0
    gain: float = 1.0


@dataclass
class StoredUtterance:
    """One speaker's words with their audio.

    Attributes:
        samples: int16, at the store's rate.
        words: int [words, 2], start and end in `samples`.
        level, background: As in `Store`.
        offset, channel, hum, gain: How `samples` came from the recording: from which sample (at the
            store's rate) of which channel, whether hum was removed, and how they were scaled.
        dialogue, order: As in `Dialogues`.
        sounds: Those of the speaker's vocal sounds that lie nearest to it, on its channel.
    """

    speaker: str
    samples: np.ndarray
    words: np.ndarray
    text: Sequence[str]
    level: float
    background: np.ndarray = field(default_factory=lambda: np.zeros(layout.BANDS))
    offset: int = 0
    channel: int = 0
    hum: bool = False
    gain: float = 1.0
    dialogue: str | None = None
    order: float = 0.0
    sounds: list[VocalSound] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.checksum = zlib.crc32(self.samples.data)


class StoreWriter(ExitStack):
    """Fills an empty folder. With a `source_root` the store is index-only and gets no audio."""

    def __init__(self, folder: Path, sample_rate: int, source_root: Path | None = None) -> None:
        super().__init__()
        self.folder, self.sample_rate, self.source_root = folder, sample_rate, source_root
        self._files = {
            name: self.enter_context(array_path(folder, name).open("wb")) for name in layout.ARRAYS
        }
        self._string_bytes = dict.fromkeys(layout.STRINGS, 0)
        self.speakers: dict[str, int] = {}
        self._kinds: dict[str, int] = {}
        self._dialogues: dict[str, int] = {}
        self._buffer_end, self._sounds_end = PADDING, 0
        self._utterances = self._words = self._recordings = 0
        # Sounds go after all the utterances, whose addresses and fingerprint then do not depend on them.
        self._sound_audio = self.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        self._append_audio(self._files["audio"], np.empty(0, np.int16))
        # The audio goes to disk while more is decoded, instead of all at the end.
        self._syncer = self.enter_context(ThreadPoolExecutor(1))
        self._sync, self._synced = self._syncer.submit(lambda: None), 0

    def begin_recording(self, name: str, file: str = "", marks: Sequence[int] = ()) -> None:
        """Name the source of the next utterances. An index-only store also needs its file and marks."""
        self.append_strings("recordings", [name])
        if self.source_root is not None:
            self.append_strings("files", [file])
            self.append("file_marks", marks)
        self._recordings += 1

    def add(self, utterance: StoredUtterance) -> None:
        speaker = self.speakers.setdefault(utterance.speaker, len(self.speakers))
        length, count = len(utterance.samples), len(utterance.words)
        origin = self._recordings - 1, utterance.offset, utterance.channel, utterance.hum
        self.append(
            "utterances", (self._buffer_end, length, self._words, count, speaker, *origin, utterance.checksum)
        )
        for name in ("words", "level", "background", "gain"):
            self.append(name, getattr(utterance, name))
        self.append_strings("text", utterance.text)
        dialogue = utterance.dialogue
        self.append(
            "dialogue", -1 if dialogue is None else self._dialogues.setdefault(dialogue, len(self._dialogues))
        )
        self.append("dialogue_order", utterance.order)
        self._append_audio(self._files["audio"], utterance.samples)
        for sound in utterance.sounds:
            self._add_sound(sound, utterance)
        self._buffer_end += length + PADDING
        self._words += count
        self._utterances += 1
        if self._buffer_end > self._synced + _SYNC_SAMPLES and self._sync.done():
            self._sync.result()
            self._sync, self._synced = (
                self._syncer.submit(os.fsync, self._files["audio"].fileno()),
                self._buffer_end,
            )

    def _add_sound(self, sound: VocalSound, nearest: StoredUtterance) -> None:
        place = self._sounds_end, len(sound.samples), self._utterances
        names = self._kinds.setdefault(sound.kind, len(self._kinds)), self.speakers[nearest.speaker]
        origin = self._recordings - 1, sound.offset, nearest.channel, nearest.hum
        self.append("sounds", (*place, *names, *origin, zlib.crc32(sound.samples.data)))
        self.append("sound_level", sound.level)
        self.append("sound_gain", sound.gain)
        self._append_audio(self._sound_audio, sound.samples)
        self._sounds_end += len(sound.samples) + PADDING

    def append(self, name: str, rows: Any) -> None:
        """Add rows to one of `layout.ARRAYS`."""
        self._files[name].write(np.ascontiguousarray(rows, layout.ARRAYS[name][0]).data)

    def append_strings(self, name: str, strings: Sequence[str]) -> None:
        """Add to one of `layout.STRINGS`."""
        encoded = [string.encode("utf-8", "surrogateescape") for string in strings]
        joined = b"".join(encoded)
        self._files[f"{name}_utf8"].write(joined)
        self.append(f"{name}_ends", np.cumsum(list(map(len, encoded))) + self._string_bytes[name])
        self._string_bytes[name] += len(joined)

    def _append_audio(self, file: IO[bytes], samples: np.ndarray) -> None:
        if self.source_root is None:
            file.write(np.ascontiguousarray(samples, "<i2").data)
            file.write(bytes(2 * PADDING))

    def _finish_sounds(self) -> None:
        self._sound_audio.seek(0)
        shutil.copyfileobj(self._sound_audio, self._files["audio"])
        self._files["sounds"].flush()
        if self._kinds:
            table = np.memmap(array_path(self.folder, "sounds"), "<i8", "r+").reshape(-1, 10)
            table[:, layout.BUFFER_START] += self._buffer_end

    def finish(self, **notes: Any) -> None:
        """Index the utterances by speaker and write the header, which also holds `notes`."""
        self.append_strings("speakers", list(self.speakers))
        self.append_strings("sound_kinds", list(self._kinds))
        self.append_strings("dialogue_names", list(self._dialogues))
        self._finish_sounds()
        self._files["utterances"].flush()
        utterances = map_array(self.folder, "utterances")
        order = np.argsort(utterances[:, layout.SPEAKER], kind="stable")
        self.append("spoken_order", order)
        self.append("words_before", np.r_[0, np.cumsum(utterances[order, layout.WORDS])])
        self.append("speaker_first", np.r_[0, np.cumsum(np.bincount(utterances[:, layout.SPEAKER]))])
        self._sync.result()
        for file in self._files.values():
            file.flush()
            os.fsync(file.fileno())
        checksums = {name: file_checksum(array_path(self.folder, name)) for name in index_arrays()}
        content = [self.sample_rate, *(checksums[name] for name in _FINGERPRINTED)]
        header = {
            "format": layout.FORMAT,
            "version": layout.VERSION,
            "sample_rate": self.sample_rate,
            "fingerprint": hashlib.sha256(str(content).encode()).hexdigest()[:20],
            "source_root": self.source_root and str(self.source_root),
            "bytes": {name: array_path(self.folder, name).stat().st_size for name in layout.ARRAYS},
            "checksums": checksums,
            **notes,
        }
        write_header(self.folder, header)


def index_arrays() -> list[str]:
    """The arrays with one checksum each. The audio has one per utterance."""
    return [name for name in layout.ARRAYS if name != "audio"]


def file_checksum(path: str | Path) -> int:
    """The CRC-32 of a file's bytes."""
    checksum = 0
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123  (index-only reads pass text, for speed)
        while block := file.read(1 << 18):
            checksum = zlib.crc32(block, checksum)
    return checksum


def file_marks(path: str) -> tuple[int, int, int]:
    """What an index-only store remembers of a file: its size, time of change and checksum."""
    status = os.stat(path)  # noqa: PTH116
    return status.st_size, status.st_mtime_ns, file_checksum(path)


def quantise(audio: np.ndarray, gain: float) -> np.ndarray:
    """float32 `audio` times `gain`, as a store's int16."""
    scaled = audio * np.float32(gain * FULL_SCALE)
    if scaled.max() > FULL_SCALE - 1 or scaled.min() < -FULL_SCALE:
        scaled = scaled.clip(-FULL_SCALE, FULL_SCALE - 1)
    return np.rint(scaled, out=scaled).astype(np.int16)


def write_header(folder: Path, header: dict[str, Any]) -> None:
    with atomic_write(folder / layout.HEADER) as draft, draft.open("w", encoding="utf-8") as file:
        json.dump(header, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
