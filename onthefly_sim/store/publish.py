"""Makes a store appear whole or not at all, whoever else is writing and whenever we are killed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.atomic import atomic_write, remove, set_aside
from onthefly_sim.store import layout


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Wait to be the only writer of `path`, which must be absent, empty or a store."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        # A writer may have been killed between its two renames, or after them.
        standing = standing_store(path)
        if standing != path:
            standing.rename(path)
        remove(set_aside(path))
        remove(_draft(path))
        remove(scratch_file(path))
        _require_replaceable(path)
        yield


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """An empty folder that becomes the claimed `path` if the block succeeds."""
    with atomic_write(path, _draft(path)) as draft:
        draft.mkdir()
        yield draft
        _require_replaceable(path)


def standing_store(path: Path) -> Path:
    """`path`, or the store that it held if a writer has moved that aside and got no further."""
    return set_aside(path) if not path.exists() and set_aside(path).exists() else path


def scratch_file(path: Path) -> Path:
    """A free name on the store's own disk, for whoever has claimed `path`."""
    return path.with_name(f".{path.name}.scratch")


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def _require_replaceable(path: Path) -> None:
    if not path.exists():
        return
    remedy = "so it is left as it is; choose a new or empty folder"
    if not path.is_dir():
        raise DataError(f"{path} is a file and not a store, {remedy}")
    if os.path.ismount(path) or path == Path.cwd():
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
