"""Word times for a downloaded LibriSpeech: one of the two published sets, or else our own."""

from __future__ import annotations

import shutil
import warnings
import zipfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

from onthefly_sim.ingest.recipes import download_folder
from onthefly_sim.io.atomic import atomic_write

# Lugosch et al. 2019, CC BY 4.0.
ZENODO_URL = "https://zenodo.org/records/2619474/files/librispeech_alignments.zip"
# A CPU aligns this much in about ten minutes.
_MOST_CPU_HOURS = 1


def word_time_options(items: list[Any]) -> dict[str, Any]:
    """The options of `prepare` that label these recordings and supervisions."""
    from filelock import FileLock

    if any(getattr(item, "alignment", None) for item in items):
        return {}
    recordings = [item for item in items if hasattr(item, "sources")]
    parts = sorted({Path(recording.sources[0].source).parts[-4] for recording in recordings})
    folder, failures = download_folder("librispeech") / "word_times", []
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for name, fetch in (("google_drive", _from_drive), ("zenodo", _from_zenodo)):
            try:
                for part in parts:
                    if not (folder / part).is_dir():
                        _unpack(folder / f"{name}.zip", fetch, folder / part)
                return {"alignments": [str(folder / part) for part in parts]}
            except Exception as error:  # Each downloader has errors of its own.
                failures.append(f"{name}: {error}")
        options, outcome = _own_word_times(items, recordings, folder / "-".join(["aligned", *parts]))
    warnings.warn(
        f"LibriSpeech's word times could not be fetched ({'; '.join(failures)}). {outcome}", stacklevel=1
    )
    return options


def _from_drive(archive: Path) -> None:
    import gdown
    from lhotse.recipes.librispeech import LIBRISPEECH_ALIGNMENTS_URL

    gdown.download(LIBRISPEECH_ALIGNMENTS_URL, output=str(archive))


def _from_zenodo(archive: Path) -> None:
    from lhotse.utils import resumable_download

    resumable_download(ZENODO_URL, filename=archive)


def _unpack(archive: Path, fetch: Callable[[Path], None], target: Path) -> None:
    """The alignments of the part that `target` is named after."""
    if not zipfile.is_zipfile(archive):
        fetch(archive)
        if not zipfile.is_zipfile(archive):
            archive.unlink(missing_ok=True)
            raise OSError("it did not send a zip file")
    with zipfile.ZipFile(archive) as files, atomic_write(target) as draft:
        for name in files.namelist():
            path = PurePosixPath(name)
            if target.name in path.parts and name.endswith((".alignment.txt", ".TextGrid")):
                reader = draft / path.name.partition("-")[0]
                reader.mkdir(parents=True, exist_ok=True)
                with files.open(name) as packed, (reader / path.name).open("wb") as file:
                    shutil.copyfileobj(packed, file)
        if not draft.exists():
            raise OSError(f"it has none for {target.name}")


def _own_word_times(items: list[Any], recordings: list[Any], out: Path) -> tuple[dict[str, Any], str]:
    """The aligner where it is installed and quick, and a VAD for all that it leaves."""
    import torch

    from onthefly_sim.ingest.align.job import align

    vad = "silero" if find_spec("silero_vad") else "energy"
    hours = sum(recording.duration for recording in recordings) / 3600
    if find_spec("transformers") and (hours <= _MOST_CPU_HOURS or torch.cuda.is_available()):
        try:
            align(items, out)
            return {"alignments": [str(out)], "vad": vad}, "The store has model-labelled ones from `align`."
        except Exception:  # Its model is a download too.
            pass
    return {"vad": vad}, (
        f"The {vad} VAD finds the speech instead, which suits VAD and diarization and gives no text. For "
        "words, run `onthefly-sim align lhotse:librispeech FOLDER` and give --alignments FOLDER."
    )
