"""From each window's own speakers to those of the whole recording."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import softmax

from recipes.common.clustering import find_speakers
from recipes.common.diarizer import FRAME_SECONDS, overlap_add
from recipes.diarization.projection import CHUNK_FRAMES, chunk_means

_SHARPNESS = 4
_SMOOTHING_FRAMES = 11


def join_windows(
    activity: np.ndarray, count: np.ndarray, voices: np.ndarray, starts: np.ndarray, threshold: float
) -> np.ndarray:
    """bool [frames, speakers]. Each frame goes to as many speakers as it has, the likeliest first.

    Args:
        activity: [windows, frames, speakers]: the chance that each of the window's speakers talks.
        count: [windows, frames, 3]: the chance of nobody, one speaker and several.
        voices: [windows, frames, size] from the `VoiceProjection`.
    """
    nobody, _, several = overlap_add(count, starts).T
    talking = (nobody < 0.5) * (1 + (several > 0.5))
    is_alone = (activity == activity.max(2, keepdims=True)) & (count[..., 1:2] > 0.5)
    chunks = [mean for own in zip(voices, is_alone, strict=True) for _, mean in chunk_means(*own)]
    if not chunks:
        return talking[:, None] > 0
    # Windows overlap, so each stretch of speech is among the chunks more than once.
    seconds = CHUNK_FRAMES * FRAME_SECONDS * len(talking) / voices[..., 0].size
    centres, variance = find_speakers(np.array(chunks), seconds, threshold)

    def likeness(embeddings: np.ndarray) -> np.ndarray:
        """Minus the squared distance from each centre, but for a term that they share."""
        return _SHARPNESS * (2 * embeddings @ centres.T - (centres**2).sum(1)) / variance

    # Two opinions are added: of each window's speakers as wholes, and of the voice around each frame.
    weights = is_alone + 1e-3 * activity + 1e-9
    speakers = softmax(likeness(weights.swapaxes(1, 2) @ voices / weights.sum(1)[..., None]), 2)
    by_frame = likeness(overlap_add(voices, starts)) * (1 - nobody[:, None])
    chances = overlap_add(activity @ speakers, starts)
    chances += softmax(uniform_filter1d(by_frame, _SMOOTHING_FRAMES, 0), 1)
    return (-chances).argsort(1).argsort(1) < talking[:, None]
