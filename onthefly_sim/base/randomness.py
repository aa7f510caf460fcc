"""Randomness as a pure function of (seed, epoch, index)."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

_WORD = 2**64
# One irrational step per dimension. These square roots were searched for: they stay far from simple
# fractions in pairs, and also when multiplied by the strides that ranks and workers commonly have.
_STEPS = [math.isqrt(number * _WORD**2) for number in (5385, 18298, 24827, 3006, 6417, 16807)]


class Purpose(enum.IntEnum):
    """Each has a stream of its own, so that switching one option changes no other draw."""

    EVEN = 0
    CAST = 1
    TURNS = 2
    SPEED = 3
    CROP = 4
    LEVELS = 5
    ROOM = 6
    NOISE = 7
    EVENTS = 8
    FLOOR = 9
    CHANNEL = 10
    BLEND = 11
    REAL = 12
    SCENE = 13


class Dimension(enum.IntEnum):
    """The draws that are spread evenly over the sessions of an epoch."""

    SILENCE = 0
    OVERLAP = 1
    SPEAKERS = 2
    DURATION = 3
    KIND = 4
    REAL = 5


@dataclass(frozen=True)
class Key:
    """The identity of one session."""

    seed: int
    epoch: int
    index: int

    def stream(self, purpose: Purpose) -> np.random.Generator:
        # Fixed-width words, because SeedSequence would run small and large integers together.
        words = np.array([self.seed % _WORD, self.epoch % _WORD, self.index, purpose], dtype="<u8")
        return np.random.Generator(np.random.PCG64(words.view("<u4")))

    @cached_property
    def even(self) -> list[float]:
        """One number in (0, 1) per `Dimension`: uniform, and of low discrepancy along `index`."""
        shifts = _shifts(self.seed, self.epoch)
        points = ((shift + self.index * step) % _WORD for shift, step in zip(shifts, _STEPS, strict=True))
        return [((point >> 12) + 0.5) / 2**52 for point in points]


@lru_cache(maxsize=16)
def _shifts(seed: int, epoch: int) -> list[int]:
    return Key(seed, epoch, 0).stream(Purpose.EVEN).bit_generator.random_raw(len(_STEPS)).tolist()


def pick(weights: Sequence[float], point: float) -> int:
    """The index that a `point` in [0, 1) selects among `weights`."""
    remaining = point * sum(weights)
    for index, weight in enumerate(weights):
        remaining -= weight
        if remaining < 0:
            return index
    return max(index for index, weight in enumerate(weights) if weight > 0)
