"""What generated sounds are made of. All are float [samples]."""

import numpy as np
from scipy import fft


def shaped(audio: np.ndarray, rate: int, hertz: np.ndarray, decibels: np.ndarray) -> np.ndarray:
    """`audio` through a response that runs straight, in octaves, between these points."""
    size = fft.next_fast_len(len(audio), real=True)
    places = np.log(np.maximum(fft.rfftfreq(size, 1 / rate), 1))
    gains = np.exp(np.interp(places, np.log(hertz), decibels * np.log(10) / 20))
    return fft.irfft(fft.rfft(audio, size) * gains, size)[: len(audio)]


def coloured(
    rng: np.random.Generator, samples: int, rate: int, db_per_octave: float, ripple_db: float
) -> np.ndarray:
    """Noise with an RMS of 1, a tilt, and random resonances."""
    octaves = np.linspace(0, 9, rng.integers(6, 36))
    decibels = db_per_octave * octaves + rng.normal(0, ripple_db, len(octaves))
    noise = shaped(rng.standard_normal(samples), rate, np.r_[10, 50 * 2**octaves], np.r_[-40, decibels])
    return noise / noise.std()


def wavering(rng: np.random.Generator, time: np.ndarray, hertz: float, spread: float = 1.0) -> np.ndarray:
    """A random envelope that rises from zero, changes this often, and falls back."""
    heights = np.pad(rng.lognormal(0, spread, 1 + int(time[-1] * hertz)), 1)
    return np.interp(time, np.linspace(0, time[-1], len(heights)), heights)


def harmonics(phase: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
    """A tone from its fundamental's `phase`, in turns, without the harmonics that would alias."""
    audible = amplitudes[: int(0.5 / max(np.diff(phase).max(), 1e-9))]
    cycle = fft.irfft(np.r_[0, audible] * 1j, 2048) * 1024
    return np.interp(phase % 1 * 2048, np.arange(2049), np.r_[cycle, cycle[0]])


def convolved(audio: np.ndarray, taps: np.ndarray) -> np.ndarray:
    size = fft.next_fast_len(len(audio) + len(taps), real=True)
    return fft.irfft(fft.rfft(audio, size) * fft.rfft(taps, size), size)[: len(audio)]


def reverberated(
    rng: np.random.Generator, audio: np.ndarray, rate: int, rt60: float, direct_db: float
) -> np.ndarray:
    """`audio` with diffuse reverb, over which the direct sound stands by `direct_db`."""
    samples = int(rt60 * rate)
    taps = rng.standard_normal(samples) * 1000 ** -np.linspace(0, 1, samples)
    taps[0] = np.linalg.norm(taps) * 10 ** (direct_db / 20)
    return convolved(audio, taps)
