"""Writing a file or folder so that it appears whole or not at all."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """A free path to make a file or folder at. It replaces `path` if the block succeeds, and else is removed.

    Args:
        draft: That path, on the same file system; by default a hidden name of its own beside `path`. A
            writer who holds a lock can name a fixed one, which clears what a killed writer left there.

    Example:
        >>> with atomic_write(Path("notes.txt")) as draft:
        ...     draft.write_text("whole")
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft or path.with_name(f".{uuid.uuid4().hex}.partial")
    remove(draft)
    try:
        yield draft
        if draft.is_dir() and path.is_dir():
            # No rename replaces a folder that holds files.
            path.rename(set_aside(path))
            draft.rename(path)
            remove(set_aside(path))
        else:
            draft.replace(path)
    finally:
        remove(draft)


def set_aside(path: Path) -> Path:
    """Where the folder `path` lies for the moment in which another replaces it."""
    return path.with_name(f".{path.name}.replaced")


def remove(path: Path) -> None:
    """Delete a file or folder, if there is one."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
