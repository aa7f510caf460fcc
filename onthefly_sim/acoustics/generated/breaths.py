"""Breaths: noise through the resonances of an open mouth, some after a click of the lips."""

import numpy as np

from onthefly_sim.acoustics.generated.parts import shaped, wavering

COUNT = 160
_FORMANTS_HZ = np.array([550, 1600, 2600, 3700, 5000])


def generate(number: int, sample_rate: int) -> np.ndarray:
    rng = np.random.default_rng([4, number])
    time = np.arange(int(rng.uniform(0.2, 0.7) * sample_rate)) / sample_rate
    source = rng.standard_normal(len(time)) * wavering(rng, time, 5, 0.3)
    if number % 3 == 0:
        source[sample_rate // 100] += rng.uniform(10, 60)
    hertz = np.geomspace(50, 24000, 200)
    formants = _FORMANTS_HZ * rng.lognormal(0, 0.12, 5)
    peaks = rng.uniform(4, 16, 5) / (1 + ((hertz[:, None] - formants) / rng.uniform(80, 300, 5)) ** 2)
    # A microphone in the airflow hears rumble; others hear little under the first formant.
    slope = rng.uniform(-7, 0) * np.log2(np.maximum(hertz / 1500, 1))
    slope += rng.uniform(-9, 4) * np.log2(np.maximum(500 / hertz, 1))
    return shaped(source, sample_rate, hertz, peaks.sum(1) + slope)
