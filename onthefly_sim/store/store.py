"""An open store: memory-mapped arrays that every process shares through the page cache."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.io.audio_buffer import AudioBuffer, MappedBuffer
from onthefly_sim.store import layout
from onthefly_sim.store.dialogues import Dialogues
from onthefly_sim.store.layout import Strings, array_path, damaged, map_array
from onthefly_sim.store.publish import standing_store
from onthefly_sim.store.vocal_sounds import VocalSounds


class Store:
    """Utterances, their words and their audio, at one sample rate.

    Within an utterance the words are sorted, disjoint and of one speaker, and the audio between and
    around them holds no speech.

    Attributes:
        buffer: The audio. Utterances lie on it in row order, with `PADDING` zeros around each.
        utterances: int64 [utterances, 10], with the columns named in `layout`.
        words: int32 [words, 2], start and end in samples from the utterance's start.
        level: float32 [utterances], RMS over the words, where full scale is 1.
        background: float32 [utterances, 8], mean power of the steady background in each band of
            `BACKGROUND_EDGES_HZ`. Zeros when the utterance has too few pauses to tell.
        spoken_order: int64 [utterances], the rows sorted by speaker.
        speaker_first: int64 [speakers + 1], where each speaker begins in `spoken_order`.
        words_before: int64 [utterances + 1], the running count of words along `spoken_order`.
    """

    def __init__(
        self, path: str | os.PathLike[str], source_root: str | os.PathLike[str] | None = None
    ) -> None:
        self.path = standing_store(Path(path).expanduser().resolve())
        self.header = _checked_header(self.path)
        self.sample_rate: int = self.header["sample_rate"]
        self.fingerprint: str = self.header["fingerprint"]
        self.utterances = map_array(self.path, "utterances")
        self.words = map_array(self.path, "words")
        self.level = map_array(self.path, "level")
        self.background = map_array(self.path, "background")
        self.gain = map_array(self.path, "gain")
        self.spoken_order = map_array(self.path, "spoken_order")
        self.speaker_first = map_array(self.path, "speaker_first")
        self.words_before = map_array(self.path, "words_before")
        self.file_marks = map_array(self.path, "file_marks")
        self.sounds = map_array(self.path, "sounds")
        self.sound_level = map_array(self.path, "sound_level")
        self.sound_gain = map_array(self.path, "sound_gain")
        self.dialogue = map_array(self.path, "dialogue")
        self.dialogue_order = map_array(self.path, "dialogue_order")
        self._text, self.speakers, self.recordings, self.files, self.sound_kinds, self.dialogue_names = (
            Strings.open(self.path, name) for name in layout.STRINGS
        )
        self.has_vocal_sounds, self.has_dialogues = len(self.sounds) > 0, len(self.dialogue_names) > 0
        if source_root is not None and self.header["source_root"] is None:
            raise ConfigError(f"{self.path} holds its own audio and needs no source root; leave it out")
        root = source_root or self.header["source_root"]
        self.source_root = Path(root).expanduser().resolve() if root else None
        self.buffer = self._open_buffer()

    def _open_buffer(self) -> AudioBuffer:
        if self.source_root is not None:
            from onthefly_sim.store.source_buffer import SourceBuffer

            return SourceBuffer(self)
        buffer = MappedBuffer(array_path(self.path, "audio"), self.sample_rate)
        # Mapped now, so that this process keeps matching audio if the store is replaced later.
        _ = buffer.samples
        return buffer

    @cached_property
    def vocal_sounds(self) -> VocalSounds:
        """Raises `DataError`, with the remedy, unless `has_vocal_sounds`."""
        if not self.has_vocal_sounds:
            raise self._lacking("vocal sounds", "from alignments with marks such as [laughter] or [breath]")
        return VocalSounds.of(self)

    @cached_property
    def dialogues(self) -> Dialogues:
        """Raises `DataError`, with the remedy, unless `has_dialogues`."""
        if not self.has_dialogues:
            raise self._lacking(
                "dialogues",
                "from recordings of conversations, with --dialogues, or with a `dialogue` and an `order` for "
                "each utterance",
            )
        return Dialogues.of(self)

    def _lacking(self, what: str, how: str) -> DataError:
        cause = "has no" if "sounds" in self.header["bytes"] else "is from a release that did not keep"
        return DataError(f"the store {self.path} {cause} {what}; prepare it again, {how}")

    def text(self, word_ids: Any) -> list[str]:
        """The words as their alignment spelled them. Speech that came with no transcript gives ''."""
        return self._text.take(word_ids)

    def origin(self, utterance: int) -> tuple[str, float]:
        """The recording that an utterance was taken from, and the second at which it starts there."""
        row = self.utterances[utterance]
        return self.recordings[row[layout.RECORDING]], int(row[layout.OFFSET]) / self.sample_rate

    def samples(self, utterance: int) -> np.ndarray:
        """One whole utterance, int16."""
        start, length = self.utterances[utterance, [layout.BUFFER_START, layout.SAMPLES]]
        out = np.empty(length, np.int16)
        self.buffer.read_into(out, np.array([[start, 0, length]]))
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (str(self.path), self.source_root and str(self.source_root), self.fingerprint)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"


def _reopen(path: str, source_root: str | None, fingerprint: str) -> Store:
    store = Store(path, source_root)
    if store.fingerprint != fingerprint:
        raise DataError(f"the store {path} was replaced by another while in use; open it again")
    return store


def _checked_header(folder: Path) -> dict[str, Any]:
    header = layout.read_header(folder)
    if header.get("version") != layout.VERSION:
        raise DataError(
            f"the store {folder} has format version {header.get('version')} and this onthefly_sim reads "
            f"version {layout.VERSION}; upgrade onthefly_sim, or prepare the store again in a new folder"
        )
    for key in ("sample_rate", "fingerprint", "source_root", "bytes"):
        if key not in header:
            raise damaged(folder, f"{layout.HEADER} lacks {key!r}")
    for name in layout.ARRAYS:
        path, expected = array_path(folder, name), header["bytes"].get(name)
        if expected is None and name in layout.OPTIONAL:
            continue
        if not path.is_file():
            raise damaged(folder, f"{path.name} is missing")
        if path.stat().st_size != expected:
            raise damaged(folder, f"{path.name} has {path.stat().st_size} bytes instead of {expected}")
    return header
