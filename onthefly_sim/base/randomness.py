"""Randomness as a pure function of a session's key."""

import enum
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

Split = Literal["train", "validation", "test"]

VALIDATION_EPOCH = -1
"""The epoch of validation sessions. Training counts from 0."""

_WORD = 2**64
# One irrational step per dimension. These square roots were searched for: they stay far from simple
# fractions in pairs, and also when multiplied by the strides that ranks and workers commonly have.
_STEPS = [math.isqrt(number * _WORD**2) for number in (5385, 18298, 24827, 3006, 6417, 16807)]
# These purposes are numbered by their place, which decides the sessions of a seed. Others are hashed.
_NUMBERED = (
    *("shifts", "speakers", "turns", "speed", "crop", "levels", "room"),
    *("noise", "events", "noise floor", "channel", "blend", "real", "scene"),
)


class Dimension(enum.IntEnum):
    """The draws that come from a low-discrepancy sequence, so that few sessions have their distribution."""

    SILENCE = 0
    OVERLAP = 1
    SPEAKERS = 2
    DURATION = 3
    KIND = 4
    REAL = 5


@dataclass(frozen=True)
class Key:
    """The identity of one session. Only the training split has more than one epoch."""

    seed: int
    epoch: int
    index: int
    split: Split = "train"

    def stream(self, purpose: str) -> np.random.Generator:
        """Each purpose has a generator of its own, so that switching one option changes no other draw."""
        epoch = {"train": self.epoch, "validation": -1, "test": -2}[self.split]
        # Fixed-width words, because SeedSequence would run small and large integers together.
        words = np.array([self.seed % _WORD, epoch % _WORD, self.index, _number(purpose)], dtype="<u8")
        return np.random.Generator(np.random.PCG64(words.view("<u4")))

    @cached_property
    def low_discrepancy(self) -> list[float]:
        """One uniform draw in (0, 1) per `Dimension`, from a Kronecker sequence along `index`."""
        shifts = _shifts(self.seed, self.epoch, self.split)
        draws = ((shift + self.index * step) % _WORD for shift, step in zip(shifts, _STEPS, strict=True))
        return [((draw >> 12) + 0.5) / 2**52 for draw in draws]


@lru_cache(maxsize=1024)
def _number(purpose: str) -> int:
    if purpose in _NUMBERED:
        return _NUMBERED.index(purpose)
    return int.from_bytes(hashlib.sha256(purpose.encode()).digest()[:8], "little")


@lru_cache(maxsize=16)
def _shifts(seed: int, epoch: int, split: Split) -> list[int]:
    return Key(seed, epoch, 0, split).stream("shifts").bit_generator.random_raw(len(_STEPS)).tolist()


def pick(weights: Sequence[float], draw: float) -> int:
    """The index that a uniform `draw` in [0, 1) selects among `weights`."""
    remaining = draw * sum(weights)
    for index, weight in enumerate(weights):
        remaining -= weight
        if remaining < 0:
            return index
    return max(index for index, weight in enumerate(weights) if weight > 0)
