"""What is measured on an utterance's audio: its level, its background, and where to divide speech."""

from functools import cache
from itertools import pairwise

import numpy as np

from onthefly_sim.store.layout import BACKGROUND_EDGES_HZ, BANDS

# All in seconds. Words ring on after their label, and start a little before it.
_FRAME, _TAIL, _ONSET = 0.032, 0.06, 0.03
_FEWEST_FRAMES, _MOST_FRAMES = 4, 24


def speech_power(audio: np.ndarray, words: np.ndarray) -> float:
    """Mean power of float32 `audio` over int [words, 2]."""
    edges = words.ravel().tolist()
    total, start = 0.0, edges[0]
    for end, following in zip(edges[1::2], [*edges[2::2], None], strict=True):
        if end != following:
            total += float(np.einsum("i,i", audio[start:end], audio[start:end]))
            start = following
    return total / (sum(edges[1::2]) - sum(edges[::2]))


def background_power(audio: np.ndarray, words: np.ndarray, rate: int) -> np.ndarray:
    """float [bands]: the power of the steady sound in the pauses, or zeros if there are too few."""
    window, bands = _analysis(rate)
    size, edges = len(window), words.ravel().tolist()
    firsts = [0, *(end + round(_TAIL * rate) for end in edges[1::2])]
    lasts = [*(start - round(_ONSET * rate) for start in edges[::2]), len(audio)]
    starts = [at for a, b in zip(firsts, lasts, strict=True) for at in range(a, b - size + 1, size // 2)]
    if len(starts) < _FEWEST_FRAMES:
        return np.zeros(BANDS)
    frames = np.array([audio[at : at + size] for at in starts[:: -(-len(starts) // _MOST_FRAMES)]])
    power = np.square(np.fft.rfft(frames * window).astype(np.complex64, copy=False).view(np.float32)) @ bands
    # Zeros that pad a file say nothing of its room, unless they are all that its pauses hold.
    sounding = power[power.any(axis=1)]
    if len(sounding) < max(_FEWEST_FRAMES, len(power) / 3):
        return np.zeros(BANDS)
    # Steady noise stays within 2 dB of its quieter frames. Breaths, clicks and tails rise above that.
    used = bands.any(axis=0)
    loudness = 10 * np.log10(sounding[:, used] + 1e-20).mean(axis=1)
    steady = sounding[loudness <= np.sort(loudness)[len(loudness) // 5] + 2]
    return np.minimum(steady, 4 * np.sort(steady, axis=0)[len(steady) // 2]).sum(axis=0) / len(steady)


@cache
def _analysis(rate: int) -> tuple[np.ndarray, np.ndarray]:
    """A window, and the matrix from squared real and imaginary parts to mean power per band."""
    size = 2 * round(_FRAME * rate / 2)
    window = np.hanning(size + 1)[:-1]
    centres, edges = np.arange(size // 2 + 1)[:, None], np.array(BACKGROUND_EDGES_HZ) * size / rate
    inside = np.minimum(np.minimum(centres + 0.5, size / 2), edges[1:]) - np.maximum(
        centres - 0.5, edges[:-1]
    )
    bands = inside.clip(0) * 2 / (size * np.square(window).sum())
    return window.astype(np.float32), bands.repeat(2, axis=0).astype(np.float32)


def frame_power(audio: np.ndarray, hop: int) -> np.ndarray:
    """The mean power of each whole frame of `hop` samples."""
    frames = audio[: len(audio) // hop * hop].reshape(-1, hop)
    return np.einsum("ij,ij->i", frames, frames) / hop


def divide_speech(audio: np.ndarray, stretches: np.ndarray, rate: int) -> np.ndarray:
    """Stretches of speech cut at their quietest moments into gapless units of 0.15 to 0.6 s.

    The units stand in for words, so that the planner can take as little as it needs.
    """
    hop = rate // 100
    units: list[tuple[int, int]] = []
    for start, end in stretches.tolist():
        power = frame_power(audio[start:end], hop)
        cuts = [0]
        while len(power) - cuts[-1] >= 60:
            low, high = cuts[-1] + 15, min(cuts[-1] + 60, len(power) - 15)
            cuts.append(low + int(np.argmin(power[low - 1 : high - 1] + power[low:high])))
        edges = [*(start + cut * hop for cut in cuts), end]
        units += pairwise(edges)
    return np.array(units)
