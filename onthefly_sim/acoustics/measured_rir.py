"""Prepares one measured room impulse response (RIR): finds its direct sound and its audible end."""

from dataclasses import dataclass

import numpy as np

from onthefly_sim.acoustics.rir import DELAY_SECONDS, finish

MAX_SECONDS = 60
"""A longer file is not an RIR."""

_ARRAY_LEAD_SECONDS = 0.02
_ONSET_DB = -20
_PULSE_SECONDS = 0.00075
_FRAME_SECONDS = 0.01
_LEAST_DECAY_DB = 12
_INAUDIBLE_DB = -62


@dataclass(frozen=True, eq=False)
class MeasuredRir:
    """`whole` and its `direct` sound alone, float32 [channels, taps], with `rt60` in seconds."""

    whole: np.ndarray
    direct: np.ndarray
    rt60: float


def measured_delay(channels: int, sample_rate: int) -> int:
    """An array's size is unknown, so the direct-path delay allows for microphones up to 6 m apart."""
    return round((DELAY_SECONDS if channels == 1 else _ARRAY_LEAD_SECONDS) * sample_rate)


def prepare_rir(audio: np.ndarray, sample_rate: int) -> MeasuredRir | None:
    """`audio` [channels, samples] aligned, trimmed and at unit gain. None if silent or if it never decays."""
    if not audio.size:
        return None
    audio = audio[:, : np.flatnonzero(audio.any(axis=0)).max(initial=0) + 1].astype(np.float64)
    if audio.shape[1] > 10 * _FRAME_SECONDS * sample_rate:
        audio -= np.median(audio, axis=1, keepdims=True)
    if not audio.any(axis=1).all():
        return None
    delay, pulse = measured_delay(len(audio), sample_rate), round(_PULSE_SECONDS * sample_rate)
    arrivals = np.array([direct_sound(channel, sample_rate) for channel in audio])
    audible = _audible_length(np.square(audio[:, arrivals[0] :]).sum(axis=0), sample_rate)
    if audible is None:
        return None
    whole = np.pad(audio, [(0, 0), (delay, 0)])[:, arrivals[0] : arrivals[0] + delay + audible]
    arrivals = np.clip(arrivals - arrivals[0] + delay, 0, 2 * delay)
    # What comes before the direct sound is noise, and would be heard ahead of the label.
    whole *= np.clip((np.arange(whole.shape[1]) - arrivals[:, None]) / pulse + 2, 0, 1)
    direct = (np.arange(arrivals.max() + 1) == arrivals[:, None]).astype(np.float32)
    after_direct = np.square(whole[:, delay + 4 * pulse :]).sum(axis=0)
    return MeasuredRir(finish(whole, sample_rate), direct, _decay_time(after_direct, sample_rate))


def direct_sound(rir: np.ndarray, sample_rate: int) -> int:
    """The peak of the first pulse that comes within 20 dB of the largest and stands out of the noise."""
    size = np.abs(rir)
    threshold = size.max() * 10 ** (_ONSET_DB / 20)
    if len(size) > 10 * _FRAME_SECONDS * sample_rate:
        # Gaussian noise stays under eight times its median size.
        threshold = np.clip(8 * np.median(size[-len(size) // 10 :]), threshold, size.max() / 2)
    onset = int(np.argmax(size >= threshold))
    return onset + int(size[onset : onset + round(_PULSE_SECONDS * sample_rate) + 1].argmax())


def _audible_length(energy: np.ndarray, sample_rate: int) -> int | None:
    """Samples until the decay meets the noise floor: the knee of a slope and a plateau fitted in decibels."""
    frame = round(_FRAME_SECONDS * sample_rate)
    count = -(-len(energy) // frame)
    if count < 10:
        return len(energy)
    power = np.add.reduceat(energy, np.arange(count) * frame)
    level = 10 * np.log10(power / power.max() + 1e-12)
    if count > 50 and level[: count // 4].max() - np.median(level[count // 2 :]) < _LEAST_DECAY_DB:
        return None
    # A fade-out or padding at the end of the file would pass for the floor.
    count = int(np.flatnonzero(level > _INAUDIBLE_DB)[-1]) + 2
    length, level = min(len(energy), count * frame), level[:count]
    count = len(level)
    knees = np.unique(np.linspace(1, count - 1, 100).astype(int))
    shapes = np.minimum(np.arange(count), knees[:, None]).astype(float)
    shapes -= shapes.mean(axis=1, keepdims=True)
    knee = int(knees[np.argmin((shapes * level).sum(axis=1) / np.linalg.norm(shapes, axis=1))])
    last_echo = np.flatnonzero(level > np.median(level[knee:]) + 10).max(initial=0)
    end = int(max(knee, last_echo)) + 1
    # A noise floor is flat for longer than a few frames; otherwise the RIR simply ends.
    return end * frame if end < 0.9 * count else length


def _decay_time(energy: np.ndarray, sample_rate: int) -> float:
    """RT60 from the slope of Schroeder's curve between -5 and -25 dB; 0 if there is no such stretch."""
    remaining = np.cumsum(energy[::-1])[::-1]
    if not remaining.any():
        return 0.0
    taps = np.flatnonzero((remaining < remaining[0] * 10**-0.5) & (remaining > remaining[0] * 10**-2.5))
    if len(taps) < 2 or remaining[taps[0]] < 10 * remaining[taps[-1]]:
        return 0.0
    return float(-6 / np.polyfit(taps / sample_rate, np.log10(remaining[taps]), 1)[0])
