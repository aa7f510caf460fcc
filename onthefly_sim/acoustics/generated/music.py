"""Instrumental music: a few voices on one scale, with drums in half of the pieces."""

import numpy as np

from onthefly_sim.acoustics.generated.parts import coloured, convolved, harmonics, reverberated

COUNT = 32
_SECONDS = 12
_SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12])


def generate(number: int, sample_rate: int) -> np.ndarray:
    rng = np.random.default_rng([3, number])
    time = np.arange(_SECONDS * sample_rate) / sample_rate
    beat, key = rng.uniform(0.3, 0.8), 55 * 2 ** rng.random()
    sound = np.zeros(len(time))
    for octave in (0, *rng.integers(1, 4, rng.integers(2, 5))):
        seconds = beat * 2.0 ** rng.integers(-1, 3)
        note, since = (time // seconds).astype(int), time % seconds
        hertz = key * 2 ** (octave + rng.choice(_SCALE, note[-1] + 1) / 12)
        timbre = rng.lognormal(0, 0.7, 24) / np.arange(1, 25) ** rng.uniform(0.8, 2.5)
        edges = np.minimum(since / rng.uniform(0.003, 0.1), (seconds - since) / 0.02).clip(0, 1)
        sound += (
            harmonics(np.cumsum(hertz[note]) / sample_rate, timbre)
            * edges
            * np.exp(-since * rng.uniform(0, 6))
        )
    for tilt in (-12, -2, 3)[: 3 * (number % 2)]:
        hits = np.zeros(len(time))
        hits[:: int(beat * 2.0 ** rng.integers(-1, 2) * sample_rate)] = rng.uniform(0.3, 1.5)
        decay = np.exp(-time[: sample_rate // 2] / rng.uniform(0.02, 0.1))
        sound += convolved(hits, coloured(rng, len(decay), sample_rate, tilt, 4) * decay)
    return reverberated(rng, sound, sample_rate, rng.uniform(0.3, 1.5), rng.uniform(0, 12))
