"""One real recording as a buffer, decoded from its own file when it is read."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio import decode_audio
from onthefly_sim.io.audio_buffer import FULL_SCALE, PADDING
from onthefly_sim.io.audio_sources import Excerpt
from onthefly_sim.real.annotations import Annotated

_FINER_THAN_INT16 = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")
_FITS_INT16 = ("PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW")
_HEADROOM = 2.0
"""For what overshoots the samples of a file: lossy decoding, resampling and lhotse's mixing."""
_MARGIN_SECONDS = 0.05
_SCAN_SECONDS = 60


def describe(recording: Annotated) -> dict[str, Any]:
    """How to find a recording's audio again, as plain values."""
    audio = recording.audio
    origin = (
        str(audio.origin) if isinstance(audio.origin, Path) else audio.origin.drop_supervisions().to_dict()
    )
    try:
        json.dumps(origin)
    except TypeError:
        raise DataError(f"cut {audio.id} keeps data in memory; write it out with `save_audios`") from None
    return {
        "name": recording.name,
        "offset": recording.offset,
        "origin": origin,
        "stretch": [audio.sampling_rate, audio.start, audio.stop],
        "channels": recording.channels,
    }


def full_scale(audio: Excerpt) -> float:
    """The size of sample that the top of int16 should stand for. Only finer formats are read for it."""
    if audio.subtype not in _FINER_THAN_INT16:
        return 1.0 if audio.subtype in _FITS_INT16 else _HEADROOM
    peak = max(float(np.abs(decode_audio(part)[0]).max(initial=0)) for part in audio.split(_SCAN_SECONDS))
    # A power of two loses nothing of 16-bit audio that was saved in a wider format.
    return 2.0 ** math.frexp(peak)[1]


@dataclass(frozen=True)
class RecordingBuffer:
    """The mean of a recording's labelled channels at `sample_rate`, starting at sample `PADDING`.

    Attributes:
        description: What `describe` gave, as JSON.
        gain: Restores the original level of samples scaled to [-1, 1).
    """

    description: bytes
    sample_rate: int
    gain: float

    @classmethod
    def at_rate(cls, description: bytes, scale: float, own_rate: int, sample_rate: int) -> RecordingBuffer:
        return cls(description, sample_rate, scale if own_rate == sample_rate else scale * _HEADROOM)

    def read_into(self, out: np.ndarray, spans: np.ndarray) -> None:
        described = json.loads(self.description)
        audio = Excerpt(_origin(described["origin"]), *described["stretch"])
        for source, destination, length in spans.tolist():
            samples = self._decode(audio, described["channels"], source - PADDING, length)
            samples *= FULL_SCALE / self.gain
            out[destination : destination + length] = np.rint(samples, out=samples).clip(
                -FULL_SCALE, FULL_SCALE - 1
            )

    def _decode(self, audio: Excerpt, channels: list[int] | None, start: int, length: int) -> np.ndarray:
        """float32 [length] from sample `start` at the buffer's rate, zero outside the recording."""
        # Reading starts where the two rates share a sample, so the result has no fractional shift.
        common = math.gcd(audio.sampling_rate, self.sample_rate)
        own_step, step = audio.sampling_rate // common, self.sample_rate // common
        margin = 0 if own_step == step else round(_MARGIN_SECONDS * self.sample_rate)
        first, last = max(start - margin, 0) // step, -(-(start + length + margin) // step)
        part = audio.part(audio.start + first * own_step, min(audio.start + last * own_step, audio.stop))
        out = np.zeros(length, np.float32)
        if part.stop > part.start:
            rows, _ = decode_audio(part, self.sample_rate)
            if rows.shape[1] < part.seconds * self.sample_rate - margin - 1:
                raise DataError(
                    f"{audio.id} is shorter than when it was first opened; restore it, or start again"
                )
            # On a call each speaker may have a channel to themself, so none can be dropped.
            mono = (rows if channels is None else rows[channels]).mean(axis=0)
            before = max(-start, 0)
            mono = mono[start + before - first * step :][: length - before]
            out[before : before + len(mono)] = mono
        return out


def _origin(described: Any) -> Any:
    if isinstance(described, str):
        return Path(described)
    from lhotse.cut.set import deserialize_cut

    return deserialize_cut(described)
