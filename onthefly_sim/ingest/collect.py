"""Fills a catalog from whatever the user points at."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import DataError
from onthefly_sim.ingest.alignment import Alignment
from onthefly_sim.ingest.catalog import Catalog
from onthefly_sim.ingest.readers.formats import MANIFEST_ENDINGS, READERS, read_alignments
from onthefly_sim.ingest.readers.lhotse_manifests import read_lhotse
from onthefly_sim.ingest.report import LeftOut, Reason, Report, Unusable
from onthefly_sim.ingest.sources import with_absolute_paths
from onthefly_sim.io.audio import AUDIO_ENDINGS
from onthefly_sim.io.text import walk_files
from onthefly_sim.store.layout import HEADER


class Collector:
    """Adds a source's audio first, and then alignments that refer to it by name.

    With `realign`, a manifest's own word times are set aside and only its turns and texts are used.
    """

    def __init__(self, catalog: Catalog, report: Report, audio_root: str | None, realign: bool) -> None:
        self.catalog, self.report, self.realign = catalog, report, realign
        self.audio_root = existing(audio_root) if audio_root else None
        self.is_audio_folder = False

    def add_source(self, source: Any, alignments: Sequence[Path] = ()) -> None:
        """`source` is an audio folder or file, a manifest or a folder of them, or lhotse objects.

        Files among `alignments` are left for `add_files`.
        """
        name = source if isinstance(source, str | os.PathLike) else "the cut set"
        if name is not source:
            if not isinstance(source, Iterable):
                raise DataError(
                    f"expected a path or lhotse cuts, got a {type(source).__name__}; pass a CutSet"
                )
            for alignment in read_lhotse(source):
                alignment.origin = "the cuts"
                self._place(alignment, (), [self.audio_root or Path.cwd()])
        elif (path := existing(source)).is_dir() or path.name.lower().endswith(AUDIO_ENDINGS):
            self._add_folder(path)
        else:
            self._add_manifests(
                [file for file in _with_partner(path) if file == path or file not in alignments]
            )
        if not len(self.catalog) and not (self.report.tallies.keys() - {Reason.NO_AUDIO}):
            raise DataError(
                f"{name} has no audio; SOURCE is a folder of {', '.join(AUDIO_ENDINGS[:7])} files (convert "
                "others with ffmpeg), or a lhotse or NeMo manifest, and alignments go in --alignments"
            )
        if not self.is_audio_folder:
            self.report.failed_recordings += self.report.files(Reason.NO_AUDIO, Reason.UNREADABLE)

    def add_files(self, place: Path) -> int:
        """Add a file, or those under a folder. Returns how many there were."""
        count = 0
        for file in walk_files(place, READERS) if place.is_dir() else [place]:
            if file.name != HEADER:
                count += 1
                self.add_alignments(read_alignments(file), file)
        return count

    def add_alignments(self, alignments: Iterable[Alignment], file: Path, roots: Sequence[Path] = ()) -> None:
        """Add what is being read from `file`. With `roots` to look in, the audio it names is added too."""
        try:
            with self.catalog.all_or_none():
                for alignment in alignments:
                    alignment.origin = str(file)
                    self._place(alignment, file.parent.parts[-3:], roots)
        except ValueError as error:
            detail = str(error).removeprefix(str(file)).lstrip(": ")
            self.report.add(LeftOut(str(file), Reason.UNREADABLE, detail))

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
            roots = [self.audio_root] if self.audio_root else [Path.cwd(), *file.parents]
            self.add_alignments(read_alignments(file), file, roots)

    def _place(self, alignment: Alignment, folders: Sequence[str], roots: Sequence[Path]) -> None:
        name = alignment.recording
        try:
            if roots and alignment.audio is not None:
                audio = self.catalog.add_audio(name, with_absolute_paths(alignment.audio, roots))
            else:
                audio = self.catalog.find_audio(name, () if "/" in name else folders)
        except Unusable as error:
            reason, detail = (Reason.UNREADABLE, alignment.problem) if alignment.problem else error.args
            place = f"{alignment.origin} ({name})"
            if self.catalog.is_first_mention(place):
                self.report.add(LeftOut(place, reason, detail))
            return
        if roots and self.realign and alignment.kind == "words" and alignment.words:
            text = " ".join(label for _, _, label in alignment.words if label)
            alignment = replace(alignment, kind="turns", words=[(*alignment.span, text)])
        if alignment.words or alignment.problem or alignment.audio is None:
            self.catalog.add_alignment(audio, alignment)


def existing(path: str | os.PathLike[str]) -> Path:
    """The absolute path. Links stay as they are, since their names may say who speaks."""
    absolute = Path(os.path.normpath(Path(path).expanduser().absolute()))
    if not absolute.exists():
        raise DataError(f"{path} does not exist; check the path")
    return absolute


def _with_partner(path: Path) -> list[Path]:
    """lhotse's recordings and supervisions lie side by side under matching names."""
    kinds = ("recordings", "supervisions")
    pair = [path.with_name(re.sub("|".join(kinds), kind, path.name)) for kind in kinds]
    return pair if pair[0] != pair[1] and all(file.exists() for file in pair) else [path]
