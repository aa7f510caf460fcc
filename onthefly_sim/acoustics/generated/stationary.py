"""Stationary coloured noise, from white to brown, with a few broad resonances."""

import numpy as np
from scipy import fft

COUNT = 24
_SECONDS = 96
_STEEPEST_DB_PER_OCTAVE = -6.0
_RIPPLE_DB = 3.0
_LOWEST_HERTZ = 50.0
_FLAT_BELOW_HERTZ = 100.0


def generate(colour: int, sample_rate: int) -> np.ndarray:
    samples, rng = _SECONDS * sample_rate, np.random.default_rng(colour)
    hertz = fft.rfftfreq(samples, 1 / sample_rate)
    octaves = np.log2(np.maximum(hertz / _FLAT_BELOW_HERTZ, 1)).astype(np.float32)
    # Rumble that nobody hears would count towards the SNR and make the noise easier than it says.
    eighth_power = (((hertz / _LOWEST_HERTZ) ** 2) ** 2) ** 2
    audible = np.sqrt(eighth_power / (eighth_power + 1)).astype(np.float32)
    knots = np.arange(12)
    decibels = _STEEPEST_DB_PER_OCTAVE * colour / (COUNT - 1) * knots + rng.uniform(-1, 1, 12) * _RIPPLE_DB
    spectrum = rng.standard_normal(2 * len(hertz), np.float32).view(np.complex64)
    spectrum *= audible * np.interp(octaves, knots, 10 ** (decibels / 20)).astype(np.float32)
    return fft.irfft(spectrum, samples)
