"""Compiles the package's inner loops with numba, and keeps its cache on disk from going stale."""

import re
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, overload

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rf"^from {_PACKAGE.name}\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """As `numba.njit(cache=True, **options)`.

    numba compiles called kernels and constants into their callers, and watches only the caller's own
    file. It names cache files after the function, so the name gets a checksum of all imported source.
    """
    if function is None:
        return partial(kernel, **options)
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename)):08x}"
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, as in a read-only image without a home.
        return njit(**options)(function)


@cache
def _checksum(file: Path) -> int:
    """Of `file` and every module of the package that it imports, however indirectly."""
    source = file.read_text(encoding="utf-8") if file.is_file() else ""
    imported = []
    for module, names in _IMPORT.findall(source):
        path = _PACKAGE.joinpath(*module.split("."))
        paths = [path / name for name in re.findall(r"\w+", names)] if path.is_dir() else [path]
        imported += [_checksum(one.with_suffix(".py")) for one in paths]
    return zlib.crc32(f"{imported}{source}".encode())
