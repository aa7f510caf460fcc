"""lhotse cuts, recordings and supervisions. Alignment times count from the recording's start."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import DataError
from onthefly_sim.ingest.alignment import CUT_OFF, Alignment, Interval, label_kind, script_place
from onthefly_sim.io.text import content_lines

_ROUNDING = 0.002


def read_lhotse_lines(path: Path) -> Iterator[Alignment]:
    for number, line in content_lines(path):
        try:
            yield from list(read_lhotse_dicts([json.loads(line)]))
        except (ValueError, TypeError, KeyError, AssertionError, AttributeError) as error:
            yield Alignment(f"line {number}", problem=f"line {number} is not a lhotse item ({error})")


def read_lhotse_dicts(items: Iterable[dict[str, Any]]) -> Iterator[Alignment]:
    from lhotse.serialization import deserialize_item

    return read_lhotse(map(deserialize_item, items))


def read_lhotse(items: Iterable[Any]) -> Iterator[Alignment]:
    """An alignment per supervision. A recording gives an empty one that only carries the audio."""
    for item in items:
        if hasattr(item, "tracks"):
            # The tracks of a mix are cleaner than their sum.
            yield from read_lhotse(track.cut for track in item.tracks if track.cut.supervisions)
        elif hasattr(item, "supervisions"):
            yield from _read_cut(item)
        elif hasattr(item, "sources"):
            yield Alignment(item.id, audio=item)
        elif hasattr(item, "alignment"):
            yield _read_supervision(item, item.recording_id, 0.0, math.inf)
        else:
            raise DataError(f"expected lhotse cuts, got a {type(item).__name__}; pass a CutSet or a path")


def _read_cut(cut: Any) -> Iterator[Alignment]:
    if not cut.has_recording:
        yield Alignment(cut.id, problem=f"the cut {cut.id} has no recording; features cannot be mixed")
        return
    # Words beyond the recording are a fault to report. Words beyond the cut are merely not its own.
    end = math.inf if cut.end >= cut.recording.duration - _ROUNDING else cut.end
    if not cut.supervisions:
        span, channel = (cut.start, cut.end), _only(_channels(cut))
        yield Alignment(cut.recording.id, [(*span, "")], None, "turns", False, channel, span, cut.recording)
    for supervision in cut.supervisions:
        if set(_channels(supervision)) & set(_channels(cut)):
            alignment = _read_supervision(supervision, cut.recording.id, cut.start, end)
            alignment.audio = cut.recording
            if len(_channels(cut)) == 1:
                alignment.channel = _channels(cut)[0]
            yield alignment


def _read_supervision(supervision: Any, recording: str, cut_start: float, cut_end: float) -> Alignment:
    start, end = cut_start + supervision.start, cut_start + supervision.end
    alignment = Alignment(
        recording, channel=_only(_channels(supervision)), **script_place(supervision.custom or {})
    )
    alignment.speaker = None if supervision.speaker in (None, "") else str(supervision.speaker)
    alignments = supervision.alignment or {}
    items = alignments.get("word") or alignments.get("words") or []
    words = [(item.start, item.start + item.duration, (item.symbol or "").strip()) for item in items]
    words = [word for word in words if label_kind(word[2]) != "pause"]
    if not words:
        alignment.kind, alignment.span = "turns", (max(start, cut_start), min(end, cut_end))
        alignment.words = [(*alignment.span, supervision.text or "")]
        return alignment
    if _are_misplaced(words, supervision, cut_start, cut_end):
        alignment.problem = (
            f"the words of {supervision.id} lie outside it; lhotse counts alignment times from the start "
            "of the recording, not of the cut or supervision"
        )
    alignment.span = max(cut_start, min(start, words[0][0])), min(cut_end, max(end, words[-1][1]))
    for first, last, label in words:
        if first >= cut_start - _ROUNDING and last <= cut_end + _ROUNDING:
            alignment.words.append((first, last, label))
        elif last > cut_start + _ROUNDING and first < cut_end - _ROUNDING:
            alignment.words.append((first, last, CUT_OFF))
    return alignment


def _are_misplaced(words: list[Interval], supervision: Any, cut_start: float, cut_end: float) -> bool:
    """Whether the words count from somewhere other than the recording's start."""
    start, end = cut_start + supervision.start, cut_start + supervision.end
    if _within(words, start, end):
        return False
    if _within(words, supervision.start, supervision.end) or _within(words, 0.0, supervision.duration):
        return True
    strays = sum(
        last < start or end < first for first, last, _ in words if cut_start < last and first < cut_end
    )
    return strays > 1


def _within(words: list[Interval], start: float, end: float) -> bool:
    return all(start - 0.1 <= first and last <= end + 0.1 for first, last, _ in words)


def _only(channels: list[int]) -> int | None:
    return channels[0] if len(channels) == 1 else None


def _channels(item: Any) -> list[int]:
    return list(item.channel) if isinstance(item.channel, list | tuple) else [item.channel]
