"""lhotse cuts, recordings and supervisions. Alignment times count from the recording's start."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onthefly_sim.ingest.alignment import CUT_OFF, Alignment, Interval, label_kind, script_place
from onthefly_sim.io.manifests import channels_of, read_manifest

_ROUNDING = 0.002


def read_lhotse(path: Path) -> Iterator[Alignment]:
    """From a manifest or a Shar folder."""
    for number, item in read_manifest(path):
        try:
            if not is_lhotse_item(item):
                raise ValueError(item)
            yield from list(read_lhotse_item(item))
        except (ValueError, TypeError, KeyError, AssertionError, AttributeError) as error:
            yield Alignment(f"line {number}", problem=f"line {number} is not a lhotse item ({error})")


def is_lhotse_item(item: Any) -> bool:
    return any(hasattr(item, field) for field in ("supervisions", "sources", "recording_id"))


def read_lhotse_item(item: Any) -> Iterator[Alignment]:
    """An alignment per supervision. A recording gives an empty one that only carries the audio."""
    if hasattr(item, "tracks"):
        # The tracks of a mix are cleaner than their sum.
        for track in item.tracks:
            yield from read_lhotse_item(track.cut) if track.cut.supervisions else ()
    elif hasattr(item, "supervisions"):
        yield from _read_cut(item)
    elif hasattr(item, "sources"):
        yield Alignment(item.id, audio=item)
    else:
        yield _read_supervision(item, item.recording_id, 0.0, math.inf)


def _read_cut(cut: Any) -> Iterator[Alignment]:
    if not cut.has_recording:
        yield Alignment(cut.id, problem=f"the cut {cut.id} has no recording; features cannot be mixed")
        return
    # Words beyond the recording are a fault to report. Words beyond the cut are merely not its own.
    end = math.inf if cut.end >= cut.recording.duration - _ROUNDING else cut.end
    if not cut.supervisions:
        span, channel = (cut.start, cut.end), _only(channels_of(cut))
        yield Alignment(cut.recording.id, [(*span, "")], None, "turns", False, channel, span, cut.recording)
    for supervision in cut.supervisions:
        if set(channels_of(supervision)) & set(channels_of(cut)):
            is_copy = cut.recording.sources[0].type == "memory"
            alignment = _read_supervision(supervision, cut.recording.id, cut.start, end, is_copy)
            alignment.audio = cut.recording
            if len(channels_of(cut)) == 1:
                alignment.channel = channels_of(cut)[0]
            yield alignment


def _read_supervision(
    supervision: Any, recording: str, cut_start: float, cut_end: float, is_copy: bool = False
) -> Alignment:
    start, end = cut_start + supervision.start, cut_start + supervision.end
    alignment = Alignment(
        recording, channel=_only(channels_of(supervision)), **script_place(supervision.custom or {})
    )
    alignment.speaker = None if supervision.speaker in (None, "") else str(supervision.speaker)
    alignments = supervision.alignment or {}
    items = alignments.get("word") or alignments.get("words") or []
    words = [(item.start, item.start + item.duration, (item.symbol or "").strip()) for item in items]
    # Shar and `move_to_memory` keep only a cut's own audio, and leave its word times as they were. If words
    # and pauses fill the supervision exactly, they show by how much.
    if is_copy and words and abs(words[-1][1] - words[0][0] - supervision.duration) <= _ROUNDING:
        shift = start - words[0][0]
        words = [(first + shift, last + shift, label) for first, last, label in words]
    words = [word for word in words if label_kind(word[2]) != "pause"]
    if not words:
        alignment.kind, alignment.span = "turns", (max(start, cut_start), min(end, cut_end))
        alignment.words = [(*alignment.span, supervision.text or "")]
        return alignment
    if is_copy and not _within(words, start, end):
        alignment.problem = (
            f"the words of {supervision.id} lie outside it; Shar and in-memory cuts lose the time at "
            "which they started in their recording, so subtract `cut.start` from "
            "the alignments before writing them"
        )
    elif _are_misplaced(words, supervision, cut_start, cut_end):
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
