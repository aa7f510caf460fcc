"""Public corpora, downloaded and read by lhotse's own recipes."""

from __future__ import annotations

import difflib
import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.io.cache import cache_root

PREFIX = "lhotse:"
# The published word alignments do not cover lhotse's default, Mini LibriSpeech, under its own names.
_DEFAULT_PARTS = {"librispeech": ["dev-clean"]}


def recipe_items(
    name: str,
    corpus_dir: str | os.PathLike[str] | None = None,
    parts: Sequence[str] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Iterator[Any]:
    """The recordings and supervisions of a corpus, for `prepare`. Nothing runs until the first is asked for.

    Args:
        name: As in `lhotse.recipes.prepare_NAME`.
        corpus_dir: A copy of the corpus. Without one it is downloaded into the cache.
        parts: Its subsets, such as `train-clean-100`.
        options: More arguments for the recipe's download and prepare functions, such as `mic`.
    """
    import lhotse.recipes

    name, options = name.lower().replace("-", "_"), dict(options or {})
    known = [n.removeprefix("prepare_") for n in dir(lhotse.recipes) if n.startswith("prepare_")]
    if name not in known:
        close = difflib.get_close_matches(name, known, n=3)
        raise ConfigError(f"lhotse has no recipe {name!r}; use one of {', '.join(close or known)}")
    read, download = (getattr(lhotse.recipes, f"{step}_{name}", None) for step in ("prepare", "download"))
    if unknown := options.keys() - _accepted(read, options).keys() - _accepted(download, options).keys():
        raise ConfigError(
            f"the recipe {name} has no option {min(unknown)!r}; see `lhotse prepare {name} --help`"
        )
    if parts := parts or (None if corpus_dir else _DEFAULT_PARTS.get(name)):
        options["dataset_parts"] = list(parts)
    try:
        folder = (
            Path(corpus_dir).expanduser().absolute() if corpus_dir else _download(name, download, options)
        )
        manifests = read(folder, **_accepted(read, options))  # type: ignore[misc]
    except (ConfigError, DataError):
        raise
    except Exception as error:  # Recipes report a wrong layout by assertion, and by much else.
        remedy = "check that --corpus-dir is the folder the corpus unpacks to, and the names in --parts"
        raise DataError(f"lhotse's {name} recipe failed ({error}); {remedy}") from None
    if parts and "dataset_parts" not in _accepted(read, options):
        if missing := set(parts) - set(manifests):
            raise ConfigError(f"{name} has no part {min(missing)!r}; its parts are {', '.join(manifests)}")
        manifests = {part: manifests[part] for part in parts}
    yield from _flatten(manifests)


def _download(name: str, download: Any, options: dict[str, Any]) -> Path:
    if download is None:
        raise ConfigError(f"lhotse cannot download {name}; get it from its publisher and give --corpus-dir")
    arguments = _accepted(download, {"alignments": True} | options)
    target = cache_root() / "corpora" / name
    target.mkdir(parents=True, exist_ok=True)
    try:
        return Path(download(target, **arguments) or target)
    except Exception as error:  # Each recipe has its own downloader.
        remedy = "run the command again to resume, or get the corpus yourself and give --corpus-dir"
        raise DataError(f"downloading {name} into {target} failed ({error}); {remedy}") from None


def _accepted(function: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters if function else {}
    return {key: value for key, value in options.items() if key in parameters}


def _flatten(manifests: Any) -> Iterator[Any]:
    """The items of nested dicts of manifests, with recordings before the supervisions that name them."""
    if not isinstance(manifests, dict | tuple):
        yield from manifests or ()
        return
    values = manifests.values() if isinstance(manifests, dict) else manifests
    for value in sorted(values, key=lambda value: type(value).__name__ != "RecordingSet"):
        yield from _flatten(value)
