"""Each speaker's median pitch, by which similar voices are found."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from onthefly_sim.io.cache import cached_folder
from onthefly_sim.store import layout
from onthefly_sim.store.store import Store

LOWEST_HZ, HIGHEST_HZ = 60, 450
FRAME_SECONDS = 0.05
UTTERANCES, FRAMES_PER_UTTERANCE = 3, 40
# A frame is voiced where its normalised difference function (as in YIN) falls under this.
VOICED_UNDER = 0.25
_VERSION = 1
"""Raise it when the same store gives other values."""


def speaker_pitches(store: Store) -> np.ndarray:
    """float64 [speakers of the store] in Hz, measured once for each machine. 0 if nothing is voiced."""

    def build(folder: Path) -> None:
        np.save(folder / "pitch.npy", [_measure(store, speaker) for speaker in range(len(store.speakers))])

    return np.load(cached_folder("pitch", [_VERSION, store.fingerprint], build) / "pitch.npy")


def _measure(store: Store, speaker: int) -> float:
    rows = store.spoken_order[store.speaker_first[speaker] : store.speaker_first[speaker + 1]]
    size, frames = round(FRAME_SECONDS * store.sample_rate), []
    for row in rows[:: max(1, -(-len(rows) // UTTERANCES))].tolist():
        first, count = store.utterances[row, [layout.FIRST_WORD, layout.WORDS]]
        span = store.words[first, 0], store.words[first + count - 1, 1]
        starts = np.linspace(*span, FRAMES_PER_UTTERANCE, endpoint=False).astype(np.int64)
        frames.append(np.pad(store.samples(row), (0, size))[starts[:, None] + np.arange(size)])
    periods = _periods(np.concatenate(frames).astype(float), store.sample_rate) if frames else np.empty(0)
    return store.sample_rate / float(np.median(periods)) if len(periods) else 0.0


def _periods(frames: np.ndarray, rate: int) -> np.ndarray:
    """In samples, of those of `frames` [frames, samples] that are voiced."""
    size, longest, shortest = frames.shape[1], rate // LOWEST_HZ, rate // HIGHEST_HZ
    window = size - longest
    spectra = np.fft.rfft(frames) * np.fft.rfft(frames[:, :window], size).conj()
    energy = np.pad(np.square(frames).cumsum(axis=1), ((0, 0), (1, 0)))
    shifted = energy[:, window + 1 :] - energy[:, 1 : longest + 1]
    difference = energy[:, window, None] + shifted - 2 * np.fft.irfft(spectra, size)[:, 1 : longest + 1]
    mean = difference.cumsum(axis=1) / np.arange(1, longest + 1)
    normalised = ((difference + 1) / (mean + 1))[:, shortest:]
    is_dip = (normalised[:, :-1] < VOICED_UNDER) & (normalised[:, :-1] <= normalised[:, 1:])
    return is_dip.argmax(axis=1)[is_dip.any(axis=1)] + shortest + 1
