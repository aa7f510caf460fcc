"""Folders that are built once per machine, such as room banks and decoded noise."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.atomic import atomic_write


def digest(description: Any) -> str:
    """A short, stable name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:20]


def cache_root() -> Path:
    """`$ONTHEFLY_SIM_CACHE`, or `onthefly_sim` in the user's cache folder, or else a temporary one."""
    if chosen := os.environ.get("ONTHEFLY_SIM_CACHE"):
        return Path(chosen).absolute()
    try:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onthefly_sim").absolute()
        root.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # Containers often have no home, or a read-only one.
        user = os.getuid() if hasattr(os, "getuid") else 0
        root = Path(tempfile.gettempdir(), f"onthefly_sim-{user}")
        root.mkdir(mode=0o700, exist_ok=True)
        if root.lstat().st_uid != user:
            raise DataError(
                f"{root} belongs to another user; set ONTHEFLY_SIM_CACHE to a folder of yours"
            ) from None
    return root


def cached_folder(kind: str, description: Any, build: Callable[[Path], None]) -> Path:
    """The folder for `description`, which `build(empty_folder)` fills if nobody has yet.

    Of several processes that arrive together one builds and the rest wait. The folder appears
    whole or not at all.
    """
    folder = cache_root() / f"{kind}-{digest(description)}"
    if not folder.exists():
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                with atomic_write(folder, folder.with_suffix(".partial")) as draft:
                    draft.mkdir()
                    build(draft)
    return folder
