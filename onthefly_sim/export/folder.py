"""The folder of an export: files appear whole, and nothing is replaced that an export did not write."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from onthefly_sim.base.errors import DataError
from onthefly_sim.base.randomness import VALIDATION_EPOCH
from onthefly_sim.labels.formats import SIGNALS
from onthefly_sim.store.writer import file_checksum

RECORD, CONFIG, SESSIONS, NEMO = "export.json", "config.yaml", "sessions.jsonl", "nemo/manifest.jsonl"
RECORDINGS, SUPERVISIONS, CUTS = (
    f"lhotse/{kind}.jsonl.gz" for kind in ("recordings", "supervisions", "cuts")
)
DATABASE, ALL_RTTM, ALL_UEM, ALL_NAMES = "database.yml", "all.rttm", "all.uem", "all.lst"
KALDI = tuple(
    f"kaldi/{name}" for name in ("wav.scp", "reco2dur", "segments", "utt2spk", "spk2utt", "text", "rttm")
)
LABEL_MANIFESTS = (SESSIONS, SUPERVISIONS, ALL_RTTM, ALL_UEM, ALL_NAMES)
MANIFESTS = (*LABEL_MANIFESTS, RECORDINGS, CUTS, NEMO, DATABASE, *KALDI)
_OUR_NAMES = {
    CONFIG,
    *SIGNALS,
    "rttm",
    "uem",
    "ctm",
    "seglst",
    *(name.split("/")[0] for name in MANIFESTS),
} - {"noise"}
# Holds the lock, each run's unfinished files, and the checksums of the manifests that were written.
_STATE = ".onthefly-sim"


@dataclass(frozen=True)
class Folder:
    """`path` is the export, and `drafts` is this run's own place for unfinished files."""

    path: Path
    drafts: Path

    @contextmanager
    def new_file(self, name: str) -> Iterator[BinaryIO]:
        """A file that takes the place `name` once the block has succeeded."""
        draft, path = self.drafts / str(os.getpid()), self.path / name
        with draft.open("wb") as file:
            yield file
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(path)

    def lock(self) -> FileLock:
        """Keeps other runs from changing the record or the manifests."""
        return FileLock(self.path / _STATE / "lock")

    def require_own_manifests(self) -> None:
        for path in (self.path / name for name in MANIFESTS):
            if path.exists() and not self._receipt(path).exists():
                raise DataError(
                    f"{path} is not as the export wrote it, so it is not replaced; move it away and run again"
                )

    def publish_manifest(self, draft: Path, name: str) -> None:
        self._receipt(draft).touch()
        (self.path / name).parent.mkdir(exist_ok=True)
        draft.replace(self.path / name)

    def _receipt(self, manifest: Path) -> Path:
        return self.path / _STATE / f"wrote-{file_checksum(manifest)}"


@contextmanager
def open_folder(
    path: Path, identity: Mapping[str, Any], notes: Mapping[str, Any], write_config: Callable[[Path], None]
) -> Iterator[Folder]:
    """Start an export in `path`, or join the one there if its `identity` is the same.

    A value of None in `identity` agrees with any other. `notes` are recorded and not compared.
    """
    if path.exists() and not path.is_dir():
        raise DataError(f"{path} is a file; name a folder to export into")
    read_record(path, identity)
    state = path / _STATE
    state.mkdir(parents=True, exist_ok=True)
    folder = Folder(path, state / f"run-{uuid.uuid4().hex}")
    running = FileLock(folder.drafts / "lock")
    try:
        with folder.lock():
            _remove_abandoned_drafts(state)
            folder.drafts.mkdir()
            running.acquire()
            folder.require_own_manifests()
            found = read_record(path, identity)
            record = {**notes, **identity} | {key: value for key, value in found.items() if value is not None}
            if record != found:
                with folder.new_file(RECORD) as file:
                    file.write(json.dumps(record, indent=2).encode() + b"\n")
            if not (path / CONFIG).exists():
                write_config(folder.drafts / "config")
                (folder.drafts / "config").replace(path / CONFIG)
        yield folder
    finally:
        running.release()
        shutil.rmtree(folder.drafts, ignore_errors=True)


def read_record(path: Path, identity: Mapping[str, Any]) -> dict[str, Any]:
    """The record of the export in `path`, if it agrees with `identity`, or {} if one can start there."""
    remedy = "so it is left as it is; choose another folder"
    # In this order, because another run that starts now writes its record first.
    taken = sorted(name for name in _OUR_NAMES if os.path.lexists(path / name))
    if not os.path.lexists(path / RECORD):
        if taken:
            raise DataError(f"{path} holds {taken[0]}, which no export wrote, {remedy}")
        return {}
    try:
        record = json.loads((path / RECORD).read_bytes())
        # Release 0.1.0 had no splits, and its epoch -1 was validation.
        record = {"split": "validation" if record["epoch"] == VALIDATION_EPOCH else "train"} | record
        recorded = {key: record[key] for key in identity}
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{path / RECORD} is not the record of an export, {remedy}") from None
    changed = [
        key.replace("_fingerprint", "").replace("_", " ")
        for key, value in identity.items()
        if None not in (value, recorded[key]) and value != recorded[key]
    ]
    if changed:
        raise DataError(f"{path} holds an export with another {' and '.join(changed)}, {remedy}")
    return record


def _remove_abandoned_drafts(state: Path) -> None:
    for drafts in state.glob("run-*"):
        with suppress(Timeout, FileNotFoundError), FileLock(drafts / "lock", timeout=0):
            shutil.rmtree(drafts, ignore_errors=True)
