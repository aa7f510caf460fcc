"""Finds the speech in recordings that have no alignment."""

from __future__ import annotations

import threading
import warnings
from importlib.util import find_spec

import numpy as np

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.ingest.alignment import Alignment
from onthefly_sim.ingest.catalog import Recording
from onthefly_sim.ingest.measure import frame_power
from onthefly_sim.ingest.report import Unusable
from onthefly_sim.ingest.sources import locate, opened
from onthefly_sim.store.hum import remove_hum

RATE = 16000
HOP = RATE // 100
_BLOCK = 300 * RATE
_models = threading.local()


def require_vad(vad: str | None) -> None:
    if vad == "silero" and not find_spec("silero_vad"):
        raise ConfigError("vad: silero is not installed; run `pip install silero-vad`, or use --vad energy")


def add_speech(recording: Recording, vad: str) -> Recording:
    """Give a recording that has neither words nor speech segments the segments that `vad` finds."""
    if any(alignment.kind != "turns" or alignment.problem for alignment in recording.alignments):
        return recording
    detect = {"silero": silero_speech, "energy": energy_speech}[vad]
    for channel in sorted({t.channel for t in recording.alignments} or {None}, key=str):
        alignment = Alignment(recording.name, kind="speech", channel=channel, origin=f"the {vad} VAD")
        recording.alignments.append(alignment)
        try:
            audio, place = locate(recording.audio, channel if isinstance(channel, int) else None)
            with opened(audio) as file:
                for first in range(0, file.length * RATE // file.sample_rate, _BLOCK):
                    mono = one_channel(file.read(first, first + _BLOCK, RATE), place)
                    alignment.words += [((first + a) / RATE, (first + b) / RATE, "") for a, b in detect(mono)]
        except Unusable as error:
            alignment.problem = " ".join([error.args[0].value, error.args[1]])
    return recording


def one_channel(frames: np.ndarray, channel: int | None) -> np.ndarray:
    """That channel of [samples, channels], or the loudest, with NaN as zero."""
    frames = np.nan_to_num(frames, posinf=0, neginf=0)
    if channel is None:
        channel = int(frames.var(axis=0).argmax()) if len(frames) and frames.shape[1] > 1 else 0
    return np.ascontiguousarray(frames[:, min(channel, frames.shape[1] - 1)])


def loudness(audio: np.ndarray) -> np.ndarray:
    """Per 10 ms frame of 16 kHz audio, the dB above the level that best parts speech from pauses.

    A low and a high band each have their own threshold, so that a faint `s` counts beside a loud vowel.
    """
    audio = remove_hum(audio, RATE)
    margins = []
    for band in (audio, np.diff(audio, 2, prepend=audio[:1], append=audio[-1:])):
        level = 10 * np.log10(frame_power(band, HOP) + 1e-12)
        noise, top = np.percentile(level, [5, 90])
        margins.append(level - max(noise + 9, top - 32))
    return np.maximum(*margins)


def energy_speech(audio: np.ndarray) -> list[tuple[int, int]]:
    """Starts and ends in samples. It takes any loud sound for speech, so it suits clean recordings."""
    from onthefly_sim.timeline import Timeline

    if len(audio) < 10 * HOP:
        return []
    margin = loudness(audio)
    edges = np.flatnonzero(np.diff(margin > 0, prepend=False, append=False)).reshape(-1, 2)
    stretches = Timeline.of(0, *edges.T).bridged(12)
    return [(a * HOP, b * HOP) for _, a, b in stretches if b - a >= 8 and margin[a:b].max() > 12]


def silero_speech(audio: np.ndarray, **options: float) -> list[tuple[int, int]]:
    """Starts and ends in samples of 16 kHz audio. `options` are those of `get_speech_timestamps`."""
    import silero_vad
    import torch

    # The model carries state from frame to frame, so each thread needs its own.
    if not hasattr(_models, "silero"):
        warnings.filterwarnings("ignore", "`torch.jit.load` is deprecated")
        _models.silero = silero_vad.load_silero_vad()
    found = silero_vad.get_speech_timestamps(
        torch.from_numpy(audio), _models.silero, **{"speech_pad_ms": 0} | options
    )
    return [(stretch["start"], stretch["end"]) for stretch in found]
