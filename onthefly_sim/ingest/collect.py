"""Fills a catalog from whatever the user points at."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.ingest.alignment import Alignment, UnknownFormat
from onthefly_sim.ingest.catalog import Catalog
from onthefly_sim.ingest.readers.formats import MANIFEST_ENDINGS, READERS, Reader, read_alignments, reader_for
from onthefly_sim.ingest.readers.items import read_items
from onthefly_sim.ingest.readers.kaldi import read_kaldi
from onthefly_sim.ingest.readers.lhotse_manifests import read_lhotse
from onthefly_sim.ingest.readers.textgrid import read_textgrid
from onthefly_sim.ingest.report import LeftOut, Reason, Report, Unusable
from onthefly_sim.ingest.sources import with_absolute_paths
from onthefly_sim.io.audio import AUDIO_ENDINGS
from onthefly_sim.io.manifests import is_shar
from onthefly_sim.io.text import walk_files

# NeMo's aligner writes these beside `ctm/words`.
_NOT_WORDS = {("ctm", "tokens"), ("ctm", "segments")}


class Collector:
    """Adds a source's audio first, and then alignments that refer to it by name.

    With `realign`, a manifest's own word times are set aside and only its turns and texts are used.

    Attributes:
        folder: Where the source's own alignments may lie: an audio folder or a Kaldi folder.
    """

    def __init__(
        self,
        catalog: Catalog,
        report: Report,
        audio_root: str | None,
        realign: bool,
        readers: Mapping[str, Reader] = READERS,
    ) -> None:
        self.catalog, self.report, self.realign, self.readers = catalog, report, realign, readers
        self.audio_root = existing(audio_root) if audio_root else None
        self.folder: Path | None = None
        self.is_audio_folder = False

    def add_source(self, source: Any, alignments: Sequence[Path] = ()) -> None:
        """`source` is as for `prepare`. Files among `alignments` are left for `add_files`."""
        name = source if isinstance(source, str | os.PathLike) else "the iterable"
        if name is not source:
            if not isinstance(source, Iterable) and not hasattr(source, "__getitem__"):
                raise DataError(f"expected a path, lhotse cuts or an iterable, got a {type(source).__name__}")
            for alignment in read_items(source):
                alignment.origin = "the items"
                self._place(alignment, (), [self.audio_root or Path.cwd()])
        elif (path := existing(source)).name == "wav.scp" or (path / "wav.scp").is_file():
            self.folder = path if path.is_dir() else path.parent
            self._add_manifests([self.folder / "wav.scp"], read_kaldi)
        elif is_shar(path):
            self._add_manifests([path], read_lhotse)
        elif path.is_dir() or path.name.lower().endswith(AUDIO_ENDINGS):
            self._add_folder(path)
        else:
            self._add_manifests([f for f in _with_partner(path) if f == path or f not in alignments])
        if not len(self.catalog) and not (self.report.tallies.keys() - {Reason.NO_AUDIO}):
            raise DataError(
                f"{name} has no audio; SOURCE is a folder of {', '.join(AUDIO_ENDINGS[:7])} files (convert "
                "others with ffmpeg), a lhotse or NeMo manifest or a Kaldi folder, and alignments go in "
                "--alignments"
            )
        if not self.is_audio_folder:
            self.report.failed_recordings += self.report.files(Reason.NO_AUDIO, Reason.UNREADABLE)

    def add_files(self, place: Path) -> int:
        """Add a file of alignments, or those under a folder. Returns how many there were."""
        count, is_folder = 0, place.is_dir()
        for file in walk_files(place, self.readers) if is_folder else [place]:
            if file.parent != place and is_folder and file.parts[-3:-1] in _NOT_WORDS:
                continue
            count += 1
            reader = reader_for(file, self.readers)
            # Parsing a TextGrid takes a third as long as decoding its audio, so the two run side by side.
            if reader is read_textgrid and not self.catalog.has_aliases and (audio := self._audio_of(file)):
                self.catalog.add_unread(audio, file)
            else:
                self.add_alignments(read_alignments(file, reader), file, may_be_other=is_folder)
        return count

    def add_alignments(
        self,
        alignments: Iterable[Alignment],
        file: Path,
        roots: Sequence[Path] = (),
        may_be_other: bool = False,
    ) -> None:
        """Add what is being read from `file`. With `roots` to look in, the audio it names is added too.

        With `may_be_other`, a file of no known format and no recording's name is taken for a side file.
        """
        try:
            with self.catalog.all_or_none():
                origin, folders = str(file), file.parts[-4:-1]
                for alignment in alignments:
                    alignment.origin = origin
                    self._place(alignment, folders, roots)
        except ConfigError:
            raise
        except ValueError as error:
            if not (may_be_other and isinstance(error, UnknownFormat)) or self._audio_of(file):
                detail = str(error).removeprefix(str(file)).lstrip(": ")
                self.report.add(LeftOut(str(file), Reason.UNREADABLE, detail))

    def _audio_of(self, file: Path) -> int | None:
        with suppress(Unusable):
            return self.catalog.find_audio(file.stem, file.parts[-4:-1])
        return None

    def _add_folder(self, path: Path) -> None:
        root = path if path.is_dir() else path.parent
        self.catalog.root, skip = root, len(str(root).rstrip(os.sep)) + 1
        for file in walk_files(path, AUDIO_ENDINGS) if path.is_dir() else [path]:
            self.catalog.add_audio(file.as_posix()[skip:], str(file))
            self.is_audio_folder, self.folder = True, root
        if not self.is_audio_folder:
            self.catalog.root = None
            files = list(walk_files(path, MANIFEST_ENDINGS))
            cuts = [file for file in files if "cuts" in file.name.lower()]
            self._add_manifests(cuts or sorted(files, key=lambda file: "recordings" not in file.name.lower()))

    def _add_manifests(self, files: list[Path], reader: Reader | None = None) -> None:
        for file in files:
            roots = [self.audio_root] if self.audio_root else [Path.cwd(), *file.parents]
            self.add_alignments(read_alignments(file, reader or reader_for(file, self.readers)), file, roots)

    def _place(self, alignment: Alignment, folders: Sequence[str], roots: Sequence[Path]) -> None:
        name = alignment.recording
        try:
            if roots and alignment.audio is not None:
                audio = self.catalog.add_audio(name, with_absolute_paths(alignment.audio, roots))
                if alignment.alias:
                    self.catalog.add_alias(audio, alignment)
            elif aliased := self.catalog.find_alias(f"{name} {alignment.channel}", name):
                audio, alignment = aliased[0], _moved_into(aliased[1], alignment)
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


def _moved_into(part: Alignment, alignment: Alignment) -> Alignment:
    """An alignment that counts from the start of a part of a recording, as one of the whole recording."""
    start = part.span[0]
    return replace(
        alignment,
        words=[(start + first, start + last, label) for first, last, label in alignment.words],
        span=(start + alignment.span[0], start + alignment.span[1]),
        speaker=part.speaker or alignment.speaker,
        channel=alignment.channel if part.channel is None else part.channel,
    )


def _with_partner(path: Path) -> list[Path]:
    """lhotse's recordings and supervisions lie side by side under matching names."""
    kinds = ("recordings", "supervisions")
    pair = [path.with_name(re.sub("|".join(kinds), kind, path.name)) for kind in kinds]
    return pair if pair[0] != pair[1] and all(file.exists() for file in pair) else [path]
