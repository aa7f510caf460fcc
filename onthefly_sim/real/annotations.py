"""Pairs audio with its labels, from RTTM and UEM files or from lhotse cuts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio import Excerpt, find_audio_files
from onthefly_sim.io.audio_sources import report_left_out
from onthefly_sim.io.manifests import channels_of, plain_source, read_cuts
from onthefly_sim.io.rttm import merge_own_overlaps, read_rttm, read_uem
from onthefly_sim.timeline import Segment

PathLike = str | os.PathLike[str]

_OVERRUN_SECONDS = 1.0
"""Labels may begin this long after the audio ends, by rounding. Later ones belong to other audio."""


@dataclass(frozen=True)
class Annotated:
    """One recording or cut. Times are seconds from the start of `audio`.

    Attributes:
        offset: Where `audio` starts in the recording called `name`.
        channels: The rows of the decoded audio that were labelled; None for all.
        regions: The labelled stretches, inside the audio.
    """

    name: str
    audio: Excerpt
    segments: list[Segment]
    regions: list[tuple[float, float]]
    offset: float = 0.0
    channels: list[int] | None = None


def annotated_files(audio_folder: PathLike, rttm: PathLike, uem: PathLike | None) -> Iterator[Annotated]:
    """The recordings that the RTTM names and, if there is one, the UEM too."""
    labels = read_rttm(rttm)
    regions = None if uem is None else read_uem(uem)
    names = [name for name in labels if regions is None or name in regions]
    if not names:
        raise DataError(
            f"{uem} names none of the recordings in {rttm}, such as {next(iter(labels))!r}; check both"
        )
    if regions is not None:
        report_left_out([name for name in labels if name not in regions], f"not in {uem}")
        report_left_out([name for name in regions if name not in labels], f"no speech in {rttm}")
    for name, file in zip(names, _files_named(names, Path(audio_folder).expanduser().resolve()), strict=True):
        audio = Excerpt.whole(file)
        labelled = [(0.0, float("inf"))] if regions is None else regions[name]
        overrun = audio.seconds + _OVERRUN_SECONDS
        for segment in labels[name]:
            if segment.start > overrun and any(start <= segment.start < end for start, end in labelled):
                raise DataError(
                    f"{rttm} has {segment.speaker} speaking at {segment.start:g} s in {name}, but {file} "
                    f"lasts {audio.seconds:g} s; use the audio that was labelled, or a UEM that ends with it"
                )
        yield Annotated(
            name, audio, labels[name], [(start, min(end, audio.seconds)) for start, end in labelled]
        )


def unlabelled_files(audio_folder: PathLike, uem: PathLike | None = None) -> list[Annotated]:
    """Every recording under the folder, or those that the UEM names, with no segments."""
    folder = Path(audio_folder).expanduser().resolve()
    regions = {} if uem is None else read_uem(uem)
    files = _files_named(list(regions), folder) or find_audio_files(folder)
    if not files:
        raise DataError(f"{folder} holds no audio files; give a folder with WAV, FLAC or the like")
    found = []
    for name, file in zip(regions or [file.stem for file in files], files, strict=True):
        audio = Excerpt.whole(file)
        own = [(start, min(end, audio.seconds)) for start, end in regions.get(name, [(0.0, audio.seconds)])]
        found.append(Annotated(name, audio, [], own))
    return found


def _files_named(names: list[str], folder: Path) -> list[Path]:
    """Each name's file. `ES2002a` may be `ES2002a.wav` or, failing that, `ES2002a.Mix-Headset.wav`."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder; give the folder that holds the recordings")
    exact: dict[str, list[Path]] = {}
    loose: dict[str, list[Path]] = {}
    for file in find_audio_files(folder):
        for key in {file.stem, file.name, file.relative_to(folder).with_suffix("").as_posix()}:
            exact.setdefault(key, []).append(file)
        loose.setdefault(file.name.split(".")[0].casefold(), []).append(file)
    found = [exact.get(name) or loose.get(name.casefold(), []) for name in names]
    if missing := [name for name, files in zip(names, found, strict=True) if not files]:
        raise DataError(
            f"{folder} has no audio for {len(missing)} of {len(names)} labelled recordings, such as "
            f"{missing[0]!r}; name each file after its recording, or leave these out of the RTTM or UEM"
        )
    for name, files in zip(names, found, strict=True):
        if len(files) > 1:
            raise DataError(
                f"both {files[0]} and {files[1]} could be {name!r}; give a folder that has only one"
            )
    return [files[0] for files in found]


def annotated_cuts(cuts: Iterable[Any] | PathLike) -> Iterator[Annotated]:
    """Each cut, with its supervisions as the labels of its whole length."""
    import lhotse

    items: Iterable[Any] = read_cuts(Path(cuts).expanduser()) if isinstance(cuts, str | os.PathLike) else cuts
    for cut in items:
        if not getattr(cut, "has_recording", False):
            raise DataError(
                f"{getattr(cut, 'id', cut)!r} is not a cut with a recording; give a CutSet with audio"
            )
        for supervision in cut.supervisions:
            if supervision.speaker is None:
                raise DataError(
                    f"supervision {supervision.id} of cut {cut.id} has no speaker; set its `speaker`"
                )
        # Supervisions count from the start of the cut, and may reach outside it.
        segments = merge_own_overlaps([Segment(str(s.speaker), s.start, s.end) for s in cut.supervisions])
        is_plain = isinstance(cut, lhotse.MonoCut | lhotse.MultiCut)
        audio, channels = (is_plain and _in_one_file(cut)) or (Excerpt.whole(cut), None)
        name, offset = (cut.recording_id, cut.start) if is_plain else (cut.id, 0.0)
        yield Annotated(name, audio, segments, [(0.0, audio.seconds)], offset, channels)


def _in_one_file(cut: Any) -> tuple[Excerpt, list[int]] | None:
    """The cut as a stretch and rows of a file, if that is all it is. Reading it then needs no lhotse."""
    wanted = channels_of(cut)
    for source in cut.recording.sources:
        if source.type == "file" and set(wanted) & set(source.channels) and not Path(source.source).is_file():
            raise DataError(
                f"{source.source}, the audio of cut {cut.id}, does not exist; correct the manifest"
            )
    path, rows = plain_source(cut.recording, wanted) or (None, [])
    if not isinstance(path, str):
        return None
    file = Excerpt.whole(Path(path).resolve())
    if file.sampling_rate != cut.sampling_rate or cut.end > file.seconds + _OVERRUN_SECONDS:
        raise DataError(
            f"cut {cut.id} ends at {cut.end:g} s of {cut.sampling_rate} Hz audio, but {file.id} has "
            f"{file.seconds:g} s at {file.sampling_rate} Hz; make the manifest again from these files"
        )
    start = round(cut.start * file.sampling_rate)
    stretch = file.part(start, min(start + cut.num_samples, file.stop))
    return stretch, rows
