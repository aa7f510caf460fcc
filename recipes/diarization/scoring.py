"""From logits to segments, and their diarization error rate by pyannote.metrics."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from scipy.ndimage import median_filter
from torch import Tensor

import onthefly_sim as ots

_GRID = ots.Config.from_dict({"targets": {"format": "sortformer"}}).targets.grid
Segments = Sequence[tuple[str, float, float]]


def to_segments(logits: Tensor, duration: float) -> Segments:
    """(speaker, start, end) in seconds from logits [frames, speakers], in order of start."""
    active = median_filter(logits.cpu().numpy(), (3, 1), mode="nearest") > 0
    speakers, edges = np.diff(active.T, prepend=False, append=False).nonzero()
    centres = _GRID.centres(len(active))
    boundaries = np.minimum([0, *(centres[:-1] + centres[1:]) / 2, duration], duration)
    times = boundaries[edges].reshape(-1, 2).tolist()
    segments = [(f"speaker{who}", start, end) for who, (start, end) in zip(speakers[::2], times, strict=True)]
    return sorted(segments, key=lambda segment: segment[1])


class Scores:
    """DER with overlap included, with no collar and with 0.25 s to either side of each boundary.

    The `one_speaker` figures are those of giving all true speech to a single speaker.
    """

    def __init__(self) -> None:
        # pyannote's collar is the whole width.
        self._metrics = {
            name + suffix: DiarizationErrorRate(collar=width)
            for name in ("der", "one_speaker_der")
            for suffix, width in (("", 0.0), ("_collar", 0.5))
        }

    def add(self, reference: Segments, found: Segments, scored: Iterable[tuple[float, float]]) -> None:
        one_speaker = _annotation([("all", start, end) for _, start, end in reference])
        truth, guess = _annotation(reference), _annotation(found)
        uem = Timeline([Segment(*stretch) for stretch in scored])
        for name, metric in self._metrics.items():
            metric(truth, guess if name.startswith("der") else one_speaker, uem=uem)

    def result(self) -> dict[str, float]:
        parts = self._metrics["der"].accumulated_
        return {name: abs(metric) for name, metric in self._metrics.items()} | {
            name.replace(" ", "_"): parts[name] / (parts["total"] or 1)
            for name in ("missed detection", "false alarm", "confusion")
        }


def _annotation(segments: Segments) -> Annotation:
    annotation = Annotation()
    for track, (speaker, start, end) in enumerate(segments):
        annotation[Segment(start, end), track] = speaker
    return annotation.support()
