"""What the diarizers share: recordings of any length in windows, validation, `predict` and `score`."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import onthefly_sim as ots
from recipes.common.der import Scores, Segments
from recipes.common.features import SAMPLE_RATE
from recipes.common.files import Audio, labelled_results, process_folder
from recipes.common.training import Recipe
from recipes.common.whisper import FRAME

FRAME_SECONDS = FRAME / SAMPLE_RATE
THRESHOLDS = (0.1, 0.14, 0.18, 0.24, 0.3, 0.38, 0.5, 0.7, 1.0)
# The best threshold is partly chance, so the middle one is taken of those whose DER is this near to it.
_NEARLY_AS_GOOD = 0.02
_RMS = 0.05
_BLOCK = 60 * SAMPLE_RATE


class Diarizer(Recipe):
    """Describes half-overlapping windows one by one, then decides for the recording as a whole.

    Validation during `fit` chooses the clustering's `threshold`, which is saved with the weights.
    """

    threshold: Tensor

    def __init__(self, window: float) -> None:
        super().__init__()
        self.window_frames = round(window / FRAME_SECONDS)
        self.register_buffer("threshold", torch.tensor(0.3))

    def describe(self, windows: Tensor) -> Iterable[Tensor]:
        """What `decide` needs, each [windows, frames, ...], from audio [windows, samples]."""
        raise NotImplementedError

    def decide(self, described: list[np.ndarray], starts: np.ndarray, threshold: float) -> np.ndarray:
        """bool [frames, speakers] for a recording whose windows begin at the frames `starts`."""
        raise NotImplementedError

    def diarize(self, audio: Audio, thresholds: Iterable[float] | None = None) -> list[Segments]:
        """The segments at each threshold; by default at the model's own. Channels are averaged."""
        thresholds = thresholds or [float(self.threshold)]
        if not len(audio):
            return [[] for _ in thresholds]
        frames = -(-len(audio) // FRAME)
        size = min(self.window_frames, frames)
        starts = np.append(np.arange(0, frames - size, -(-size // 2)), frames - size)
        blocks = (audio[at : at + _BLOCK].mean(1) for at in range(0, len(audio), _BLOCK))
        rms = (sum(float(block.square().sum()) for block in blocks) / len(audio)) ** 0.5
        described: list[np.ndarray] = []
        for number, start in enumerate(starts.tolist()):
            window = audio[start * FRAME : (start + size) * FRAME].mean(1) * _RMS / max(rms, 1e-7)
            window = F.pad(window, (0, size * FRAME - len(window))).to(self.device)
            parts = [part[0].float().cpu().numpy() for part in self.describe(window[None])]
            described = described or [np.empty((len(starts), *part.shape), np.float32) for part in parts]
            for whole, part in zip(described, parts, strict=True):
                whole[number] = part
        seconds = len(audio) / SAMPLE_RATE
        return [to_segments(self.decide(described, starts, value), seconds) for value in thresholds]

    def on_validation_epoch_start(self) -> None:
        is_choosing = self.trainer.state.fn == "fit" and not self.trainer.sanity_checking
        self._scores = {float(self.threshold): Scores()}
        if is_choosing:
            self._scores = {value: Scores(["der_collar"]) for value in THRESHOLDS}

    def validation_step(self, batch: ots.Batch) -> None:
        if batch.transcripts is None:
            raise ots.ConfigError("DER needs the exact segments; set `transcripts: true` under `targets`")
        for audio, length, transcript in zip(
            batch.audio, batch.lengths.tolist(), batch.transcripts, strict=True
        ):
            reference = [utterance[:3] for utterance in transcript.utterances]
            found = self.diarize(audio[:length, None], list(self._scores))
            for scores, segments in zip(self._scores.values(), found, strict=True):
                scores.add(reference, segments, [(0, length / SAMPLE_RATE)])

    def on_validation_epoch_end(self) -> None:
        results = [scores.result() for scores in self._scores.values()]
        errors = torch.tensor([result["der_collar"] for result in results], device=self.device)
        errors = self.trainer.strategy.reduce(errors)
        chosen = int((errors <= errors.min() + _NEARLY_AS_GOOD).nonzero().median())
        self.threshold.fill_(list(self._scores)[chosen])
        self.log_dict(results[chosen] | {"threshold": float(self.threshold)}, sync_dist=True)

    on_test_epoch_start = on_validation_epoch_start
    test_step, on_test_epoch_end = validation_step, on_validation_epoch_end


def overlap_add(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[windows, frames, size] as [all frames, size]: a mean in which each window's middle counts most."""
    frames = values.shape[1]
    taper = np.hanning(frames + 2)[1:-1, None] + 0.05
    sums, weights = (np.zeros((starts[-1] + frames, size), np.float32) for size in (values.shape[2], 1))
    for window, start in zip(values, starts, strict=True):
        sums[start : start + frames] += window * taper
        weights[start : start + frames] += taper
    return sums / weights


def to_segments(active: np.ndarray, seconds: float) -> Segments:
    """From bool [frames, speakers], in order of start."""
    speakers, edges = np.diff(active.T, prepend=False, append=False).nonzero()
    times = np.minimum(edges * FRAME_SECONDS, seconds).reshape(-1, 2).tolist()
    segments = [(f"speaker{who}", start, end) for who, (start, end) in zip(speakers[::2], times, strict=True)]
    return sorted(segments, key=lambda segment: segment[1])


def frame_targets(batch: ots.Batch, frames: int) -> tuple[Tensor, Tensor]:
    """The batch's targets with this many frames, and bool [batch, frames] that is false in padding."""
    if abs(batch.targets.shape[1] - frames) > 1:
        raise ots.ConfigError(
            f"the diarizers have frames of {FRAME_SECONDS} s; set `targets.frame_shift` to it"
        )
    targets = F.pad(batch.targets, (0, 0, 0, frames - batch.targets.shape[1]))
    return targets, torch.arange(frames, device=targets.device) < batch.target_lengths[:, None]


def write_rttm(
    model: Diarizer, audio_dir: str | Path, out_dir: str | Path, only: Container[str] | None = None
) -> None:
    """NAME.rttm for each recording, or for those whose names are in `only`."""

    def write(audio: Audio, path: Path) -> None:
        name = re.sub(r"\s", "_", path.stem)
        lines = [
            f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
            for speaker, start, end in model.diarize(audio)[0]
        ]
        path.write_text("".join(lines), encoding="utf-8")

    with model.fast_precision():
        process_folder(audio_dir, out_dir, ".rttm", write, only)


def score(results_dir: str | Path, rttm: str | Path, uem: str | Path | None = None) -> dict[str, float]:
    """DER by pyannote.metrics, with overlap included, at collars of 0 and of 0.25 s to either side.

    Args:
        results_dir: From `predict`.
        rttm: The reference, a file or folder.
        uem: The stretches to score; everything without it.
    """
    scores = Scores()
    for path, reference, stretches in labelled_results(results_dir, ".rttm", rttm, uem):
        found = ots.read_rttm(path).values() if path.stat().st_size else ()
        scores.add(reference, [segment for segments in found for segment in segments], stretches)
    return scores.result()
