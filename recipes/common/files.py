"""A result file for each recording in a folder, and finding those files again for scoring."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

import onthefly_sim as ots
from onthefly_sim.io.audio import decode_audio, find_audio_files
from onthefly_sim.io.rttm import Segment, read_rttm, read_uem
from recipes.common.features import SAMPLE_RATE


def process_folder(
    audio_dir: str, out_dir: str, ending: str, write: Callable[[torch.Tensor, Path], None]
) -> None:
    """Call `write(audio [channels, samples] at 16 kHz, path)` for each recording. Subfolders are mirrored.

    A recording that fails does not stop the others; the error comes at the end.
    """
    folder = Path(audio_dir).expanduser()
    jobs: dict[Path, Path] = {}
    for file in find_audio_files(folder):
        path = Path(out_dir).expanduser() / file.relative_to(folder).with_suffix(ending)
        if path in jobs:
            raise ots.DataError(f"{jobs[path]} and {file} would both be written to {path}; rename one")
        jobs[path] = file
    if not jobs:
        raise ots.DataError(f"{audio_dir} is no folder with audio files; give one with WAV, FLAC or the like")
    failures = []
    for path, file in jobs.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with torch.inference_mode():
                write(torch.from_numpy(decode_audio(file, SAMPLE_RATE)[0]), path)
        except ots.DataError as error:
            failures.append(str(error))
    if failures:
        raise ots.DataError(
            "\n".join([f"{len(failures)} of {len(jobs)} recordings have no result:", *failures])
        )


def labelled_results(
    results_dir: str, ending: str, rttm: str, uem: str | None
) -> Iterator[tuple[Path, list[Segment], list[tuple[float, float]]]]:
    """Each recording's result file, reference and scored stretches. A UEM also chooses the recordings."""
    references = read_rttm(rttm)
    scored = read_uem(uem) if uem else {name: [(0.0, math.inf)] for name in references}
    found: dict[str, list[Path]] = {}
    for path in Path(results_dir).expanduser().rglob(f"*{ending}"):
        found.setdefault(path.stem, []).append(path)
    for name, stretches in scored.items():
        if len(paths := found.get(name, [])) != 1:
            raise ots.DataError(
                f"{results_dir} has {len(paths)} files called {name}{ending}; scoring needs one"
            )
        yield paths[0], references.get(name, []), stretches
