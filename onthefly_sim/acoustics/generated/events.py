"""Knocks, clicks, rustles, thumps and beeps. Read speech has none, so a model would take them for a voice."""

import numpy as np

from onthefly_sim.acoustics.generated.parts import coloured, convolved, harmonics, reverberated, wavering

COUNT = 600


def generate(number: int, sample_rate: int) -> np.ndarray:
    rng = np.random.default_rng([1, number])
    time = np.arange(int(rng.uniform(0.3, 2.0) * sample_rate)) / sample_rate
    makers = (_knocks, _rustle, _gust, _knocks, _rustle, _thump, _clink, _thump, _tones, _squeak)
    sound = makers[number % len(makers)](rng, time, sample_rate)
    return reverberated(rng, sound, sample_rate, rng.uniform(0.15, 0.7), rng.uniform(-5, 20))


def _struck(rng: np.random.Generator, strike: np.ndarray) -> np.ndarray:
    hits = np.zeros(len(strike))
    places = rng.integers(len(strike) * 3 // 4, size=rng.integers(1, 10))
    hits[places] = rng.lognormal(0, 0.7, len(places))
    return convolved(hits, strike)


def _knocks(rng: np.random.Generator, time: np.ndarray, rate: int) -> np.ndarray:
    decay = np.exp(-time / np.exp(rng.uniform(np.log(0.002), np.log(0.1))))
    return _struck(rng, coloured(rng, len(time), rate, rng.uniform(-8, 2), 8) * decay)


def _clink(rng: np.random.Generator, time: np.ndarray, rate: int) -> np.ndarray:
    hertz, seconds = rng.uniform(300, 0.45 * rate, (5, 1)), rng.uniform(0.01, 0.15, (5, 1))
    return _struck(rng, (np.sin(2 * np.pi * hertz * time) * np.exp(-time / seconds)).sum(0))


def _rustle(rng: np.random.Generator, time: np.ndarray, rate: int) -> np.ndarray:
    return coloured(rng, len(time), rate, rng.uniform(-5, 3), 4) * wavering(rng, time, rng.uniform(5, 60))


def _gust(rng: np.random.Generator, time: np.ndarray, rate: int) -> np.ndarray:
    return coloured(rng, len(time), rate, rng.uniform(-6, 1), 7) * wavering(rng, time, 2)


def _thump(rng: np.random.Generator, time: np.ndarray, rate: int) -> np.ndarray:
    return coloured(rng, len(time), rate, rng.uniform(-15, -7), 4) * wavering(rng, time, rng.uniform(2, 20))


def _tones(rng: np.random.Generator, time: np.ndarray, rate: int) -> np.ndarray:
    sound = np.zeros(len(time))
    for start in rng.uniform(0, time[-1] / 2, rng.integers(1, 5)):
        note = harmonics(100 * 2 ** rng.uniform(0, 5) * time, rng.lognormal(0, 1, rng.integers(1, 8)))
        sound += note * (time > start) * np.exp(-np.abs(time - start) * rng.uniform(0.5, 8))
    return sound


def _squeak(rng: np.random.Generator, time: np.ndarray, rate: int) -> np.ndarray:
    """Above the pitch of speech."""
    octaves = rng.uniform(0, 2) + np.interp(time, np.linspace(0, time[-1], 8), rng.uniform(0, 0.6, 8))
    note = harmonics(np.cumsum(550 * 2**octaves) / rate, rng.lognormal(0, 1, 6))
    return note * wavering(rng, time, rng.uniform(3, 15), 1.5)
