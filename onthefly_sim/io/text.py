"""Finding users' files, and reading them as lines and numbers."""

from __future__ import annotations

import gzip
import io
import math
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TextIO

from onthefly_sim.base.errors import DataError


def walk_files(root: Path, endings: Collection[str]) -> Iterator[Path]:
    """Files under `root` whose names end in one of the lower-case `endings`, in name order.

    Links to folders are followed, each folder once. Hidden files and folders are passed over.
    """
    endings, seen = tuple(endings), set()
    for folder, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(endings) and not name.startswith("."):
                yield Path(folder, name)


def open_text(path: Path) -> TextIO:
    """A UTF-8 file, gzipped if its name says so, with any line ends and an optional BOM."""
    binary = gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")
    return io.TextIOWrapper(binary, encoding="utf-8-sig")


def content_lines(path: Path, comments: str = "#;") -> Iterator[tuple[int, str]]:
    """Line numbers and stripped lines, without blank lines and those that start with one of `comments`."""
    try:
        with open_text(path) as file:
            for number, line in enumerate(file, 1):
                # Joining files leaves their BOMs at the start of lines.
                line = line.strip().lstrip("\ufeff")
                if "\0" in line:
                    raise UnicodeError
                if line and line[0] not in comments:
                    yield number, line
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def parse_seconds(text: str) -> float:
    """A finite time with a decimal point or comma. Raises ValueError otherwise."""
    try:
        seconds = float(text.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not math.isfinite(seconds):
        raise ValueError(f"{text!r} is not a time in seconds")
    return seconds
