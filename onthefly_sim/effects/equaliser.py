"""A microphone's frequency response."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from onthefly_sim.acoustics.rir import speech_spectrum
from onthefly_sim.base.errors import ConfigError
from onthefly_sim.base.settings import Range
from onthefly_sim.effects.effect import constant
from onthefly_sim.effects.filter import Filter, tap_times

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Equaliser(Filter):
    """A smooth random response that keeps the power of average speech.

    Attributes:
        hz: The frequencies at which gains are drawn. Between them the gain runs straight, in octaves.
        curves_db: Responses with a gain for each of `hz`, of which one is drawn and the rest added to it.
        tilt_db: Per octave.
        ripple_db: The standard deviation of each gain.
    """

    name = "equaliser"
    at_any_rate = True

    hz: tuple[float, ...] = (60, 130, 250, 450, 750, 1200, 1900, 2800, 4000, 5700, 8000)
    curves_db: tuple[tuple[float, ...], ...] = ()
    tilt_db: Range = (-1.0, 1.0)
    ripple_db: float = 3.0

    def check(self) -> None:
        if not self.hz or np.diff(self.hz, prepend=0).min() <= 0:
            raise ConfigError(f"hz: got {list(self.hz)}; give rising frequencies above 0")
        if any(len(curve) != len(self.hz) for curve in self.curves_db):
            raise ConfigError(f"curves_db: each curve needs {len(self.hz)} gains, one for each of hz")
        self.require("curves_db", -120, 120)
        self.require("tilt_db", -24, 24)
        self.require("ripple_db", 0, 24)

    @cached_property
    def _octaves(self) -> np.ndarray:
        return np.log2(np.array(self.hz) / 1000)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        gains = rng.uniform(*self.tilt_db) * self._octaves + rng.normal(0, self.ripple_db, len(self.hz))
        return gains + self.curves_db[rng.integers(len(self.curves_db))] if self.curves_db else gains

    def taps(self, drawn: Tensor, sample_rate: int) -> Tensor:
        import torch

        # Sums of products, since a matrix product would follow the training script's lower precision.
        gain = (drawn[:, :, None] * constant(_weights, drawn.device, self.hz, sample_rate)).sum(1).exp_()
        gain *= (gain.square() * constant(_speech, drawn.device, sample_rate)).sum(1, keepdim=True).rsqrt_()
        window = constant(_window, drawn.device, sample_rate)
        return torch.fft.irfft(gain).roll(len(window) // 2, 1)[:, : len(window)] * window


def _frequencies(sample_rate: int) -> np.ndarray:
    return np.fft.rfftfreq(1 << len(tap_times(sample_rate)).bit_length(), 1 / sample_rate)


def _weights(hz: tuple[float, ...], sample_rate: int) -> np.ndarray:
    """[hz, frequencies]: from gains in dB to the logarithm of the amplitude."""
    places = np.log(np.maximum(_frequencies(sample_rate), 1))
    return np.array([np.interp(places, np.log(hz), one) for one in np.eye(len(hz))]) * np.log(10) / 20


def _speech(sample_rate: int) -> np.ndarray:
    return speech_spectrum(_frequencies(sample_rate))


def _window(sample_rate: int) -> np.ndarray:
    return np.hanning(len(tap_times(sample_rate)))
