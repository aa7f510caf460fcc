"""How half a minute of labelled audio sounds. Real recordings and sessions are measured alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

from onthefly_sim.timeline import Timeline

RATE, FRAME = 16_000, 640
FRAME_SECONDS = FRAME / RATE
WINDOW_SECONDS = 30
LOWEST_HZ = 100
"""Rumble and hum below it are loud and unheard, so no measure counts them."""
BAND_EDGES_HZ = np.array([100, 175, 275, 425, 650, 1000, 1400, 2000, 2800, 3400, 4000, 5000, 6400, 7600])
CLEAR_OF_SPEECH = 6 * FRAME
"""Samples after and before speech that are no pause yet: its echo, and what labels miss."""
HOLLOW_DB = 25

_LEAST_FRAMES, _LEAST_SPEAKER_FRAMES = 25, 10
_TAPER = np.hanning(FRAME).astype(np.float32)
_HZ = np.arange(FRAME // 2 + 1) * RATE / FRAME
_DECAY_FRAMES = 3


class SoundMeasures(NamedTuple):
    """Of one window, on frames of 40 ms. Levels are dB; what the window cannot show is NaN.

    Attributes:
        level: dBFS where somebody is labelled.
        snr: That level over the pauses'.
        pause_range: From the 10th to the 95th percentile of the pauses' frames.
        speaker_range: From the softest speaker to the loudest, each where alone.
        tilt: 1 to 4 kHz against 0.1 to 1 kHz, where somebody is labelled.
        hollow: The percentage of labelled frames that lie `HOLLOW_DB` or more under the level.
        decay: Seconds that the fastest falls of the level would take for 60 dB.
        bandwidth: The highest frequency with speech, in kHz.
        speakers: How many talk alone for long enough to be in `speaker_range`.
        lone_level: dBFS where one speaker is labelled, without the noise.
        turn_deviation: The standard deviation of turns' levels about their speaker's.
        noise_floor: dBFS of the quietest labelled frames, which bounds the noise where there is no pause.
        padding: Seconds from the edge of a label to its first or last sound; the mean, of 0.5 s at most.
        inner_pause: Seconds of the longest quiet stretch inside a label.
        spectrum: The share of the speech's power in each band of `BAND_EDGES_HZ`, without the noise.
    """

    level: float
    snr: float
    pause_range: float
    speaker_range: float
    tilt: float
    hollow: float
    decay: float
    bandwidth: float
    speakers: int
    lone_level: float
    turn_deviation: float
    noise_floor: float
    padding: float
    inner_pause: float
    spectrum: np.ndarray


def as_columns(windows: Sequence[SoundMeasures]) -> Any:
    """`SoundMeasures` whose fields are arrays, with a row for each window."""
    return SoundMeasures._make(map(np.array, zip(*windows, strict=True)))


def decibels(power: Any) -> Any:
    return 10 * np.log10(power + 1e-12)


def power_spectra(audio: np.ndarray) -> np.ndarray:
    """float32 [frames, frequencies], whose rows add up to the frames' mean squares."""
    spectra = scipy.fft.rfft(audio[: len(audio) // FRAME * FRAME].reshape(-1, FRAME) * _TAPER)
    return (spectra.real**2 + spectra.imag**2) * (2 / FRAME / np.square(_TAPER).sum()) * (_HZ >= LOWEST_HZ)


def activity(timeline: Timeline, frames: int) -> np.ndarray:
    """bool [frames, speakers]: who is active in most of each frame."""
    covered = np.zeros((frames, timeline.speaker.max(initial=0) + 1), np.float32)
    edges = np.arange(frames + 1) * FRAME
    timeline.add_coverage(edges[:-1].copy(), edges[1:].copy(), covered)
    return covered >= 0.5


def measure_windows(audio: np.ndarray, timeline: Timeline) -> Iterator[SoundMeasures]:
    """Of back-to-back windows of float32 `audio` with speech. Shorter audio is one window."""
    size = WINDOW_SECONDS * RATE
    for start in range(0, max(len(audio) - size, 0) + 1, size):
        if found := _measure(audio[start : start + size], timeline.crop(start, start + size)):
            yield found


def _measure(audio: np.ndarray, timeline: Timeline) -> SoundMeasures | None:
    spectra = power_spectra(audio)
    energy, active = spectra.sum(1), activity(timeline, len(spectra))
    is_speech, is_alone = active.sum(1) > 0, active.sum(1) == 1
    if is_speech.sum() < _LEAST_FRAMES or energy[is_speech].mean() < 1e-10:
        return None
    is_pause = ~activity(timeline.padded(CLEAR_OF_SPEECH, CLEAR_OF_SPEECH), len(spectra)).any(1)
    has_pause, levels, power = is_pause.sum() >= _LEAST_FRAMES, decibels(energy), energy[is_speech].mean()
    level, floor = decibels(power), np.quantile(energy[is_speech], 0.03)
    # Pauses may hold music or applause that speech does not, so the quietest speech bounds its noise.
    noise = min(np.median(energy[is_pause]) if has_pause else np.inf, 2 * floor, power / 2)
    quiet = spectra[energy <= max(noise, floor)].mean(0)
    heard = spectra[is_speech].mean(0)
    speech = np.maximum(heard - quiet, heard / 10)

    alone = {
        who: energy[own].mean()
        for who, own in enumerate(active.T & is_alone)
        if own.sum() >= _LEAST_SPEAKER_FRAMES
    }
    speakers = np.array(list(alone.values()))
    lone = energy[is_alone].mean() if alone else np.nan
    turns = [
        decibels(energy[own].mean()) - decibels(alone[who])
        for who, start, end in timeline
        if len(own := start // FRAME + np.flatnonzero(is_alone[start // FRAME : end // FRAME]))
        >= _LEAST_FRAMES
        and who in alone
    ]
    spare = len(turns) - len(alone)
    is_quiet = energy < max(power / 10 ** (HOLLOW_DB / 10), 2 * noise)
    padding, inner_pause = _looseness(is_speech, is_quiet)
    bands = np.add.reduceat(speech, _HZ.searchsorted(BAND_EDGES_HZ))[:-1]
    low, high = (
        heard[(lowest <= _HZ) & (highest > _HZ)].sum() for lowest, highest in ((0, 1000), (1000, 4000))
    )
    return SoundMeasures(
        level=level,
        snr=level - decibels(energy[is_pause].mean()) if has_pause else np.nan,
        pause_range=np.ptp(np.quantile(levels[is_pause], (0.1, 0.95))) if has_pause else np.nan,
        speaker_range=np.ptp(decibels(speakers)) if len(speakers) > 1 else np.nan,
        tilt=decibels(high / low),
        hollow=100 * np.mean(levels[is_speech] < level - HOLLOW_DB),
        decay=_decay(spectra[:, (_HZ >= 300) & (_HZ < 3400)].sum(1), is_speech),
        bandwidth=_bandwidth(speech) / 1000,
        speakers=len(speakers),
        lone_level=decibels(np.maximum(lone - noise, lone / 2)),
        turn_deviation=np.sqrt(np.square(turns).sum() / spare) if spare > 0 else np.nan,
        noise_floor=decibels(floor),
        padding=padding,
        inner_pause=inner_pause,
        spectrum=decibels(bands / bands.sum()),
    )


def _decay(energy: np.ndarray, is_speech: np.ndarray) -> float:
    """Speech can stop at once, but the room lets it fall no faster than its own decay."""
    floor = np.quantile(energy, 0.03)
    is_loud = is_speech & (energy > max(energy[is_speech].mean() / 3, 30 * floor))
    levels = decibels(np.maximum(energy - floor, floor / 2))
    falls = (levels[:-_DECAY_FRAMES] - levels[_DECAY_FRAMES:])[is_loud[:-_DECAY_FRAMES]]
    if len(falls) < _LEAST_FRAMES:
        return np.nan
    return 60 * _DECAY_FRAMES * FRAME_SECONDS / max(float(np.quantile(falls, 0.95)), 3)


def _bandwidth(speech: np.ndarray) -> float:
    """Hz of the first cliff, from which on the spectrum stays 25 dB under the 600 Hz before it."""
    levels = decibels(speech / speech.sum())
    before = np.convolve(levels, np.ones(24) / 24)[: len(levels)]
    after = np.maximum.accumulate(np.convolve(levels, np.ones(5) / 5, "valid")[::-1])[::-1]
    is_cliff = (before[: len(after) - 12] - after[12:] > 25) & (_HZ[: len(after) - 12] >= 2000)
    if not is_cliff.any():
        return RATE / 2
    first = int(is_cliff.argmax())
    return float(_HZ[np.flatnonzero(levels[: first + 12] >= before[first] - 10)[-1]])


def _looseness(is_speech: np.ndarray, is_quiet: np.ndarray) -> tuple[float, float]:
    """The `padding` and `inner_pause` of `SoundMeasures`."""
    edges = np.flatnonzero(np.diff(is_speech, prepend=False, append=False)).reshape(-1, 2)
    margins, longest = [], 0
    for start, end in edges.tolist():
        if len(sounds := np.flatnonzero(~is_quiet[start:end])):
            margins += [sounds[0]] * (start > 0) + [end - start - 1 - sounds[-1]] * (end < len(is_speech))
            longest = max(longest, np.diff(sounds).max(initial=1) - 1)
    return np.mean(np.minimum(margins, 12)) * FRAME_SECONDS if margins else np.nan, longest * FRAME_SECONDS
