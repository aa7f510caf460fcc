"""Diarization error rate, by pyannote.metrics."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

Segments = Sequence[tuple[str, float, float]]
"""(speaker, start, end) in seconds."""


class Scores:
    """DER with overlap included: with no collar, and with 0.25 s to either side of each boundary.

    The `one_speaker` figures are those of giving all true speech to a single speaker.
    """

    def __init__(
        self, names: Sequence[str] = ("der", "der_collar", "one_speaker_der", "one_speaker_der_collar")
    ) -> None:
        # pyannote's collar is the whole width.
        self._metrics = {name: DiarizationErrorRate(collar=0.5 * name.endswith("collar")) for name in names}

    def add(self, reference: Segments, found: Segments, scored: Iterable[tuple[float, float]]) -> None:
        one_speaker = _annotation([("all", start, end) for _, start, end in reference])
        truth, guess = _annotation(reference), _annotation(found)
        uem = Timeline([Segment(*stretch) for stretch in scored])
        for name, metric in self._metrics.items():
            metric(truth, guess if name.startswith("der") else one_speaker, uem=uem)

    def result(self) -> dict[str, float]:
        parts = self._metrics["der_collar"].accumulated_
        return {name: abs(metric) for name, metric in self._metrics.items()} | {
            f"{name.replace(' ', '_')}_collar": parts[name] / (parts["total"] or 1)
            for name in ("missed detection", "false alarm", "confusion")
        }


def _annotation(segments: Segments) -> Annotation:
    annotation = Annotation()
    for track, (speaker, start, end) in enumerate(segments):
        annotation[Segment(start, end), track] = speaker
    return annotation.support()
