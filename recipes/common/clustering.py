"""Finds the speakers among a recording's voice embeddings, without being told how many there are."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

MOST_SPEAKERS = 20
_MOST_TO_START_FROM = 2000
_LEAST_SECONDS = 2.4
# The centres of two stretches of one voice lie about this far apart, times the sum of their inverse seconds.
_CHANCE_DISTANCE = 1.8


def find_speakers(embeddings: np.ndarray, seconds: float, threshold: float) -> tuple[np.ndarray, float]:
    """The speakers' centres [speakers, size], and the mean squared distance of an embedding from its own.

    Ward's method makes too many clusters, and the closest two merge until all are `threshold` apart.
    Distances are measured against the clusters' own variance, so one threshold serves any microphone.

    Args:
        embeddings: [count, size], at least one.
        seconds: The speech that each stands for.
    """
    some = embeddings[:: len(embeddings) // _MOST_TO_START_FROM + 1]
    count = min(MOST_SPEAKERS, int(len(embeddings) * seconds / _LEAST_SECONDS))
    centres = some.mean(0, keepdims=True)
    if count > 1:
        centres = _means(some, fcluster(linkage(some, "ward"), count, "maxclust"))
    while True:
        for _ in range(4):
            centres = _means(embeddings, vq(embeddings, centres)[0])
        labels, distances = vq(embeddings, centres)
        variance = float(np.mean(distances**2)) + 1e-9
        if len(centres) == 1:
            return centres, variance
        heard = seconds * np.maximum(np.bincount(labels, minlength=len(centres)), 1)
        scatter = seconds * np.bincount(labels, distances**2, len(centres))
        pooled = (scatter[:, None] + scatter + _LEAST_SECONDS * variance) / (heard[:, None] + heard)
        apart = cdist(centres, centres, "sqeuclidean") / (2 * pooled)
        apart -= _CHANCE_DISTANCE * (1 / heard[:, None] + 1 / heard)
        np.fill_diagonal(apart, np.inf)
        first, second = np.unravel_index(apart.argmin(), apart.shape)
        if apart[first, second] > threshold:
            return centres, variance
        centres = _means(embeddings, np.where(labels == second, first, labels))


def _means(embeddings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.array([embeddings[labels == label].mean(0) for label in np.unique(labels)])
