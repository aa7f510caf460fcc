"""Labelled real recordings, and the crops that stand in for sessions."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio_buffer import PADDING, Clips
from onthefly_sim.io.ragged import RaggedArray
from onthefly_sim.real.annotations import PathLike, annotated_cuts, annotated_files
from onthefly_sim.real.index import index_folder
from onthefly_sim.real.recording_buffer import RecordingBuffer
from onthefly_sim.timeline import Timeline

_REDRAWS = 8
"""Tries for a crop of full length, before the longest shortened one is taken."""
_MAX_DRAWS = 10_000
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Crop:
    """A stretch of a real recording.

    Attributes:
        length: Samples; fewer than asked when the labelled region is shorter or too crowded.
        timeline: In samples of the crop, with speakers as indices into `Recordings.speakers`. A
            speaker's segments never overlap.
        clips: One clip, whose gain restores the recording's own level.
        level: RMS of the labelled speech of the whole recording at that gain, where full scale is 1.
        recording: Its name in the RTTM or manifest.
        offset: Seconds into that recording at which the crop starts.
    """

    length: int
    timeline: Timeline
    clips: Clips
    level: float
    recording: str
    offset: float


@dataclass(frozen=True)
class Recordings:
    """Real conversations with their labels. The audio stays in its files; the labels are cached as arrays.

    Example:
        >>> recordings = Recordings.from_rttm("ami/audio", "ami/train.rttm", "ami/train.uem")
    """

    folder: Path

    @classmethod
    def from_cuts(cls, cuts: Iterable[Any] | PathLike) -> Recordings:
        """From a lhotse `CutSet` or its manifest. The supervisions must cover all speech in each cut."""
        return cls(
            index_folder(annotated_cuts(cuts), str(cuts) if isinstance(cuts, str | Path) else "the CutSet")
        )

    @classmethod
    def from_rttm(cls, audio_folder: PathLike, rttm: PathLike, uem: PathLike | None = None) -> Recordings:
        """From audio files named after their recordings. `rttm` and `uem` are files or folders.

        Without `uem`, each recording counts as labelled from start to end.
        """
        return cls(index_folder(annotated_files(audio_folder, rttm, uem), str(rttm)))

    @cached_property
    def _arrays(self) -> RaggedArray:
        return RaggedArray.open(self.folder, "u1")

    @property
    def fingerprint(self) -> str:
        """Names the labels and a sample of the audio, wherever they are kept."""
        return str(self._arrays.index["fingerprint"])

    @cached_property
    def speakers(self) -> list[str]:
        """One name in two recordings is one entry, but a label such as `A` becomes `recording/A`."""
        return self._arrays.index["speakers"].tolist()

    @property
    def duration(self) -> float:
        """Labelled seconds, silence included."""
        return float(self._arrays.index["labelled"][-1])

    def draw(self, rng: np.random.Generator, length: int, sample_rate: int, max_speakers: int) -> Crop:
        """A crop of up to `length` samples with at most `max_speakers` speakers. No audio is read.

        A labelled region is chosen by its duration, and the start uniformly among those that keep
        the crop inside it. A crowded crop is drawn again; if that keeps failing, one is ended just
        before its first speaker too many.
        """
        best = None
        for attempt in range(1, _MAX_DRAWS):
            number, start, span = self._place(rng, length, sample_rate)
            timeline = self._timeline(number, start, span, sample_rate)
            usable = _uncrowded_length(timeline, span, max_speakers)
            if usable == span > 0:
                return self._crop(number, start, span, timeline, sample_rate)
            if usable > (best[2] if best else 0):
                best = number, start, usable
            if best and attempt >= _REDRAWS:
                return self._crop(*best, self._timeline(*best, sample_rate), sample_rate)
        raise DataError(
            f"the real recordings always have more than {max_speakers} speaker(s) at once; allow more"
        )

    def _place(self, rng: np.random.Generator, length: int, sample_rate: int) -> tuple[int, int, int]:
        """A recording's number, and a start and length in samples."""
        which, where = rng.random(2).tolist()
        labelled = self._arrays.index["labelled"]
        number, start, end = self._arrays.index["regions"][
            labelled.searchsorted(which * labelled[-1])
        ].tolist()
        first, last = math.ceil(start * sample_rate - _ROUNDING), math.floor(end * sample_rate + _ROUNDING)
        length = min(length, last - first)
        return int(number), first + int(where * (last - first - length + 1)), length

    def _timeline(self, number: int, start: int, length: int, sample_rate: int) -> Timeline:
        index = self._arrays.index
        own = slice(*index["first_segment"][number : number + 2].tolist())
        first = index["latest_end"][own].searchsorted(start / sample_rate)
        stop = index["starts"][own].searchsorted((start + length) / sample_rate)
        rows = np.rint(index["segments"][own][first:stop] * (1, sample_rate, sample_rate)).astype(np.int64)
        timeline = Timeline(rows).crop(start, start + length)
        return timeline[timeline.length > 0]

    def _crop(self, number: int, start: int, length: int, timeline: Timeline, sample_rate: int) -> Crop:
        description = self._arrays.item(number).tobytes()
        described = json.loads(description)
        scale = float(self._arrays.index["scale"][number])
        buffer = RecordingBuffer.at_rate(description, scale, described["stretch"][0], sample_rate)
        clips = Clips(
            (buffer,), np.array([[0, PADDING + start, 0, length, 0, 0]], np.int64), np.array([buffer.gain])
        )
        level, offset = float(self._arrays.index["level"][number]), described["offset"] + start / sample_rate
        return Crop(length, timeline, clips, level, described["name"], offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,)


def _uncrowded_length(timeline: Timeline, length: int, max_speakers: int) -> int:
    """Samples before the first speaker too many begins."""
    ordered, _ = timeline.in_arrival_order()
    return int(ordered.start[ordered.speaker >= max_speakers].min(initial=length))
