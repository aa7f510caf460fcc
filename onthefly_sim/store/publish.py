"""Makes a store appear whole or not at all, whoever else is writing and whenever we are killed."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onthefly_sim.base.errors import DataError
from onthefly_sim.store import layout


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Wait to be the only writer of `path`, which must be absent, empty or a store."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(_beside(path, "lock")):
        replaced = _beside(path, "replaced")
        if standing_store(path) == replaced:
            # A writer was killed between its two renames.
            replaced.rename(path)
        for leftover in (replaced, _beside(path, "partial")):
            shutil.rmtree(leftover, ignore_errors=True)
        _require_replaceable(path)
        yield


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """An empty folder that becomes the claimed `path` if the block succeeds."""
    draft, replaced = _beside(path, "partial"), _beside(path, "replaced")
    draft.mkdir()
    try:
        yield draft
        _require_replaceable(path)
        if path.exists():
            path.rename(replaced)
        draft.rename(path)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def standing_store(path: Path) -> Path:
    """`path`, or the store that it held if a writer has moved that aside and got no further."""
    replaced = _beside(path, "replaced") if path.name else path
    return replaced if replaced.exists() and not path.exists() else path


def _beside(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name}.{role}")


def _require_replaceable(path: Path) -> None:
    if not path.exists():
        return
    remedy = "so it is left as it is; choose a new or empty folder"
    if not path.is_dir():
        raise DataError(f"{path} is a file and not a store, {remedy}")
    if path.is_mount() or path == Path.cwd():
        raise DataError(f"{path} is a mount point or the current folder; name a folder inside it")
    names = {entry.name for entry in path.iterdir()} - {".DS_Store"}
    if not names:
        return
    try:
        version = layout.read_header(path).get("version")
    except DataError:
        raise DataError(f"{path} holds files and is not a readable store, {remedy}") from None
    if version != layout.VERSION:
        raise DataError(f"{path} is a store of format version {version}, {remedy}")
    ours = {layout.HEADER, layout.LEFT_OUT, *(layout.array_path(path, name).name for name in layout.ARRAYS)}
    if foreign := sorted(names - ours):
        raise DataError(f"{path} also holds {foreign[0]}, which is no part of a store, {remedy}")
