"""Backgrounds that swell and fade, like traffic, wind and people moving about, some with mains hum."""

import numpy as np

from onthefly_sim.acoustics.generated.parts import coloured, harmonics, wavering

COUNT = 48
_SECONDS = 16


def generate(number: int, sample_rate: int) -> np.ndarray:
    rng = np.random.default_rng([2, number])
    time = np.arange(_SECONDS * sample_rate) / sample_rate
    sound = 0.5 * coloured(rng, len(time), sample_rate, rng.uniform(-8, -2), 4)
    for hertz in (rng.uniform(0.2, 1), rng.uniform(1, 8)):
        noise = coloured(rng, len(time), sample_rate, rng.uniform(-10, 0), 6)
        sound += noise * wavering(rng, time, hertz, rng.uniform(0.5, 1.3)) * rng.uniform(0.2, 1)
    if number % 3 == 0:
        sound += harmonics(rng.choice([50, 60, 100, 120]) * time, rng.lognormal(-1, 1, 20) / np.arange(1, 21))
    return sound
