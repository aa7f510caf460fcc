"""Labelled conversations as timelines, from RTTM and UEM files or from lhotse."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio_sources import report_left_out
from onthefly_sim.io.rttm import merge_own_overlaps, read_rttm, read_uem
from onthefly_sim.timeline import Segment, Timeline

PathLike = str | os.PathLike[str]
Labels = PathLike | Iterable[Any]

TICKS = 1_000_000
"""Per second. Whole numbers keep turns that touch from parting or overlapping by rounding."""

LONGEST_RECORDING_HOURS = 1000
_MANIFESTS = (".jsonl", ".jsonl.gz", ".json", ".json.gz")


class RecordingLabels(NamedTuple):
    """Who speaks when in one recording, in ticks.

    Attributes:
        regions: The labelled (start, end) stretches; None where nothing says how long it lasts.
    """

    name: str
    timeline: Timeline
    regions: list[tuple[int, int]] | None

    @classmethod
    def from_seconds(
        cls, name: str, segments: list[Segment], regions: list[tuple[float, float]] | None
    ) -> RecordingLabels:
        """A speaker's segments that touch become one."""
        speakers, starts, ends = zip(*segments, strict=True) if segments else ((), (), ())
        if max(ends, default=0) > LONGEST_RECORDING_HOURS * 3600:
            raise DataError(
                f"the recording {name} has speech at {max(ends):g} s, past the limit of "
                f"{LONGEST_RECORDING_HOURS} hours; give times in seconds from its start"
            )
        times = np.rint(np.array([starts, ends]) * TICKS)
        timeline = Timeline.of(np.unique(speakers, return_inverse=True)[1], *times)
        spans = None if regions is None else [(round(a * TICKS), round(b * TICKS)) for a, b in regions]
        return cls(name, timeline[timeline.length > 0].bridged(), spans)

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The regions, or else the time from 0 to the last turn's end."""
        return [(0, int(self.timeline.end.max()))] if self.regions is None else self.regions


def is_rttm(labels: Labels) -> TypeGuard[PathLike]:
    return isinstance(labels, str | os.PathLike) and not os.fspath(labels).lower().endswith(_MANIFESTS)


def read_labels(labels: Labels, uem: PathLike | None = None) -> list[RecordingLabels]:
    """From an RTTM file or folder, a lhotse manifest, or lhotse supervisions or cuts."""
    regions: dict[str, list[tuple[float, float]]] = {}
    if is_rttm(labels):
        recordings = read_rttm(labels)
    else:
        recordings, regions = _from_lhotse(labels)
    if uem is not None:
        regions = read_uem(uem)
        if not any(name in regions for name in recordings):
            raise DataError(f"{uem} names none of the labelled recordings; check that they belong together")
        report_left_out([name for name in recordings if name not in regions], f"not in {uem}")
        recordings = {name: segments for name, segments in recordings.items() if name in regions}
    found = (RecordingLabels.from_seconds(name, own, regions.get(name)) for name, own in recordings.items())
    return [recording for recording in found if len(recording.timeline)]


def _from_lhotse(labels: Labels) -> tuple[dict[str, list[Segment]], dict[str, list[tuple[float, float]]]]:
    import lhotse

    if isinstance(labels, str | os.PathLike):
        path = Path(labels).expanduser()
        try:
            labels = lhotse.load_manifest(path) or ()
        except Exception as error:  # lhotse raises whatever its parsers do.
            raise DataError(f"{path}: {error}; give a lhotse manifest of supervisions or cuts") from None
    recordings: dict[str, list[Segment]] = {}
    regions = {}
    for item in labels:
        if isinstance(item, lhotse.SupervisionSegment):
            name, supervisions = item.recording_id, [item]
        elif isinstance(item, lhotse.cut.Cut):
            name, supervisions = item.id, item.supervisions
            regions[name] = [(0.0, item.duration)]
        else:
            raise DataError(f"got a {type(item).__name__}; give an RTTM path, or lhotse supervisions or cuts")
        for one in supervisions:
            if one.speaker is None:
                raise DataError(f"supervision {one.id} has no speaker; set its `speaker`")
            recordings.setdefault(name, []).append(Segment(str(one.speaker), one.start, one.end))
    return {name: merge_own_overlaps(recordings[name]) for name in sorted(recordings)}, regions
