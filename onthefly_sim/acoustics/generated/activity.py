"""People who are busy and do not speak: typing, paper, footsteps and handling, in bursts."""

import numpy as np

from onthefly_sim.acoustics.generated import events
from onthefly_sim.acoustics.generated.parts import coloured, convolved, reverberated, wavering

COUNT = 64
_SECONDS = 12


def generate(number: int, sample_rate: int) -> np.ndarray:
    rng = np.random.default_rng([5, number])
    time = np.arange(_SECONDS * sample_rate) / sample_rate
    sound, short = np.zeros(len(time)), time[: sample_rate // 2]
    for _ in range(4):
        decay = np.exp(-short / np.exp(rng.uniform(np.log(0.001), np.log(0.06))))
        strike = coloured(rng, len(short), sample_rate, rng.uniform(-10, 2), 6) * decay
        per_second = rng.uniform(0.5, 8) * wavering(rng, time, rng.uniform(0.3, 2))
        places = np.flatnonzero(rng.random(len(time)) < per_second / sample_rate)
        hits = np.zeros(len(time))
        hits[places] = rng.lognormal(0, 0.8, len(places))
        sound += convolved(hits, strike / np.linalg.norm(strike)) * 30
    for _ in range(rng.integers(2, 12)):
        event = events.generate(events.COUNT + int(rng.integers(10**6)), sample_rate)
        sound[rng.integers(len(time) - len(event)) :][: len(event)] += (
            event / event.std() * rng.lognormal(-0.3, 0.8)
        )
    return reverberated(rng, sound, sample_rate, rng.uniform(0.15, 0.7), rng.uniform(-3, 20))
