"""Who speaks in a recording, when its alignment does not say or the user overrides it."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePath

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.base.settings import suggestion
from onthefly_sim.ingest.alignment import UNTIMED, Alignment
from onthefly_sim.ingest.catalog import Catalog, Recording
from onthefly_sim.ingest.report import Reason, Unusable
from onthefly_sim.ingest.sources import files_of
from onthefly_sim.io.speaker_labels import is_placeholder
from onthefly_sim.io.text import content_lines

_LAYOUTS = {"folder": "their folder", "top-folder": "their top folder", "file": "their file name"}
_CHOICES = (
    "--speakers folder (the folder that a file is in), top-folder (the first under SOURCE), file (each "
    "file is another person), alignment (labels such as A or spk1 name one person throughout), a utt2spk "
    "file, or a pattern with one group such as '^([^-_]+)'"
)
_LIBRISPEECH = re.compile(r"\d+-\d+-\d+")
_TABLE_ROW = re.compile(r'("[^"]*"|[^\s,;]+) *(?P<separator>[,;]) *("[^"]*"|[^\s,;]+)')
_NOT_A_PERSON = re.compile(
    r"(train(ing)?|dev|test(ing)?|val(id(ation)?)?|eval|audios?|wavs?|flac|mp3|clips?|data|raw|clean|noisy"
    r"|recordings?|(fe)?males?|day|session|meeting|call|episode|part|chapter|book|batch|shard|disc|set)"
    r"([\W_\d].*)?",
    re.I,
)


class SpeakerNamer:
    """Applies the `speakers` option, or without one whatever is unambiguous."""

    def __init__(self, catalog: Catalog, rule: str | None, folders: Sequence[Path]) -> None:
        """`folders` are searched for a file called utt2spk."""
        self.catalog, self.rule, self.pattern = catalog, rule, None
        lists = [] if rule else [folder / "utt2spk" for folder in folders if (folder / "utt2spk").is_file()]
        if rule and rule not in (*_LAYOUTS, "alignment"):
            if "(" not in rule or Path(rule).expanduser().is_file():
                lists = [Path(rule).expanduser()]
            else:
                self.pattern = compile_pattern("speakers", rule, _CHOICES)
        for path in lists:
            self._read_list(path)
        self.has_list = bool(lists)

    def name(self, recording: Recording) -> str:
        """Give every alignment its speaker, and return a few words on where the names came from."""
        alignments = recording.alignments
        for alignment in alignments:
            alignment.speaker = (alignment.speaker or "").strip() or None
        _disown_unnamed(alignments)
        voices = [_voice(alignment) for alignment in alignments]
        if self.rule == "alignment" and all(alignment.speaker for alignment in alignments):
            return "the alignment"
        if len(set(voices) - {None}) > 1:
            for alignment, voice in zip(alignments, voices, strict=True):
                if alignment.local or not alignment.speaker or (is_placeholder(voice) and not alignment.firm):
                    alignment.speaker = (
                        self._listed_side(alignment) or f"{recording.name}/{voice or 'unnamed'}"
                    )
            return "the alignment"
        named = next((t for t in alignments if t.speaker), None)
        # `file` only tells unnamed people apart, while the other rules say who they are.
        stands = named and not named.local and (not self.rule or (self.rule == "file" and named.firm))
        if named and (stands or self.rule == "alignment"):
            speaker, how = named.speaker, "the alignment"
        elif found := self._from_outside(recording):
            speaker, how = found
        elif named and not self.rule:
            speaker, how = f"{recording.name}/{named.speaker}", "the alignment"
        elif self.rule or self.has_list:
            raise Unusable(Reason.NO_SPEAKER, f"{self.rule or 'utt2spk'} gives none for {recording.name}")
        else:
            raise ConfigError(
                f"it is ambiguous who speaks in {recording.name}: its alignment names no speaker, there "
                f"is no utt2spk, and the folders do not settle it; use {_CHOICES}"
            )
        for alignment in alignments:
            alignment.speaker = speaker
        return how

    def _listed_side(self, alignment: Alignment) -> str | None:
        """Whom utt2spk gives for one channel of a call, as `call-A`."""
        if not isinstance(channel := alignment.channel, int):
            return None
        names = (f"{alignment.recording}-{side}" for side in (chr(ord("A") + channel), channel))
        return next(filter(None, map(self.catalog.listed_speaker, names)), None)

    def _from_outside(self, recording: Recording) -> tuple[str, str] | None:
        files = files_of(recording.audio)
        path = PurePath(files[0] if files else recording.name)
        root = self.catalog.root
        inside = path.parts[len(root.parts) :] if root and files else path.parts
        speaker: str | None
        if self.has_list:
            names = [*(t.recording for t in recording.alignments), recording.name, path.stem]
            listed = [self._listed_side(recording.alignments[0]), *map(self.catalog.listed_speaker, names)]
            speaker, how = next(filter(None, listed), None), "utt2spk"
        elif self.pattern:
            text = "/".join(inside) if "/" in self.pattern.pattern else path.stem
            match = self.pattern.search(unicodedata.normalize("NFC", text))
            speaker, how = match and match[self.pattern.groupindex.get("speaker", 1)], "the pattern"
        elif self.rule in _LAYOUTS:
            top = inside[0] if len(inside) > 1 else None
            speaker = {"folder": path.parent.name, "top-folder": top, "file": recording.name}[self.rule]
            how = _LAYOUTS[self.rule]
        else:
            speaker, how = self._from_layout(path, inside), _LAYOUTS["folder"]
        return (speaker, how) if speaker else None

    def _from_layout(self, path: PurePath, inside: Sequence[str]) -> str | None:
        if _LIBRISPEECH.fullmatch(path.stem):
            reader = path.stem.partition("-")[0]
            if reader in path.parts[-3:-1]:
                return reader
            # Folders named after chapters would pass for speakers.
            if path.parent.name == path.stem.split("-")[1]:
                return None
        if self._one_folder_each:
            return inside[0]
        repeated = [f for f in inside[:-1] if re.match(rf"{re.escape(f)}[\W_]", path.stem) and _is_name(f)]
        return repeated[0] if len(repeated) == 1 else None

    @cached_property
    def _one_folder_each(self) -> bool:
        """Whether the layout is MFA's: several folders, with the files directly in them."""
        folders = set()
        for name in self.catalog.names():
            folder, *rest = name.split("/")
            if len(rest) != 1 or not _is_name(folder):
                return False
            folders.add(folder)
        return len(folders) > 1

    def _read_list(self, path: Path) -> None:
        if not path.is_file():
            remedy = suggestion(path, [*_LAYOUTS, "alignment"], f"use {_CHOICES}")
            raise ConfigError(f"speakers: {str(path)!r} is no file, layout or pattern; {remedy}")
        for number, line in content_lines(path):
            fields = _cells(line)
            if len(fields) != 2:
                raise DataError(f"{path}:{number}: expected `recording speaker`, got {line[:80]!r}")
            self.catalog.add_speaker(*fields)
            if (other := self.catalog.listed_speaker(fields[0])) != fields[1]:
                raise DataError(f"{path}:{number}: {fields[0]} is also listed as {other}'s; keep one line")


def _cells(line: str) -> list[str]:
    """A line of utt2spk, as Kaldi or a spreadsheet writes it. A name with spaces may also hold a comma."""
    if "\t" in line:
        separator = "\t"
    elif table_row := _TABLE_ROW.fullmatch(line):
        separator = table_row["separator"]
    else:
        return line.rsplit(None, 1)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()]


def _disown_unnamed(alignments: list[Alignment]) -> None:
    """Where a file names some words' speakers, the other words could be anybody's."""
    naming = {alignment.origin for alignment in alignments if alignment.speaker}
    for alignment in alignments:
        if not alignment.speaker and alignment.origin in naming and alignment.kind != "turns":
            spoken = (word for word in alignment.words if word[2] or alignment.kind == "speech")
            alignment.words = [(start, end, UNTIMED) for start, end, _ in spoken]


def _voice(alignment: Alignment) -> str | None:
    """Even without a name, each side of a call is a person of its own."""
    if alignment.speaker or alignment.channel is None or alignment.kind == "turns":
        return alignment.speaker
    return f"channel {alignment.channel}"


def _is_name(folder: str) -> bool:
    return not _NOT_A_PERSON.fullmatch(folder)


def compile_pattern(option: str, rule: str, choices: str) -> re.Pattern[str]:
    """The user's pattern for file names, which needs a group. The other arguments are for its errors."""
    try:
        pattern = re.compile(unicodedata.normalize("NFC", rule))
    except re.error as error:
        raise ConfigError(f"{option}: {rule!r} is not a pattern ({error}); use {choices}") from None
    if not pattern.groups:
        raise ConfigError(f"{option}: {rule!r} has no group; put the {option[:-1]}'s part in parentheses")
    return pattern
