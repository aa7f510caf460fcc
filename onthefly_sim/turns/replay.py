"""The turn model that gives the timelines of real recordings to the store's speakers."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.base.randomness import Dimension, Key
from onthefly_sim.base.settings import attributes
from onthefly_sim.io.audio_sources import report_left_out
from onthefly_sim.timeline import Timeline
from onthefly_sim.turns.draft import Draft, Scene, turns_at
from onthefly_sim.turns.labels import TICKS, RecordingLabels, read_labels
from onthefly_sim.turns.model import TurnModel
from onthefly_sim.turns.pool import WordPool

LONGEST_WHOLE_HOURS = 4
# A window with nobody in it, or with too many, is drawn again this often.
WINDOW_DRAWS = 30


@dataclass(frozen=True)
class ReplayScene(Scene):
    """A scene with the timeline to play, in samples."""

    timeline: Timeline

    @property
    def own_gap(self) -> int:
        """The labels say where a speaker pauses, however briefly."""
        return self.samples(0.002)


@dataclass(frozen=True)
class Replay(TurnModel):
    """Real timelines. The labels decide the speaker count and the ratios, and nothing is steered.

    Attributes:
        rttm: An RTTM file or folder, or a lhotse manifest of supervisions or cuts.
        uem: A UEM file or folder. Only its regions are played.
        order: "random" plays windows of the config's `duration`. With "recordings", session i is the
            whole of recording i in name order, or of region i; after the last they return with other voices.
        max_speakers: Windows or recordings with more are left out.
    """

    name: ClassVar[str] = "replay"

    rttm: str = field(metadata={"path": True})
    uem: str | None = field(default=None, metadata={"path": True})
    order: Literal["random", "recordings"] = "random"
    max_speakers: int = 16

    def check(self) -> None:
        self.require("max_speakers", 1, 62)

    @cached_property
    def _regions(self) -> list[RecordingLabels]:
        """Each labelled region with speech as a recording of its own, which starts at 0."""
        regions = [
            RecordingLabels(one.name, timeline, one.regions and [(0, end - start)])
            for one in read_labels(self.rttm, self.uem)
            for start, end in one.spans
            if len(timeline := one.timeline.crop(start, end).in_arrival_order()[0])
        ]
        if self.order == "recordings":
            crowded = {one.name for one in regions if one.timeline.speaker.max() >= self.max_speakers}
            report_left_out(sorted(crowded), f"more than max_speakers ({self.max_speakers}) speak")
            regions = [one for one in regions if one.name not in crowded]
            for one in regions:
                if _length(one) > LONGEST_WHOLE_HOURS * 3600 * TICKS:
                    raise DataError(
                        f"{self.rttm}: {one.name} lasts over {LONGEST_WHOLE_HOURS} hours, the limit of a "
                        "session; part it with a UEM, or use `order: random`"
                    )
        if not regions:
            raise DataError(f"{self.rttm} leaves no speech to replay; check it, `uem` and `max_speakers`")
        return regions

    @cached_property
    def _running_length(self) -> np.ndarray:
        return np.cumsum([0, *map(_length, self._regions)])

    @cached_property
    def _speakers_by_seconds(self) -> dict[float, int]:
        return {}

    @cached_property
    def _checksum(self) -> str:
        content = hashlib.sha256(self._running_length.tobytes())
        for one in self._regions:
            content.update(bytes([one.regions is None]) + one.timeline.rows.tobytes())
        return content.hexdigest()

    @property
    def fingerprint(self) -> str:
        return self._checksum

    def speakers_in(self, seconds: float) -> int:
        if seconds not in self._speakers_by_seconds:
            reach = round(seconds * TICKS) if self.order == "random" else int(self._running_length[-1])
            most = max(one.timeline.padded(0, reach).most_at_once() for one in self._regions)
            self._speakers_by_seconds[seconds] = min(most, self.max_speakers)
        return self._speakers_by_seconds[seconds]

    def set_scene(self, scene: Scene, key: Key) -> Scene:
        if self.order == "recordings":
            region = self._regions[key.index % len(self._regions)]
            length = -(-_length(region) * scene.sample_rate // TICKS)
            timeline = _in_samples(region, 0, length, scene)
        else:
            timeline, length = self._draw_window(scene, key)
        speakers = int(timeline.speaker.max(initial=0)) + 1
        silence, overlap = timeline.ratios(length)
        return ReplayScene(
            length, scene.sample_rate, speakers, silence, overlap, speakers, scene.bridge, timeline,
            padding=scene.padding,
        )  # fmt: skip

    def _draw_window(self, scene: Scene, key: Key) -> tuple[Timeline, int]:
        """A timeline and its length in samples. The first try covers all labelled time evenly."""
        size, running = scene.length * TICKS // scene.sample_rate, self._running_length
        draws = [key.low_discrepancy[Dimension.SILENCE], *key.stream("scene").random(2 * WINDOW_DRAWS)]
        for attempt, draw in enumerate(draws):
            number = int(running.searchsorted(draw * running[-1], "right")) - 1
            region = self._regions[number]
            share = (draw * running[-1] - running[number]) / _length(region)
            latest = max(_length(region) - size, 0)
            start = min(max(int(share * _length(region)) - size // 2, 0), latest)
            if attempt > WINDOW_DRAWS:  # Speech is rare, so start at some.
                start = min(int(region.timeline.start[int(share * len(region.timeline))]), latest)
            # Past a UEM's region nothing is known, while without one the rest is silence.
            length = min(scene.length, _length(region) * scene.sample_rate // TICKS)
            length = length if region.regions else scene.length
            timeline = _in_samples(region, start, length, scene)
            if len(timeline) and timeline.speaker.max() < self.max_speakers:
                return timeline, length
        return timeline[timeline.speaker < self.max_speakers], length

    def draft(self, scene: Scene, pool: WordPool, rng: np.random.Generator) -> Draft:
        assert isinstance(scene, ReplayScene)
        timeline = scene.timeline
        return Draft(turns_at(timeline.speaker, timeline.start, timeline.length), keeps_timing=True)

    def __getstate__(self) -> dict[str, Any]:
        """Without the labels, which would make starting a worker slow; it reads them itself."""
        return attributes(self)


def _length(region: RecordingLabels) -> int:
    return region.spans[0][1]


def _in_samples(region: RecordingLabels, start: int, length: int, scene: Scene) -> Timeline:
    """`length` samples from the tick `start` on, with the speakers numbered as they arrive."""
    end = start + -(-length * TICKS // scene.sample_rate)
    timeline = region.timeline.crop(start, end).rescaled(TICKS, scene.sample_rate).crop(0, length)
    return timeline[timeline.length >= scene.samples(0.01)].in_arrival_order()[0]
