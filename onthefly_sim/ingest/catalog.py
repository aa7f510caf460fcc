"""Pairs audio with its alignments, in a scratch database so that memory stays flat."""

from __future__ import annotations

import hashlib
import os
import pickle
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from onthefly_sim.ingest.alignment import Alignment
from onthefly_sim.ingest.readers.formats import read_alignments
from onthefly_sim.ingest.report import Reason, Unusable
from onthefly_sim.ingest.sources import files_of, identify
from onthefly_sim.io.audio import AUDIO_ENDINGS

_SEPARATORS = re.compile(r"[\s/\\_-]+")
_FOLDERS_IN_KEYS = 3
_SCHEMA = """
    PRAGMA cache_size = -4000; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
    BEGIN;
    CREATE TABLE audio (id INTEGER PRIMARY KEY, name, place, data, UNIQUE (name, place));
    CREATE TABLE keys (key, audio, PRIMARY KEY (key, audio)) WITHOUT ROWID;
    CREATE TABLE folders (name PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE alignments (id INTEGER PRIMARY KEY, audio, data);
    CREATE INDEX by_audio ON alignments (audio);
    CREATE TABLE aliases (name PRIMARY KEY, audio, data) WITHOUT ROWID;
    CREATE TABLE mentions (text PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE speakers (recording PRIMARY KEY, speaker) WITHOUT ROWID;
"""


@dataclass
class Recording:
    """`name` is a manifest's id, or a path from the source folder without its ending.

    `repeat` counts the earlier recordings of that name, such as other cuts of it in a Shar folder.
    """

    name: str
    audio: Any
    alignments: list[Alignment]
    repeat: int = 0


class Catalog:
    """All the recordings of one run.

    Attributes:
        root: The folder that holds all the audio files.
        digest: Changes when anything that was added does, the files included, but not with their order.
    """

    def __init__(self, scratch: Path | None = None) -> None:
        """`scratch` is a free path for the database, which holds any audio that is in no file."""
        # Nobody else opens it, and network file systems often have no locks.
        self._scratch, self._db = (
            scratch,
            sqlite3.connect(f"{scratch.as_uri()}?nolock=1" if scratch else "", uri=True),
        )
        self._db.executescript(_SCHEMA)
        self.root: Path | None = None
        self.digest, self.has_aliases = 0, False

    def __enter__(self) -> Catalog:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._db.close()
        if self._scratch:
            self._scratch.unlink(missing_ok=True)
        if isinstance(error, sqlite3.OperationalError):
            place = self._scratch or "a temporary file"
            raise OSError(f"{place} cannot be written ({error}); check the free space and `ulimit -f`")

    def _note(self, content: bytes, files: Sequence[str] = ()) -> None:
        """Add to the digest."""
        checksum = hashlib.sha256(content)
        for file in files:
            with suppress(OSError):
                status = os.stat(file)  # noqa: PTH116
                checksum.update(b"%d %d" % (status.st_size, status.st_mtime_ns))
        self.digest += int.from_bytes(checksum.digest(), "big")

    def __len__(self) -> int:
        return self._db.execute("SELECT count(*) FROM audio").fetchone()[0]

    def add_audio(self, name: str, audio: Any) -> int:
        """The number of a path or lhotse recording, which is added if it is new."""
        name, files = without_audio_ending(name), files_of(audio)
        identity = os.fsencode(name), os.fsencode(identify(audio))
        if known := self._db.execute(
            "SELECT id FROM audio WHERE name = ? AND place = ?", identity
        ).fetchone():
            return known[0]
        data = pickle.dumps(audio)
        number = (
            self._db.execute("INSERT INTO audio VALUES (NULL, ?, ?, ?)", (*identity, data)).lastrowid or 0
        )
        parts = name.split("/")
        keys = {*_keys(parts), *(_key(file.rpartition(os.sep)[2]) for file in files[:1])}
        self._db.executemany("INSERT OR IGNORE INTO keys VALUES (?, ?)", [(key, number) for key in keys])
        self._db.executemany("INSERT OR IGNORE INTO folders VALUES (?)", [(_key(p),) for p in parts[:-1]])
        self._note(identity[0] + data, files)
        for file in files:
            if self.root is None or not file.startswith(f"{self.root}{os.sep}"):
                folder = Path(file).parent
                self.root = Path(os.path.commonpath([self.root or folder, folder]))
        return number

    def find_audio(self, recording: str, folders: Sequence[str]) -> int:
        """The audio that an alignment means. Its own `folders` decide between files of one name."""
        name = without_audio_ending(recording.replace("\\", "/"))
        parts = [*folders, *name.split("/")]
        query = "SELECT id, name, place FROM keys JOIN audio ON id = audio WHERE key = ? LIMIT 20"
        found = next(filter(None, (self._db.execute(query, (key,)).fetchall() for key in _keys(parts))), [])
        if (
            len(parts) > 1
            and self._db.execute("SELECT 1 FROM folders WHERE name = ?", (_key(parts[-2]),)).fetchone()
        ):
            # alice/001.TextGrid is not for bob/001.wav, even if alice/001.wav is missing.
            inside = _key(f"/{parts[-2]}/")
            found = [row for row in found if inside in _key(f"/{os.fsdecode(row[1])}")]
        if len(found) > 1:
            found = [row for row in found if f"/{os.fsdecode(row[1])}".endswith(f"/{name}")] or found
        if len(found) > 1:
            places = " and ".join(os.fsdecode(row[2]) for row in found[:2])
            raise Unusable(Reason.SEVERAL_AUDIO, f"{places}; lay the alignments out in the audio's folders")
        if not found:
            raise Unusable(Reason.NO_AUDIO, "")
        return found[0][0]

    def add_alignment(self, audio: int, alignment: Alignment) -> None:
        data = pickle.dumps(vars(alignment) | {"audio": None})
        self._db.execute("INSERT INTO alignments VALUES (NULL, ?, ?)", (audio, data))
        self._note(data)

    def add_unread(self, audio: int, file: Path) -> None:
        """A file of this audio's alignments, which is read when its turn comes."""
        data = pickle.dumps(str(file))
        self._db.execute("INSERT INTO alignments VALUES (NULL, ?, ?)", (audio, data))
        self._note(data, [str(file)])

    def add_alias(self, audio: int, part: Alignment) -> None:
        row = _composed(part.alias), audio, pickle.dumps(part)
        self._db.execute("INSERT OR IGNORE INTO aliases VALUES (?, ?, ?)", row)
        self.has_aliases = True

    def find_alias(self, *names: str) -> tuple[int, Alignment] | None:
        """The audio, and the part of it, that the first known of `names` stands for."""
        for name in names if self.has_aliases else ():
            if row := self._db.execute(
                "SELECT audio, data FROM aliases WHERE name = ?", (_composed(name),)
            ).fetchone():
                return row[0], pickle.loads(row[1])
        return None

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """Forget the block's alignments if it fails: half a file would leave speech unlabelled."""
        last = self._db.execute("SELECT coalesce(max(id), 0) FROM alignments").fetchone()
        try:
            yield
        except ValueError:
            self._db.execute("DELETE FROM alignments WHERE id > ?", last)
            raise

    def is_first_mention(self, text: str) -> bool:
        return bool(
            self._db.execute("INSERT OR IGNORE INTO mentions VALUES (?)", (_composed(text),)).rowcount
        )

    def add_speaker(self, recording: str, speaker: str) -> None:
        row = _composed(recording), speaker
        self._db.execute("INSERT OR IGNORE INTO speakers VALUES (?, ?)", row)
        self._note(ascii(row).encode())

    def listed_speaker(self, recording: str) -> str | None:
        query = "SELECT speaker FROM speakers WHERE recording = ?"
        return (self._db.execute(query, (_composed(recording),)).fetchone() or [None])[0]

    def names(self) -> Iterator[str]:
        return (os.fsdecode(name) for (name,) in self._db.execute("SELECT name FROM audio"))

    def __iter__(self) -> Iterator[Recording]:
        """In name order. Alignments from one file that differ only in their words are joined."""
        previous, repeat = None, 0
        for number, name, audio in self._db.execute("SELECT id, name, data FROM audio ORDER BY name, place"):
            joined: dict[Any, Alignment] = {}
            for (data,) in self._db.execute("SELECT data FROM alignments WHERE audio = ?", (number,)):
                for new in _unpacked(pickle.loads(data)):
                    key = (
                        new.origin,
                        new.speaker,
                        new.channel,
                        new.kind,
                        new.span,
                        new.problem,
                        new.dialogue,
                        new.order,
                    )
                    if joined.setdefault(key, new) is not new:
                        joined[key].words += new.words
            previous, repeat = name, repeat + 1 if name == previous else 0
            yield Recording(os.fsdecode(name), pickle.loads(audio), list(joined.values()), repeat)


def _unpacked(entry: dict[str, Any] | str) -> list[Alignment]:
    if isinstance(entry, dict):
        return [Alignment(**entry)]
    try:
        return list(read_alignments(Path(entry)))
    except ValueError as error:
        return [Alignment("", problem=str(error), origin=entry)]


def without_audio_ending(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(AUDIO_ENDINGS) else name


def _composed(name: str) -> bytes:
    return unicodedata.normalize("NFC", without_audio_ending(name)).encode("utf-8", "surrogateescape")


@lru_cache(maxsize=64)
def _key(name: str) -> bytes:
    """Equal for names that differ in letter case, separators, or how accents are encoded."""
    return _composed(_SEPARATORS.sub("-", name.lower()))


def _keys(parts: Sequence[str]) -> list[bytes]:
    """The keys of a path's last parts, longest first."""
    keys = [_key(part) for part in parts[-_FOLDERS_IN_KEYS - 1 :]]
    return [b"-".join(keys[i:]) for i in range(len(keys))]
