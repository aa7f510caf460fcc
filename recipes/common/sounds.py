"""Generated knocks, rustles, breaths and tones.

Read speech has none, so without them whatever rises over the background would be a voice.
"""

from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve

from onthefly_sim.io.cache import cached_folder
from recipes.common.features import SAMPLE_RATE

_COUNT = 800


def household_sounds() -> Path:
    """A folder of short sounds, written to the library's cache on first use."""
    return cached_folder("household-sounds", _COUNT, _write_sounds)


def _write_sounds(folder: Path) -> None:
    makers = (_knocks, _rustle, _breath, _knocks, _rustle, _breath, _thump, _tones)
    for number in range(_COUNT):
        rng = np.random.default_rng(number)
        time = np.arange(int(rng.uniform(0.3, 2.5) * SAMPLE_RATE)) / SAMPLE_RATE
        sound = makers[number % len(makers)](rng, time)
        soundfile.write(folder / f"{number:03d}.wav", 0.9 * sound / np.abs(sound).max(), SAMPLE_RATE)


def _coloured(rng: np.random.Generator, samples: int, db_per_octave: float, ripple_db: float) -> np.ndarray:
    octaves = np.log2(np.maximum(np.fft.rfftfreq(samples, 1 / SAMPLE_RATE) / 40, 1))
    knots = np.linspace(0, octaves[-1], rng.integers(5, 30))
    decibels = np.interp(octaves, knots, db_per_octave * knots + rng.normal(0, ripple_db, len(knots)))
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(samples)) * 10 ** (decibels / 20), samples)


def _wavering(rng: np.random.Generator, time: np.ndarray, hertz: float) -> np.ndarray:
    """A random envelope that rises from zero and falls back."""
    heights = np.pad(rng.lognormal(0, 1, 1 + int(time[-1] * hertz)), 1)
    return np.interp(time, np.linspace(0, time[-1], len(heights)), heights)


def _knocks(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    strike = _coloured(rng, len(time), rng.uniform(-8, 2), 8) * np.exp(-time / rng.uniform(0.004, 0.1))
    hits = np.zeros(len(time))
    places = rng.integers(len(time) * 3 // 4, size=rng.integers(1, 12))
    hits[places] = rng.lognormal(0, 0.7, len(places))
    return fftconvolve(hits, strike)[: len(time)]


def _rustle(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    return _coloured(rng, len(time), rng.uniform(-5, 3), 4) * _wavering(rng, time, rng.uniform(5, 60))


def _breath(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    return _coloured(rng, len(time), rng.uniform(-6, 1), 7) * _wavering(rng, time, 2)


def _thump(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    return _coloured(rng, len(time), rng.uniform(-15, -7), 4) * _wavering(rng, time, rng.uniform(2, 20))


def _tones(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    sound = np.zeros(len(time))
    for start in rng.uniform(0, time[-1] / 2, rng.integers(1, 5)):
        partials = 100 * 2 ** rng.uniform(0, 5) * np.arange(1, rng.integers(2, 9))
        partials = partials[partials < SAMPLE_RATE / 2]
        note = rng.lognormal(0, 1, len(partials)) @ np.sin(2 * np.pi * partials[:, None] * time)
        sound += note * (time > start) * np.exp(-np.abs(time - start) * rng.uniform(0.5, 8))
    return sound
