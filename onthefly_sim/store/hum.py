"""Removes DC, rumble and mains hum below the voice, with no delay.

The band under 62 Hz is found at about 500 samples a second and subtracted, which is several times
cheaper than a long filter at the full rate. Everything above 80 Hz passes.
"""

from functools import cache

import numpy as np

_CUTOFF_HZ = 71.0
_HALF_TAPS = 45
_SPLINE_ORDER = 4
# Products of this many rows stay on one core, where BLAS would spread larger ones over all.
_ROWS = 128


def block_size(rate: int) -> int:
    """Two stretches filter alike when their starts are a multiple of this apart."""
    return round(rate / 500)


def reach(rate: int) -> int:
    """How many samples on either side decide one output sample."""
    return (_HALF_TAPS + _SPLINE_ORDER + 1) * block_size(rate)


def hum_power(audio: np.ndarray, rate: int) -> float:
    """The mean power of what `remove_hum` would take from float32 `audio`."""
    if len(audio) < _ROWS * block_size(rate):
        return float(np.mean(np.square(audio - remove_hum(audio, rate))))
    low = _low_band(audio, rate)
    return float(np.mean(np.square(low)))


def remove_hum(audio: np.ndarray, rate: int) -> np.ndarray:
    """float32 `audio` without its lowest band. The ends are mirrored."""
    spline, block, margin = _design(rate)[0], block_size(rate), reach(rate)
    padded = np.pad(audio, (margin, margin + -(len(audio) + 2 * margin) % (_ROWS * block)), "reflect")
    low = np.pad(_low_band(padded, rate) * block, _SPLINE_ORDER - 1)
    taps = np.lib.stride_tricks.sliding_window_view(low, _SPLINE_ORDER)[:, ::-1]
    hum = taps.copy().reshape(-1, _ROWS, _SPLINE_ORDER) @ spline.T.copy()
    return audio - hum.ravel()[margin : margin + len(audio)]


def _low_band(audio: np.ndarray, rate: int) -> np.ndarray:
    (spline, lowpass), block = _design(rate), block_size(rate)
    whole = audio[: len(audio) - len(audio) % (_ROWS * block)]
    parts = (whole.reshape(-1, _ROWS, block) @ spline).reshape(-1, _SPLINE_ORDER)
    count = len(parts) - _SPLINE_ORDER + 1
    return np.convolve(sum(parts[k : k + count, k] for k in range(_SPLINE_ORDER)), lowpass, "same")


@cache
def _design(rate: int) -> tuple[np.ndarray, np.ndarray]:
    """The B-spline [block, order] that changes the rate both ways, and the low-pass between."""
    block = block_size(rate)
    spline = np.ones(1)
    for _ in range(_SPLINE_ORDER):
        spline = np.convolve(spline, np.full(block, 1 / block))
    spline = np.pad(spline, (0, _SPLINE_ORDER - 1)).reshape(_SPLINE_ORDER, block).T
    cycles = (np.arange(512) + 0.5) / 512 * _CUTOFF_HZ * block / rate
    # The low-pass rises as much as the spline, used twice, droops.
    droop = (np.sinc(cycles) / np.sinc(cycles / block)) ** (2 * _SPLINE_ORDER)
    lags = np.arange(-_HALF_TAPS, _HALF_TAPS + 1)
    lowpass = (np.cos(2 * np.pi * np.outer(lags, cycles)) / droop).sum(axis=1) * np.kaiser(len(lags), 5.0)
    return spline.astype(np.float32, order="C"), (lowpass / lowpass.sum()).astype(np.float32)
