"""Finding users' files, and reading them as lines and numbers."""

from __future__ import annotations

import gzip
import io
import json
import math
import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from onthefly_sim.base.errors import DataError


def walk_files(root: Path, endings: Collection[str]) -> Iterator[Path]:
    """Files under `root` whose names end in one of the lower-case `endings`, in name order.

    A name may also be an ending without its dot, as Kaldi's `ctm` is. Links to folders are followed, each
    folder once. Hidden files and folders are passed over.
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
            if f".{name.lower()}".endswith(endings) and not name.startswith("."):
                yield Path(folder, name)


def open_text(path: Path) -> TextIO:
    """A UTF-8 file, gzipped if its name says so, with any line ends and an optional BOM."""
    binary = gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")
    return io.TextIOWrapper(binary, encoding="utf-8-sig")


def content_lines(path: Path, comments: str = "#;", ends: str | None = None) -> Iterator[tuple[int, str]]:
    """Line numbers and stripped lines, without blank lines and those that start with one of `comments`.

    `ends` are the characters to strip from a line's end, by default all white space.
    """
    try:
        with open_text(path) as file:
            for number, line in enumerate(file, 1):
                # Joining files leaves their BOMs at the start of lines.
                line = line.lstrip().lstrip("\ufeff").rstrip(ends)
                if "\0" in line:
                    raise UnicodeError
                if line and line[0] not in comments:
                    yield number, line
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged or cut short ({error}); copy it again") from None


def json_records(path: Path) -> Iterator[tuple[int, Any]]:
    """The numbered lines of JSON lines, or items of a JSON list, or else the one document.

    A line that is not JSON comes as its `ValueError`.
    """
    first, rest = None, content_lines(path)
    with suppress(json.JSONDecodeError, StopIteration):
        number, line = next(rest)
        first = json.loads(line)
    if isinstance(first, dict):
        yield number, first
        for number, line in rest:
            try:
                yield number, json.loads(line)
            except json.JSONDecodeError as error:
                yield number, ValueError(f"it is not valid JSON ({error.msg})")
    elif lines := dict(content_lines(path)):
        try:
            # Skipped lines stay as empty ones, so that an error names the right line.
            document = json.loads("\n".join(lines.get(i, "") for i in range(1, max(lines) + 1)))
        except json.JSONDecodeError as error:
            raise DataError(f"{path}: line {error.lineno}: it is not valid JSON ({error.msg})") from None
        yield from enumerate(document if isinstance(document, list) else [document], 1)


def parse_seconds(text: str) -> float:
    """A finite time with a decimal point or comma. Raises ValueError otherwise."""
    try:
        seconds = float(text.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not math.isfinite(seconds):
        raise ValueError(f"{text!r} is not a time in seconds")
    return seconds
