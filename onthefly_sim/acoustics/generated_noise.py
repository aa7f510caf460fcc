"""Stationary coloured noise, from white to brown, with a few broad resonances."""

from pathlib import Path

import numpy as np
from scipy import fft

from onthefly_sim.acoustics.noise_set import Piece, write_pieces
from onthefly_sim.base.threads import map_on_threads
from onthefly_sim.io.ragged import write_index

_COLOURS = 24
_SECONDS = 96
_STEEPEST_DB_PER_OCTAVE = -6.0
_RIPPLE_DB = 3.0
_LOWEST_HERTZ = 50.0
_FLAT_BELOW_HERTZ = 100.0


def build_generated(folder: Path, sample_rate: int, fingerprint: str) -> None:
    """Fill `folder` with one piece for each colour."""
    samples = _SECONDS * sample_rate
    hertz = fft.rfftfreq(samples, 1 / sample_rate)
    octaves = np.log2(np.maximum(hertz / _FLAT_BELOW_HERTZ, 1)).astype(np.float32)
    # Rumble that nobody hears would count towards the SNR and make the noise easier than it says.
    audible = np.sqrt(hertz**8 / (hertz**8 + _LOWEST_HERTZ**8)).astype(np.float32)

    def generate(colour: int) -> Piece:
        rng = np.random.default_rng(colour)
        knots = np.arange(12)
        decibels = (
            _STEEPEST_DB_PER_OCTAVE * colour / (_COLOURS - 1) * knots + rng.uniform(-1, 1, 12) * _RIPPLE_DB
        )
        spectrum = rng.standard_normal(2 * len(hertz), np.float32).view(np.complex64)
        spectrum *= audible * np.interp(octaves, knots, 10 ** (decibels / 20)).astype(np.float32)
        return Piece.from_audio(fft.irfft(spectrum, samples), sample_rate)

    index = write_pieces(folder, map_on_threads(generate, range(_COLOURS)), sample_rate)
    write_index(folder, fingerprint=fingerprint, **index)
