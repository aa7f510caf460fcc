"""The account of what `prepare` leaves out, and why."""

from __future__ import annotations

import csv
import shutil
import tempfile
from collections import Counter
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from onthefly_sim.base.errors import DataError
from onthefly_sim.store.summary import describe_left_out


class Reason(Enum):
    UNREADABLE = "alignment cannot be read"
    NO_ALIGNMENT = "audio has no alignment"
    NO_AUDIO = "alignment has no audio file of its name"
    SEVERAL_AUDIO = "alignment fits several audio files"
    MISSING = "audio file is missing"
    UNDECODABLE = "audio is truncated or cannot be decoded"
    NOT_A_FILE = "audio is not a plain file, as an index-only store needs"
    SILENT = "audio is silent where the words are"
    PAST_END = "alignment runs past the end of its audio"
    TWICE = "aligned twice, differently"
    NO_SPEAKER = "speaker is unknown"
    UNALIGNED = "no word alignments"
    NO_WORDS = "alignment has no words"
    NO_TEXT = "audio has no transcript"
    NO_FIT = "transcript cannot be aligned"
    BAD_LENGTH = "word of zero or negative length, or before the start"
    TOO_LONG = "word of absurd length"
    OWN_OVERLAP = "word overlaps another of the same speaker"
    OVERLAP = "word is overlapped by another speaker"
    UNTIMED = "word has no times or no speaker"
    CUT_OFF = "word crosses the edge of its cut"
    NOISE = "noise mark"


# Sound corpora have these, so they do not count towards failure.
ORDINARY = {Reason.OVERLAP, Reason.CUT_OFF, Reason.NOISE, Reason.NO_ALIGNMENT, Reason.NO_AUDIO}

_REMEDIES = {
    Reason.NO_ALIGNMENT: "Give --alignments, make some with `onthefly-sim align`, or use --vad.",
    Reason.UNALIGNED: "Add alignment={'word': [...]} to the supervisions, give --alignments, make some with "
    "`onthefly-sim align`, or use --vad.",
    Reason.NO_AUDIO: "An alignment's file name or recording id must be the name of its audio file.",
    Reason.MISSING: "Give the folder that the manifest's paths start from as --audio-root.",
    Reason.PAST_END: "Check that the times are in seconds and belong to this audio.",
    Reason.TWICE: "Give --alignments that hold one version only.",
    Reason.NO_SPEAKER: "Check --speakers against the file names.",
    Reason.NOT_A_FILE: "Prepare a packed store instead.",
}


class LeftOut(NamedTuple):
    file: str
    reason: Reason
    detail: str = ""
    words: int = 0


class Unusable(Exception):
    """A recording, or a stretch of it, has to be left out. The arguments are a `Reason` and the detail."""


class Report:
    """Counts in memory, and lists on disk."""

    def __init__(self) -> None:
        self.tallies: dict[Reason, dict[str, Any]] = {}
        self.notes: Counter[str] = Counter()
        self.used_recordings = self.failed_recordings = self.used_words = 0
        self._last_file: dict[Reason, str] = {}
        self._list = tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace", newline="")  # noqa: SIM115
        self._rows = csv.writer(self._list, "excel-tab", lineterminator="\n")
        self._rows.writerow(LeftOut._fields)

    def add(self, item: LeftOut) -> None:
        first = f"{item.file}: {item.detail}" if item.detail else item.file
        first = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in first[:600])
        tally = self.tallies.setdefault(item.reason, {"files": 0, "words": 0, "first": first})
        tally["files"] += self._last_file.get(item.reason) != item.file
        tally["words"] += item.words
        self._last_file[item.reason] = item.file
        self._rows.writerow(item._replace(reason=item.reason.value))  # type: ignore[arg-type]

    def files(self, *reasons: Reason) -> int:
        return sum(tally["files"] for reason, tally in self.tallies.items() if reason in reasons)

    def left_out(self) -> dict[str, dict[str, Any]]:
        return {reason.value: tally for reason, tally in self.tallies.items()}

    def save(self, path: Path) -> None:
        self._list.seek(0)
        with path.open("w", encoding="utf-8", newline="") as file:
            shutil.copyfileobj(self._list, file)

    def close(self) -> None:
        self._list.close()

    def require_usable(self, source: str, max_unusable: float) -> None:
        """Fail when nothing was kept, or faults took more than `max_unusable` of recordings or words."""
        used, failed = self.used_recordings, self.failed_recordings
        faulty = sum(tally["words"] for reason, tally in self.tallies.items() if reason not in ORDINARY)
        # Audio or alignments to spare mean that a part was chosen. Both mean that they do not match.
        spare = self.files(Reason.NO_AUDIO, Reason.SEVERAL_AUDIO, Reason.UNREADABLE)
        failed += min(self.files(Reason.NO_ALIGNMENT), spare)
        if not used:
            verdict, remedies = f"nothing in {source} is usable", []
        elif (share := max(failed / (used + failed), faulty / (self.used_words + faulty))) > max_unusable:
            verdict = f"{share:.0%} of {source} is unusable"
            remedies = ["To keep the rest as it is, use --max-unusable 1."]
        else:
            return
        remedies[:0] = [_REMEDIES[reason] for reason in self.tallies if reason in _REMEDIES]
        raise DataError("\n".join([f"{verdict}:", *describe_left_out(self.left_out()), *remedies]))
