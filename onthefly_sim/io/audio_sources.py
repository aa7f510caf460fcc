"""The recordings behind a `source` setting: a folder, one audio file, or a lhotse manifest."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio import AUDIO_ENDINGS, Excerpt, find_audio_files
from onthefly_sim.io.manifests import read_cuts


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


def report_left_out(names: list[str], reason: str) -> None:
    """Warn once about recordings that are not used."""
    if names:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        warnings.warn(f"Left out {', '.join(names[:3])}{more}: {reason}", stacklevel=2)
