"""Labelled conversations as timelines, from RTTM and UEM files or from lhotse."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio_sources import report_left_out
from onthefly_sim.io.rttm import Segment, merge_own_overlaps, read_rttm, read_uem

PathLike = str | os.PathLike[str]
Labels = PathLike | Iterable[Any]

TICKS = 1_000_000
"""Per second. Whole numbers keep turns that touch from parting or overlapping by rounding."""

LONGEST_RECORDING_HOURS = 1000
_MANIFESTS = (".jsonl", ".jsonl.gz", ".json", ".json.gz")


class Conversation(NamedTuple):
    """One recording, in ticks.

    Attributes:
        timeline: int64 [turns, 3] of speaker, start and end, by start and then longest first.
        regions: The labelled (start, end) stretches; None where nothing says how long it lasts.
    """

    timeline: np.ndarray
    regions: list[tuple[int, int]] | None

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The regions, or else the time from 0 to the last turn's end."""
        return [(0, int(self.timeline[:, 2].max()))] if self.regions is None else self.regions


def read_conversations(labels: Labels, uem: PathLike | None = None) -> list[Conversation]:
    """From an RTTM file or folder, a lhotse manifest, or lhotse supervisions or cuts."""
    regions: dict[str, list[tuple[float, float]]] = {}
    if isinstance(labels, str | os.PathLike) and not os.fspath(labels).lower().endswith(_MANIFESTS):
        recordings = read_rttm(labels)
    else:
        recordings, regions = _from_lhotse(labels)
    if uem is not None:
        regions = read_uem(uem)
        if not any(name in regions for name in recordings):
            raise DataError(f"{uem} names none of the labelled recordings; check that they belong together")
        report_left_out([name for name in recordings if name not in regions], f"not in {uem}")
        recordings = {name: segments for name, segments in recordings.items() if name in regions}
    found = (
        _conversation(name, segments, regions.get(name)) for name, segments in recordings.items() if segments
    )
    return [conversation for conversation in found if len(conversation.timeline)]


def _conversation(
    name: str, segments: list[Segment], regions: list[tuple[float, float]] | None
) -> Conversation:
    speakers, starts, ends = zip(*segments, strict=True)
    if max(ends) > LONGEST_RECORDING_HOURS * 3600:
        raise DataError(
            f"the recording {name} has speech at {max(ends):g} s, past the limit of "
            f"{LONGEST_RECORDING_HOURS} hours; give times in seconds from its start"
        )
    times = np.rint(np.array([starts, ends]).T * TICKS).astype(np.int64)
    timeline = np.column_stack([np.unique(speakers, return_inverse=True)[1], times])
    spans = (
        None if regions is None else [(round(start * TICKS), round(end * TICKS)) for start, end in regions]
    )
    return Conversation(bridged(timeline[times[:, 1] > times[:, 0]], 1), spans)


def own_gaps(timeline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`timeline` speaker by speaker, and the time from each row to the next; infinite between speakers."""
    rows = timeline[np.lexsort((timeline[:, 1], timeline[:, 0]))]
    return rows, np.where(rows[1:, 0] == rows[:-1, 0], rows[1:, 1] - rows[:-1, 2], np.inf)


def bridged(timeline: np.ndarray, bridge: int) -> np.ndarray:
    """`timeline` with each speaker's pauses of less than `bridge` ticks counted as speech."""
    if len(timeline) < 2:
        return timeline
    rows, gaps = own_gaps(timeline)
    joined = rows[np.r_[True, gaps >= bridge]]
    joined[:, 2] = rows[np.r_[gaps >= bridge, True], 2]
    return in_order(joined)


def in_order(timeline: np.ndarray) -> np.ndarray:
    """By start, and then longest first."""
    return timeline[np.lexsort((-timeline[:, 2], timeline[:, 1]))]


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
