"""Widens CTC word spans, which mark only where letters peak, to where the words sound."""

import numpy as np

from onthefly_sim.ingest.vad import HOP, loudness

# In 10 ms frames. Letters peak after a word has begun and well before it ends.
_LEAD = (3, 14)
_TAIL = (6, 20)
_SHORTEST_PAUSE = 21
_SHARE_OF_EARLIER_WORD = 0.35


def refine_edges(audio: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """float [words, 2] in seconds, from int [words, 2] in samples of 16 kHz `audio`.

    Short gaps are closed. At a pause each word reaches as far as the sound does, within limits
    that keep breaths out.
    """
    sounding = loudness(audio) > 0
    starts, ends = np.minimum(spans // HOP, len(sounding)).T.tolist()
    starts[0] -= _reach(sounding[: starts[0]][::-1], *_LEAD)
    ends[-1] += _reach(sounding[ends[-1] :], *_TAIL)
    for i in range(len(starts) - 1):
        gap = sounding[ends[i] : starts[i + 1]]
        tail, lead = _reach(gap, *_TAIL), _reach(gap[::-1][: _LEAD[1] + 1], *_LEAD)
        if len(gap) < _SHORTEST_PAUSE or tail + lead >= len(gap):
            ends[i] = starts[i + 1] = ends[i] + round(_SHARE_OF_EARLIER_WORD * len(gap))
        else:
            ends[i], starts[i + 1] = ends[i] + tail, starts[i + 1] - lead
    return np.stack([starts, ends], axis=1) / 100


def _reach(sounding: np.ndarray, least: int, most: int) -> int:
    """How many frames a word extends: the count that takes in the most sound and the least silence."""
    gains = np.cumsum(np.where(sounding[least:most], 1, -1))
    return min(len(sounding), least + int(np.argmax(np.r_[0, gains])))
