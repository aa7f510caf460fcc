"""A result file for each recording in a folder, and finding those files again for scoring."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

import torch

import onthefly_sim as ots
from recipes.common.features import SAMPLE_RATE


class AudioFile:
    """An open recording at 16 kHz. A slice reads that stretch alone, as float32 [samples, channels]."""

    def __init__(self, reader: ots.AudioReader, path: Path) -> None:
        self._reader, self._path = reader, path

    def __len__(self) -> int:
        return round(self._reader.length * SAMPLE_RATE / self._reader.sample_rate)

    def __getitem__(self, stretch: slice) -> torch.Tensor:
        start, stop, _ = stretch.indices(len(self))
        samples = torch.from_numpy(self._reader.read(start, stop, SAMPLE_RATE))
        if not samples.isfinite().all():
            raise ots.DataError(f"{self._path} holds NaN or infinite samples; remove or repair it")
        return torch.nn.functional.pad(samples, (0, 0, 0, stop - start - len(samples)))


Audio = AudioFile | torch.Tensor
"""[samples, channels] at 16 kHz, on disk or in memory."""


def process_folder(
    audio_dir: str | Path,
    out_dir: str | Path,
    ending: str,
    write: Callable[[AudioFile, Path], None],
    only: Container[str] | None = None,
) -> None:
    """Call `write(audio, path)` for each recording. Subfolders are mirrored.

    A recording that fails does not stop the others; the error comes at the end.
    """
    folder = Path(audio_dir).expanduser()
    jobs: dict[Path, Path] = {}
    for file in ots.find_audio_files(folder):
        path = Path(out_dir).expanduser() / file.relative_to(folder).with_suffix(ending)
        if path in jobs:
            raise ots.DataError(f"{jobs[path]} and {file} would both be written to {path}; rename one")
        if only is None or file.stem in only:
            jobs[path] = file
    if not jobs:
        raise ots.DataError(f"{audio_dir} is no folder with audio files; give one with WAV, FLAC or the like")
    failures = []
    for path, file in jobs.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with torch.inference_mode(), ots.AudioReader(file) as reader:
                write(AudioFile(reader, file), path)
        except ots.DataError as error:
            failures.append(str(error))
    if failures:
        raise ots.DataError(
            "\n".join([f"{len(failures)} of {len(jobs)} recordings have no result:", *failures])
        )


def labelled_results(
    results_dir: str | Path, ending: str, rttm: str | Path, uem: str | Path | None
) -> Iterator[tuple[Path, Sequence[tuple[str, float, float]], list[tuple[float, float]]]]:
    """Each recording's result file, reference and scored stretches. A UEM also chooses the recordings."""
    references = ots.read_rttm(rttm)
    scored = ots.read_uem(uem) if uem else {name: [(0.0, math.inf)] for name in references}
    found: dict[str, list[Path]] = {}
    for path in Path(results_dir).expanduser().rglob(f"*{ending}"):
        found.setdefault(path.stem, []).append(path)
    for name, stretches in scored.items():
        if len(paths := found.get(name, [])) != 1:
            raise ots.DataError(
                f"{results_dir} has {len(paths)} files called {name}{ending}; scoring needs one"
            )
        yield paths[0], references.get(name, []), stretches
