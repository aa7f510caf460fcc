"""Stationary coloured noise, from white to brown, with a few broad resonances."""

from functools import lru_cache

import numpy as np
from scipy import fft

COUNT = 24
_SECONDS = 96
_STEEPEST_DB_PER_OCTAVE = -6.0
_RIPPLE_DB = 3.0
_LOWEST_HERTZ = 50.0
_FLAT_BELOW_HERTZ = 100.0


def generate(colour: int, sample_rate: int) -> np.ndarray:
    rng, (octaves, audible), knots = np.random.default_rng(colour), _bins(sample_rate), np.arange(12)
    decibels = _STEEPEST_DB_PER_OCTAVE * colour / (COUNT - 1) * knots + rng.uniform(-1, 1, 12) * _RIPPLE_DB
    spectrum = rng.standard_normal(2 * len(octaves), np.float32).view(np.complex64)
    spectrum *= audible * np.interp(octaves, knots, 10 ** (decibels / 20)).astype(np.float32)
    return fft.irfft(spectrum, _SECONDS * sample_rate)


@lru_cache(maxsize=1)
def _bins(sample_rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frequency in octaves, and its gain."""
    hertz = fft.rfftfreq(_SECONDS * sample_rate, 1 / sample_rate)
    octaves = np.log2(np.maximum(hertz / _FLAT_BELOW_HERTZ, 1)).astype(np.float32)
    # Rumble that nobody hears would count towards the SNR and make the noise easier than it says.
    return octaves, np.sqrt(hertz**8 / (hertz**8 + _LOWEST_HERTZ**8)).astype(np.float32)
