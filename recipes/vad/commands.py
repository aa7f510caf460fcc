"""Speech probabilities for a folder of recordings, and their score."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import grey_closing
from torchmetrics.functional.classification import binary_auroc

import onthefly_sim as ots
from recipes.common.features import SAMPLE_RATE
from recipes.common.files import Audio, labelled_results, process_folder
from recipes.vad.model import HOP, Vad

_CHUNK_FRAMES = 15_000


def predict(checkpoint: str, audio_dir: str, out_dir: str, bridges: Sequence[float] = (0, 0.3, 1.3)) -> None:
    """Write NAME.npy for each recording: float32, a speech probability for every 20 ms.

    Args:
        checkpoint: From `fit`.
        audio_dir: Recordings of any rate and length. Speech on any channel counts.
        out_dir: Where the results go.
        bridges: Seconds. The result is the mean over label conventions that count pauses of up to these
            lengths as speech; by default a tight, a usual and a loose one.
    """
    if not bridges or not all(0 <= seconds <= 60 for seconds in bridges):
        raise ots.ConfigError(f"bridges: got {list(bridges)}; give 0 to 60 seconds each, such as [0.3]")
    model = Vad.load(checkpoint)

    def write(audio: Audio, path: Path) -> None:
        np.save(path, bridged(probabilities(model, audio), bridges))

    process_folder(audio_dir, out_dir, ".npy", write)


def bridged(speech: np.ndarray, bridges: Sequence[float]) -> np.ndarray:
    """The mean of the probabilities `speech` [frames] with their dips of up to each of `bridges` filled."""
    sizes = [round(seconds * SAMPLE_RATE / HOP) + 1 for seconds in bridges]
    # With silence around, a pause that opens or closes the recording stays a pause.
    padded = np.pad(speech, max(sizes))
    return np.mean([grey_closing(padded, size) for size in sizes], 0)[max(sizes) : -max(sizes)]


def probabilities(model: Vad, audio: Audio, chunk_frames: int = _CHUNK_FRAMES) -> np.ndarray:
    """float32 [frames]. Chunks overlap by the model's reach, so no seam shows."""
    result = np.empty(-(-len(audio) // HOP), np.float32)
    for start in range(0, len(result), chunk_frames):
        first = max(0, start - model.reach)
        chunk = audio[first * HOP : (start + chunk_frames + model.reach) * HOP].to(model.device)
        logits = torch.cat([model(channel[None]) for channel in chunk.T]).amax(0)
        result[start : start + chunk_frames] = logits[start - first :][:chunk_frames].sigmoid().cpu()
    return result


def score(results_dir: str, rttm: str, uem: str | None = None, threshold: float = 0.5) -> dict[str, float]:
    """AUROC over all frames, and missed and falsely detected time over the time with speech. No collar.

    Args:
        results_dir: From `predict`.
        rttm: The reference, a file or folder.
        uem: The stretches to score; everything without it.
        threshold: The probability above which a frame counts as speech.
    """
    guesses, truths = [], []
    for path, segments, stretches in labelled_results(results_dir, ".npy", rttm, uem):
        guess = np.load(path)
        is_scored = _covered(stretches, len(guess))
        guesses.append(guess[is_scored])
        truths.append(_covered((segment[1:] for segment in segments), len(guess))[is_scored])
    if not any(truth.any() for truth in truths) or all(truth.all() for truth in truths):
        raise ots.DataError(f"the scored part of {rttm} needs both speech and silence; check it and the UEM")
    guess, truth = np.concatenate(guesses), np.concatenate(truths)
    missed, false_alarm = (
        float(wrong.sum() / truth.sum())
        for wrong in (truth > (guess > threshold), truth < (guess > threshold))
    )
    return {
        "auroc": float(binary_auroc(torch.from_numpy(guess), torch.from_numpy(truth).long())),
        "detection_error": missed + false_alarm,
        "missed": missed,
        "false_alarm": false_alarm,
    }


def _covered(stretches: Iterable[tuple[float, float]], frames: int) -> np.ndarray:
    """bool [frames]: whose middles lie in one of the (start, end) stretches."""
    middles, covered = (np.arange(frames) + 0.5) * HOP / SAMPLE_RATE, np.zeros(frames, bool)
    for stretch in stretches:
        covered[slice(*middles.searchsorted(stretch))] = True
    return covered
