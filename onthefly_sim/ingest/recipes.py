"""Public corpora, downloaded and read by lhotse's own recipes."""

from __future__ import annotations

import csv
import inspect
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from onthefly_sim.base.errors import ConfigError, DataError, with_audio_backend_remedy
from onthefly_sim.base.settings import suggestion
from onthefly_sim.io.cache import cache_root

PREFIX = "lhotse:"
# The folder that each unpacks to. Each has a folder for every part, and is large, so one part is the default.
_LIBRI = {"librispeech": "LibriSpeech", "libritts": "LibriTTS", "librittsr": "LibriTTS_R"}
_LIBRI_PART = re.compile(r"(train|dev|test)-(clean|other)(-\d+)?")
_ALIASES = {"voxceleb1": "voxceleb", "voxceleb2": "voxceleb", "common_voice": "commonvoice"}
_PARTS_PARAMETERS = ("dataset_parts", "splits", "parts")


def recipe_items(
    name: str,
    corpus_dir: str | os.PathLike[str] | None = None,
    parts: Sequence[str] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Iterator[Any]:
    """The recordings and supervisions of a corpus. Nothing runs until the first is asked for.

    Args:
        name: As in `lhotse.recipes.prepare_NAME`.
        corpus_dir: A copy of the corpus. Without one it is downloaded into the cache.
        parts: Its subsets, such as `train-clean-100`. By default those for training, if it has any.
        options: More arguments for the recipe's download and prepare functions, such as `mic`.
    """
    name, options = name.lower().replace("-", "_"), dict(options or {})
    read, download = _functions(name, options)
    chose_parts = bool(parts or options.keys() & _PARTS_PARAMETERS)
    folder = Path(corpus_dir).expanduser().absolute() if corpus_dir else None
    if folder and not folder.is_dir():
        raise DataError(f"{folder} is not a folder; give --corpus-dir the folder that the corpus unpacks to")
    if name in _LIBRI and not chose_parts:
        parts = (folder and _for_training(_libri_parts(_inside(folder, name)))) or ["dev-clean"]
    if read.__name__ == "prepare_commonvoice":
        if languages := [part for part in parts or () if folder and (folder / part / "clips").is_dir()]:
            options.setdefault("languages", languages)
        parts = [part for part in parts or () if part not in languages] or (
            None if "splits" in options else ["train"]
        )
    if parts:
        options.update((key, list(parts)) for key in _PARTS_PARAMETERS)
    roots = [key for key in inspect.signature(read).parameters if re.search("dir|root|path", key)]
    if not folder and (download or not options.keys() & roots):
        folder = _download(name, download, options)
    if folder:
        options = _place_corpus(name, _inside(folder, name), roots[0]) | options
        if name in _LIBRI and (present := _libri_parts(options["corpus_dir"])):
            _require_parts(name, set(parts or ()) - {"all"}, present)
    with TemporaryDirectory() as scratch:
        # Some recipes of lhotse 1 insist on writing their manifests.
        output = inspect.signature(read).parameters.get("output_dir")
        if output and output.default is output.empty:
            options.setdefault("output_dir", Path(scratch))
        try:
            # With relative paths, the audio would be looked for in the current folder.
            manifests = dict(_leaves(read(**_accepted(read, {"absolute_paths": True} | options))))
        except Exception as error:  # Recipes report a wrong layout by assertion, and by much else.
            remedy = "check that --corpus-dir is the folder the corpus unpacks to, and the names in --parts"
            raise DataError(
                f"lhotse's {name} recipe failed ({with_audio_backend_remedy(error)}); {remedy}"
            ) from None
        if not _accepted(read, options).keys() & _PARTS_PARAMETERS:
            manifests = _only(manifests, parts, name)
        for place in sorted(manifests):
            yield from _items(manifests[place], place, _held_out_speakers(options.get("corpus_dir"), place))


def download_folder(name: str) -> Path:
    return cache_root() / "corpora" / name


def _functions(name: str, options: Mapping[str, Any]) -> tuple[Any, Any]:
    """The recipe's prepare function, and its download function or None."""
    import lhotse.recipes

    known = [n.removeprefix("prepare_") for n in dir(lhotse.recipes) if n.startswith("prepare_")]
    if _ALIASES.get(name, name) not in known:
        remedy = suggestion(name, known, f"use one of {', '.join(known)}")
        raise ConfigError(f"lhotse has no recipe {name!r}; {remedy}")
    read = getattr(lhotse.recipes, f"prepare_{_ALIASES.get(name, name)}")
    download = getattr(lhotse.recipes, f"download_{name}", None)
    if unknown := options.keys() - _accepted(read, options).keys() - _accepted(download, options).keys():
        raise ConfigError(
            f"the recipe {name} has no option {min(unknown)!r}; see `lhotse prepare {name} --help`"
        )
    return read, download


def _download(name: str, download: Any, options: dict[str, Any]) -> Path:
    from filelock import FileLock

    if download is None:
        raise ConfigError(f"lhotse cannot download {name}; get it from its publisher and give --corpus-dir")
    target = download_folder(name)
    target.mkdir(parents=True, exist_ok=True)
    folder_key = next(key for key in inspect.signature(download).parameters if key.endswith("dir"))
    try:
        with FileLock(target / ".lock"):
            return Path(download(**_accepted(download, options) | {folder_key: target}) or target)
    except Exception as error:  # Each recipe has its own downloader.
        remedy = "run the command again to resume, or get the corpus yourself and give --corpus-dir"
        raise DataError(f"downloading {name} into {target} failed ({error}); {remedy}") from None


def _inside(folder: Path, name: str) -> Path:
    """LibriTTS's downloader, like many a user, gives the folder above the corpus."""
    is_above = name in _LIBRI and not _libri_parts(folder) and (folder / _LIBRI[name]).is_dir()
    return folder / _LIBRI[name] if is_above else folder


def _libri_parts(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if _LIBRI_PART.fullmatch(path.name))


def _place_corpus(name: str, folder: Path, parameter: str) -> dict[str, Any]:
    """The arguments that point the recipe at `folder`."""
    if name.startswith("voxceleb"):
        found = [n for n in "12" if (folder / f"vox{n}_meta.csv").is_file() and name[8:] in ("", n)]
        return {f"voxceleb{n}_root": folder for n in found or name[8:] or "1"}
    if _ALIASES.get(name, name) == "commonvoice":
        # lhotse finds only some languages by itself.
        if (folder / "clips").is_dir():
            return {parameter: folder.parent, "languages": [folder.name]}
        return {parameter: folder, "languages": sorted(clips.parent.name for clips in folder.glob("*/clips"))}
    return {parameter: folder}


def _accepted(function: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters if function else {}
    return {key: value for key, value in options.items() if key in parameters}


def _leaves(manifests: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    """Each part's manifests by their type's name, with the keys that lead to it, such as (en, train)."""
    if not isinstance(manifests, dict):
        manifests = dict(enumerate(manifests if isinstance(manifests, tuple) else [manifests]))
    if own := {type(value).__name__: value for value in manifests.values() if not isinstance(value, dict)}:
        yield place, own
    for key, value in manifests.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*place, str(key)))


def _for_training(parts: Sequence[str]) -> list[str]:
    """The parts whose names say so. If none does, all of them."""
    training = [part for part in parts if "train" in part.lower()]
    if training and (others := [part for part in parts if part not in training]):
        warnings.warn(
            f"Only {', '.join(training)} is used, and not {', '.join(others)}; see --parts", stacklevel=1
        )
    return training or list(parts)


def _require_parts(name: str, parts: Iterable[str], present: list[str]) -> None:
    if missing := sorted(set(parts) - set(present)):
        remedy = suggestion(missing[0], present, f"its parts are {', '.join(present)}")
        raise ConfigError(f"{name} has no part {missing[0]!r} here; {remedy}")


def _only(
    manifests: dict[tuple[str, ...], Any], parts: Sequence[str] | None, name: str
) -> dict[tuple[str, ...], Any]:
    names = sorted({key for place in manifests for key in place})
    _require_parts(name, parts or (), names)
    parts = parts or _for_training(names)
    return {place: part for place, part in manifests.items() if not place or set(place) & set(parts)}


def _held_out_speakers(folder: Path | None, place: tuple[str, ...]) -> set[str]:
    """Common Voice's `validated` and `other` also hold clips of its dev and test speakers."""
    speakers: set[str] = set()
    if folder and len(place) == 2 and place[1] not in ("dev", "test"):
        for table in (Path(folder, place[0], f"{part}.tsv") for part in ("dev", "test")):
            if table.is_file():
                with table.open(encoding="utf-8") as file:
                    speakers.update(
                        row[0] for row in csv.reader(file, "excel-tab", quoting=csv.QUOTE_NONE) if row
                    )
    return speakers


def _items(manifests: dict[str, Any], place: tuple[str, ...], held_out: set[str]) -> Iterator[Any]:
    """lhotse 2 gives cuts beside the recordings and supervisions that they repeat."""
    if "RecordingSet" not in manifests or "SupervisionSet" not in manifests:
        yield from manifests.get("CutSet") or manifests.get("RecordingSet") or ()
        return
    # The VoxCeleb recipe puts VoxCeleb2's test speakers among `train`.
    supervisions = [
        supervision
        for supervision in manifests["SupervisionSet"]
        if supervision.speaker not in held_out
        and not (place == ("train",) and (supervision.custom or {}).get("split") == "test")
    ]
    labelled = {supervision.recording_id for supervision in supervisions}
    yield from (recording for recording in manifests["RecordingSet"] if recording.id in labelled)
    yield from supervisions
