"""Removes DC, rumble and mains hum below the voice, with no delay.

The band under 62 Hz is found at about 500 samples a second and subtracted, which is several times
cheaper than a long filter at the full rate. Everything above 80 Hz passes.
"""

from functools import cache

import numpy as np

_CUTOFF_HZ = 71.0
_HALF_TAPS = 45
_SPLINE_ORDER = 4
_MEASURED_SECONDS = 3
# Products of this many rows stay on one core, where BLAS would spread larger ones over all.
_ROWS = 128


def block_size(rate: int) -> int:
    """Two stretches filter alike when their starts are a multiple of this apart."""
    return round(rate / 500)


def margin(rate: int) -> int:
    """How many samples on either side decide one output sample."""
    return (_HALF_TAPS + _SPLINE_ORDER + 1) * block_size(rate)


def hum_power(audio: np.ndarray, rate: int) -> float:
    """The steady power of the lowest band of float32 `audio`, from a few seconds in its middle.

    It is a median, so that the thump of a `p` does not count.
    """
    if len(audio) < _ROWS * block_size(rate):
        low = audio - remove_hum(audio, rate)
    else:
        skip = max(0, len(audio) - _MEASURED_SECONDS * rate) // 2
        low = _low_band(audio[skip : len(audio) - skip], rate)
    return float(np.partition(np.square(low), len(low) // 2)[len(low) // 2])


def remove_hum(audio: np.ndarray, rate: int) -> np.ndarray:
    """float32 `audio` without its lowest band. The ends are mirrored."""
    spline, block, edge = _design(rate)[0], block_size(rate), margin(rate)
    filler = -(len(audio) + 2 * edge) % (_ROWS * block)
    padded = np.pad(audio, (edge, edge + filler), "reflect")
    low = _low_band(padded, rate) * block
    taps = np.zeros((len(padded) // block, _SPLINE_ORDER), np.float32)
    for k in range(_SPLINE_ORDER):
        taps[k : k + len(low), k] = low
    np.matmul(taps.reshape(-1, _ROWS, _SPLINE_ORDER), spline.T.copy(), out=padded.reshape(-1, _ROWS, block))
    hum = padded[edge : edge + len(audio)]
    return np.subtract(audio, hum, out=hum)


def _low_band(audio: np.ndarray, rate: int) -> np.ndarray:
    (spline, lowpass), block = _design(rate), block_size(rate)
    whole = audio[: len(audio) - len(audio) % (_ROWS * block)]
    parts = (whole.reshape(-1, _ROWS, block) @ spline).reshape(-1, _SPLINE_ORDER)
    count = len(parts) - _SPLINE_ORDER + 1
    slow = parts[:count, 0] + sum(parts[k : k + count, k] for k in range(1, _SPLINE_ORDER))
    return np.convolve(slow, lowpass, "same")


@cache
def _design(rate: int) -> tuple[np.ndarray, np.ndarray]:
    """The B-spline [block, order] that changes the rate both ways, and the low-pass between."""
    block = block_size(rate)
    spline: np.ndarray = np.ones(1)
    for _ in range(_SPLINE_ORDER):
        spline = np.convolve(spline, np.full(block, 1 / block))
    spline = np.pad(spline, (0, _SPLINE_ORDER - 1)).reshape(_SPLINE_ORDER, block).T
    cycles = (np.arange(512) + 0.5) / 512 * _CUTOFF_HZ * block / rate
    # The low-pass rises as much as the spline, used twice, droops.
    droop = (np.sinc(cycles) / np.sinc(cycles / block)) ** (2 * _SPLINE_ORDER)
    lags = np.arange(-_HALF_TAPS, _HALF_TAPS + 1)
    lowpass = (np.cos(2 * np.pi * np.outer(lags, cycles)) / droop).sum(axis=1) * np.kaiser(len(lags), 5.0)
    return spline.astype(np.float32, order="C"), (lowpass / lowpass.sum()).astype(np.float32)
