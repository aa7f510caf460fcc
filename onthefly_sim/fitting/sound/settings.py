"""From measured windows to the keys of a config that sounds like them.

What the simulator's own speech brings with it is taken off. Those constants were measured with
`measure_windows` on sessions of 72 LibriSpeech readers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onthefly_sim.acoustics.rir import speech_spectrum
from onthefly_sim.fitting.sound.measures import (
    BAND_EDGES_HZ,
    HOLLOW_DB,
    RATE,
    SoundMeasures,
    as_columns,
    decibels,
)

READ_SPEECH_DB = np.array(
    [-11.9, -8.0, -8.1, -6.3, -8.8, -13.6, -13.3, -15.8, -18.8, -20.9, -19.6, -20.6, -24.4]
)
"""The share of read speech's power in each band of `BAND_EDGES_HZ`."""
OWN_TURN_DEVIATION_DB, OWN_SPEAKER_RANGE_DB = 1.4, 1.4
# Dry speech shows a `decay` of about 0.21 s, and rooms with an RT60 of 0.35 and 0.8 s show 0.37 and 0.67 s.
LEAST_DECAY_OF_A_ROOM, RT60_BY_DECAY = 0.32, (1.5, -0.2)
# Bridges of 0.2, 0.5 and 1 s give an `inner_pause` of 0.2, 0.4 and 0.5 to 0.66 s, by the turns' lengths.
BRIDGE_BY_INNER_PAUSE = (2.5, -0.38)
OWN_PADDING_SECONDS = 0.025
# Read speech's `hollow`: a constant, and per unit of inner pause, padding, speakers' range and narrow band.
HOLLOW_OF_READ_SPEECH, DB_PER_HOLLOW_PERCENT = (5.3, 16.5, 55, 0.5, 2.5), 2
PEAK_OVER_LEVEL_DB, MOST_LIMITING_DB = 22, 8
WIDEST_BAND_LIMIT_KHZ = 6.0
MOST_CURVES = 16
# Where the pauses' noise is this much over the speech's floor, it gives way to speech, as music does on air.
DUCKED_DB = 6
# That noise gets a level for each pause and not for each session, so it varies less.
PAUSE_LAYER_REACH_DB = 4


def sound_settings(
    windows: Sequence[SoundMeasures], noise_source: str, usual_db: list[float]
) -> dict[str, Any]:
    """The keys of the sound. `noise_source` is a path or "generated", and `usual_db` as in `NoiseWriter`."""
    measured = as_columns(windows)
    curves = _curves(measured)
    effects: list[dict[str, Any]] = [
        {
            "effect": "equaliser",
            "hz": np.sqrt(BAND_EDGES_HZ[:-1] * BAND_EDGES_HZ[1:]).round(-1).astype(int).tolist(),
            "curves_db": curves.round().astype(int).tolist(),
            "tilt_db": 0,
            "ripple_db": 1,
        }
    ]
    levels = _levels(measured, curves)
    # Recordings this loud went through a limiter. Without one, the mixer would turn whole sessions down.
    if (excess := np.mean(levels["session_db"]) + levels["speaker_db"][1] + PEAK_OVER_LEVEL_DB) > 0:
        effects.append({"effect": "clipping", "depth_db": round(min(excess, MOST_LIMITING_DB), 1)})
    if (is_narrow := measured.bandwidth < WIDEST_BAND_LIMIT_KHZ).any():
        high_hz = _range(1000 * measured.bandwidth[is_narrow], 1000, RATE / 2, -1)
        effects.append(
            {
                "effect": "band_limit",
                "prob": round(float(is_narrow.mean()), 2),
                "low_hz": 0,
                "high_hz": high_hz,
            }
        )
    return {
        "levels": levels,
        "reverb": _reverb(measured),
        "noise": _noise(measured, noise_source, float(np.mean(usual_db or 0))),
        # The noise is always there, so it also does the work of these two.
        "noise_floor_db": [-110, -100],
        "room_tone": False,
        "channel": None,
        "sounds": None,
        "effects": {"speaker": _compression(measured), "speech": effects, "mix": []},
    }


def label_settings(
    windows: Sequence[SoundMeasures], least_bridge: float, most_bridge: float
) -> dict[str, Any]:
    """How loose the labels are: the pauses that they pass over, and how far they reach past the words."""
    measured = as_columns(windows)
    bridge = np.clip(
        np.polyval(BRIDGE_BY_INNER_PAUSE, _median(measured.inner_pause)),
        least_bridge,
        max(most_bridge, least_bridge),
    )
    padding = min(_median(measured.padding), 0.4 * bridge, 0.25)
    return {
        "bridge": [round(max(0.5 * bridge, least_bridge), 3), round(min(1.5 * bridge, 2), 3)],
        "label_padding": round(padding, 2) if padding > OWN_PADDING_SECONDS else 0,
    }


def _curves(measured: Any) -> np.ndarray:
    """dB [curves, bands] that turn read speech into the windows' spectra, from dull to bright."""
    curves = measured.spectrum - READ_SPEECH_DB
    for curve, bandwidth in zip(curves, measured.bandwidth, strict=True):
        passed = max(BAND_EDGES_HZ[1:].searchsorted(1000 * bandwidth, "right"), 1)
        curve[passed:] = curve[passed - 1]
    groups = np.array_split(curves[np.argsort(measured.tilt)], min(MOST_CURVES, -(-len(curves) // 2)))
    return np.array([group.mean(0) for group in groups]).clip(-40, 40)


def _levels(measured: Any, curves: np.ndarray) -> dict[str, Any]:
    # Uniform draws from -a to a have a deviation of a / sqrt(3), and n of them span 2a (n - 1) / (n + 1).
    turn = min(np.sqrt(3 * max(_median(measured.turn_deviation) ** 2 - OWN_TURN_DEVIATION_DB**2, 0.25)), 8)
    span = np.sqrt(np.maximum(measured.speaker_range**2 - OWN_SPEAKER_RANGE_DB**2 - 0.6 * turn**2, 0))
    speaker = min(_median(span * (measured.speakers + 1) / (2 * np.maximum(measured.speakers - 1, 1)), 3), 20)
    # Loud turns raise a window's level more than soft ones lower it.
    offsets = decibels(np.mean(10 ** (np.linspace(-1, 1, 9) * np.hypot(speaker, turn) / 10)))
    # The equaliser keeps the power of a slightly different spectrum.
    hertz = np.arange(BAND_EDGES_HZ[-1] + 1.0)
    kept = np.add.reduceat(speech_spectrum(hertz), BAND_EDGES_HZ)[:-1]
    gains = decibels(10 ** ((curves + READ_SPEECH_DB) / 10) @ np.ones(len(kept))) - decibels(
        10 ** (curves / 10) @ kept
    )
    session = np.where(np.isnan(measured.lone_level), measured.level, measured.lone_level)
    return {
        "session_db": _range(session - 0.4 * offsets - np.median(gains), -80, -6),
        "speaker_db": [0 - round(speaker, 1), round(speaker, 1)],
        "turn_db": [-round(float(turn), 1), round(float(turn), 1)],
    }


def _compression(measured: Any) -> list[dict[str, Any]]:
    """For speech that has fewer quiet frames than read speech, where neither noise nor a room explains it."""
    if _median(measured.snr) < HOLLOW_DB + 5 or _median(measured.decay) > LEAST_DECAY_OF_A_ROOM:
        return []
    narrow_share = np.mean(measured.bandwidth < WIDEST_BAND_LIMIT_KHZ)
    causes = (
        1,
        _median(measured.inner_pause),
        _median(measured.padding),
        _median(measured.speaker_range),
        narrow_share,
    )
    lacking = np.dot(HOLLOW_OF_READ_SPEECH, causes) - _median(measured.hollow)
    gain_db = round(min(DB_PER_HOLLOW_PERCENT * lacking, 10))
    effect = {"effect": "gain_control", "strength": 0.3, "max_gain_db": gain_db, "seconds": 0.05}
    return [effect] if gain_db > 1 else []


def _reverb(measured: Any) -> dict[str, Any] | None:
    decays = measured.decay[np.isfinite(measured.decay)]
    if not (in_room := decays > LEAST_DECAY_OF_A_ROOM).any():
        return None
    rt60 = _range(np.polyval(RT60_BY_DECAY, decays[in_room]), 0.2, 1.2, 2)
    return {"prob": round(float(in_room.mean()), 2), "rt60": rt60}


def _noise(measured: Any, source: str, usual_db: float) -> dict[str, Any]:
    under_speech = measured.level - measured.noise_floor
    has_pause = np.isfinite(measured.snr)
    noise = {"prob": 1, "source": source, "in_room": 0, "events": None}
    if not has_pause.any():
        return noise | {"snr_db": _range(under_speech, 0, 90), "layers": None}
    snr, layers = measured.snr[has_pause], None
    # The pauses' mean lies about half of their range above the floor that the same noise gives speech.
    quiet = _median(measured.pause_range) / 2
    if (excess := np.median(under_speech) - np.median(snr) - quiet) > DUCKED_DB:
        level_db = _range(-snr - 1, -90, 6, most_reach=PAUSE_LAYER_REACH_DB)
        layers = {"pauses": {"in_pauses": True, "level_db": level_db, "duration": [0.5, 120]}}
        # Any louder, the background would fill the quiet moments of that layer.
        snr = under_speech - quiet + 1
    elif excess > 0:
        # One noise has to serve both, so it meets them part of the way.
        snr = snr + min(2 * excess / 3, 2)
    # The level that was measured holds the noise too.
    snr = decibels(np.maximum(10 ** (snr / 10) - 1, 0.5)) + usual_db
    # What the SNR varies beyond the floor comes from loud moments, which the noise brings with it.
    reach = float(np.ptp(np.quantile(under_speech, (0.25, 0.75))))
    return noise | {"snr_db": _range(snr, -3, 90, most_reach=reach), "layers": layers}


def _median(values: np.ndarray, unknown: float = 0.0) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else unknown


def _range(
    values: np.ndarray, least: float, most: float, digits: int = 1, most_reach: float = np.inf
) -> list[float]:
    """The ends of a uniform draw with the values' median and interquartile range, and at least some width."""
    low, median, high = np.quantile(values.clip(least, most), (0.25, 0.5, 0.75))
    reach = min(max(min(high - low, most_reach), 10.0 ** (1 - digits)), median - least, most - median)
    return [round(float(end), digits) for end in (median - reach, median + reach)]
