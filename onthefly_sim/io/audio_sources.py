"""The recordings behind a `source` setting: a folder, one audio file, or a lhotse manifest."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio import AUDIO_ENDINGS, find_audio_files
from onthefly_sim.io.text import content_lines


@dataclass(frozen=True)
class Excerpt:
    """Samples [start, stop) of a file or lhotse cut. `decode_audio` takes it as it takes a cut.

    Attributes:
        subtype: A file's sample format, as soundfile names it.
    """

    origin: Any
    sampling_rate: int
    start: int
    stop: int
    subtype: str = ""

    @classmethod
    def whole(cls, origin: Any) -> Excerpt:
        """All of a `Path` or cut, from its header alone."""
        if not isinstance(origin, Path):
            return cls(origin, origin.sampling_rate, 0, origin.num_samples)
        import soundfile

        if not origin.is_file():
            raise DataError(f"{origin} does not exist")
        try:
            with soundfile.SoundFile(origin) as file:
                return cls(origin, file.samplerate, 0, file.frames, file.subtype)
        except soundfile.SoundFileError as error:
            raise DataError(
                f"{origin} is not readable audio ({error}); remove it, or convert it to WAV"
            ) from None

    @property
    def id(self) -> str:
        return str(self.origin if isinstance(self.origin, Path) else self.origin.id)

    @property
    def seconds(self) -> float:
        return (self.stop - self.start) / self.sampling_rate

    def part(self, start: int, stop: int) -> Excerpt:
        """Other samples of the same origin."""
        return Excerpt(self.origin, self.sampling_rate, start, stop, self.subtype)

    def split(self, longest: float) -> Iterator[Excerpt]:
        """Equal parts of at most `longest` seconds."""
        edges = np.linspace(self.start, self.stop, math.ceil(self.seconds / longest) + 1).round().astype(int)
        return map(self.part, edges[:-1].tolist(), edges[1:].tolist())

    def load_audio(self) -> np.ndarray:
        """float32 [channels, samples]."""
        if isinstance(self.origin, Path):
            import soundfile

            return soundfile.read(
                self.origin, start=self.start, stop=self.stop, dtype="float32", always_2d=True
            )[0].T
        return self.origin.truncate(
            offset=self.start / self.sampling_rate, duration=self.seconds, preserve_id=True
        ).load_audio()


@dataclass(frozen=True)
class AudioSource:
    """A `source` that exists. `files` holds its audio files, or else its manifest."""

    path: Path
    files: list[Path]

    @classmethod
    def find(cls, source: str, setting: str) -> AudioSource:
        """List the files without opening any. `setting` names the config key in errors."""
        path = Path(source).expanduser().resolve()
        if not path.exists():
            raise DataError(f"{setting}: {path} does not exist; give a folder of audio or a lhotse manifest")
        files = find_audio_files(path) if path.is_dir() else [path]
        if not files:
            raise DataError(f"{setting}: {path} holds no audio files; add some ({', '.join(AUDIO_ENDINGS)})")
        return cls(path, files)

    def stamps(self) -> list[tuple[str, int, int]]:
        """What changes when a file is added, removed or rewritten."""
        return [file_stamp(file) for file in self.files]

    def excerpts(self) -> list[Excerpt]:
        """Each recording, whole."""
        is_audio = self.files[0].name.lower().endswith(AUDIO_ENDINGS)
        return [Excerpt.whole(origin) for origin in (self.files if is_audio else read_cuts(self.path))]


def file_stamp(file: Path) -> tuple[str, int, int]:
    try:
        status = file.stat()
    except FileNotFoundError:
        raise DataError(f"{file} is a link to nothing; repair or remove it") from None
    return str(file), status.st_size, status.st_mtime_ns


def read_cuts(manifest: Path) -> list[Any]:
    """The cuts of a lhotse manifest. Recordings become cuts of their whole length."""
    import lhotse
    from lhotse.serialization import deserialize_item

    cuts, place = [], str(manifest)
    try:
        if manifest.name.lower().endswith((".jsonl", ".jsonl.gz")):
            for number, line in content_lines(manifest):
                place = f"{manifest}:{number}"
                cuts.append(_as_cut(deserialize_item(json.loads(line))))
        else:
            cuts = [_as_cut(item) for item in lhotse.load_manifest(manifest)]
    except Exception as error:  # lhotse signals a wrong file with assertions and key errors.
        raise DataError(
            f"{place} is not usable as lhotse cuts or recordings ({error}); write it again"
        ) from None
    if not cuts:
        raise DataError(f"{manifest} is empty; give a manifest of cuts or recordings")
    return cuts


def _as_cut(item: Any) -> Any:
    cut = item.to_cut() if hasattr(item, "sources") else item
    if not getattr(cut, "has_recording", False):
        raise ValueError("an item has no audio")
    for timed in (cut, *cut.supervisions):
        if not all(
            isinstance(time, int | float) and math.isfinite(time) for time in (timed.start, timed.duration)
        ):
            raise ValueError(f"{timed.id} has start {timed.start!r} and duration {timed.duration!r}")
    return cut


def report_left_out(names: list[str], reason: str) -> None:
    """Warn once about recordings that are not used."""
    if names:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        warnings.warn(f"Left out {', '.join(names[:3])}{more}: {reason}", stacklevel=2)
