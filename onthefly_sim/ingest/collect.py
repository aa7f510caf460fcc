"""Fills a catalog from whatever the user points at."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import DataError
from onthefly_sim.ingest.audio_files import AUDIO_ENDINGS
from onthefly_sim.ingest.catalog import Catalog
from onthefly_sim.ingest.readers.formats import MANIFEST_ENDINGS, READERS, read_alignments
from onthefly_sim.ingest.readers.lhotse_manifests import read_lhotse
from onthefly_sim.ingest.report import LeftOut, Reason, Report, Unusable
from onthefly_sim.ingest.sources import with_absolute_paths
from onthefly_sim.ingest.text_files import walk_files
from onthefly_sim.ingest.transcript import Transcript


class Collector:
    """Adds a source's audio first, and then alignments that refer to it by name."""

    def __init__(self, catalog: Catalog, report: Report, audio_root: str | None = None) -> None:
        self.catalog, self.report = catalog, report
        self.audio_root = existing(audio_root) if audio_root else None
        self.is_audio_folder = False

    def add_source(self, source: Any, alignments: Sequence[str] = ()) -> None:
        """`source` is an audio folder or file, a manifest or a folder of them, or lhotse objects."""
        if not isinstance(source, str | os.PathLike):
            self._add(read_lhotse(source), "the cuts", (), [self.audio_root or Path.cwd()])
        elif (path := existing(source)).is_dir() or path.name.lower().endswith(AUDIO_ENDINGS):
            self._add_folder(path)
        else:
            self._add_manifests([path] if alignments else _with_partner(path))
        if not len(self.catalog) and not (self.report.tallies.keys() - {Reason.NO_AUDIO}):
            name = source if isinstance(source, str | os.PathLike) else "the cut set"
            raise DataError(
                f"{name} has no audio; SOURCE is a folder of {', '.join(AUDIO_ENDINGS[:7])} files (convert "
                "others with ffmpeg), or a lhotse or NeMo manifest, and alignments go in --alignments"
            )
        for place in map(existing, alignments):
            if not self.add_alignments(place):
                raise DataError(f"{place} has no alignments; they end in {', '.join(READERS)}")

    def add_alignments(self, place: Path) -> int:
        """Add a file, or those under a folder. Returns how many there were."""
        count = 0
        for file in walk_files(place, READERS) if place.is_dir() else [place]:
            count += 1
            self.add_transcripts(read_alignments(file), file)
        return count

    def add_transcripts(self, transcripts: Iterable[Transcript], file: Path) -> None:
        """Add what is being read from `file` to the audio of the same names."""
        self._add(transcripts, str(file), file.parent.parts[-3:], None)

    def _add_folder(self, path: Path) -> None:
        root = path if path.is_dir() else path.parent
        self.catalog.root, skip = root, len(str(root).rstrip(os.sep)) + 1
        for file in walk_files(path, AUDIO_ENDINGS) if path.is_dir() else [path]:
            self.catalog.add_audio(file.as_posix()[skip:], str(file))
            self.is_audio_folder = True
        if not self.is_audio_folder:
            self.catalog.root = None
            files = list(walk_files(path, MANIFEST_ENDINGS))
            cuts = [file for file in files if "cuts" in file.name.lower()]
            self._add_manifests(cuts or sorted(files, key=lambda file: "recordings" not in file.name.lower()))

    def _add_manifests(self, files: list[Path]) -> None:
        for file in files:
            folders = [self.audio_root] if self.audio_root else [Path.cwd(), *file.parents]
            self._add(read_alignments(file), str(file), (), folders)

    def _add(
        self, transcripts: Iterable[Transcript], origin: str, folders: Sequence[str], roots: list[Path] | None
    ) -> None:
        """With `roots` to look for it in, the audio that transcripts name is added too."""
        unmatched: dict[str, LeftOut] = {}
        try:
            with self.catalog.all_or_none():
                for transcript in transcripts:
                    transcript.origin = origin
                    try:
                        self._place(transcript, folders, roots)
                    except Unusable as error:
                        self._note_unmatched(unmatched, transcript, *error.args)
                    if len(unmatched) > 10_000:
                        self._flush(unmatched)
        except ValueError as error:
            if roots and not Path(origin).is_file():
                raise
            self.report.add(LeftOut(origin, Reason.UNREADABLE, str(error).removeprefix(origin).lstrip(": ")))
        self._flush(unmatched)

    def _place(self, transcript: Transcript, folders: Sequence[str], roots: list[Path] | None) -> None:
        if roots and transcript.audio is not None:
            audio = self.catalog.add_audio(transcript.recording, with_absolute_paths(transcript.audio, roots))
        else:
            audio = self.catalog.find_audio(
                transcript.recording, () if "/" in transcript.recording else folders
            )
        if transcript.words or transcript.problem or transcript.audio is None:
            self.catalog.add_transcript(audio, transcript)

    def _note_unmatched(
        self, unmatched: dict[str, LeftOut], transcript: Transcript, reason: Reason, detail: str
    ) -> None:
        name = transcript.recording
        place = f"{transcript.origin} ({name})"
        if transcript.problem:
            unmatched[name] = LeftOut(place, Reason.UNREADABLE, transcript.problem)
        else:
            unmatched.setdefault(name, LeftOut(place, reason, detail))

    def _flush(self, unmatched: dict[str, LeftOut]) -> None:
        for item in unmatched.values():
            self.report.add(item)
        unmatched.clear()


def existing(path: str | os.PathLike[str]) -> Path:
    """The absolute path. Links stay as they are, since their names may say who speaks."""
    absolute = Path(os.path.normpath(Path(path).expanduser().absolute()))
    if not absolute.exists():
        raise DataError(f"{path} does not exist; check the path")
    return absolute


def _with_partner(path: Path) -> list[Path]:
    """lhotse's recordings and supervisions lie side by side under matching names."""
    pair = [
        path.with_name(re.sub("recordings|supervisions", k, path.name))
        for k in ("recordings", "supervisions")
    ]
    return pair if pair[0] != pair[1] and all(file.exists() for file in pair) else [path]
