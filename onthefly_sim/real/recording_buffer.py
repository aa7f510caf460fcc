"""One real recording as a buffer, decoded from its own file when it is read."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio import AudioReader, Excerpt, decode_audio
from onthefly_sim.io.audio_buffer import FULL_SCALE, PADDING
from onthefly_sim.real.annotations import Annotated

_FINER_THAN_INT16 = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")
_FITS_INT16 = ("PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW")
_HEADROOM = 2.0
"""For what overshoots the samples of a file: lossy decoding, resampling and lhotse's mixing."""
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
        first = max(start, 0)
        with AudioReader(audio) as reader:
            frames = reader.read(first, start + length, self.sample_rate)
        if first + len(frames) < min(start + length, audio.seconds * self.sample_rate) - 1:
            raise DataError(
                f"{audio.id} is shorter than when it was first opened; restore it, or start again"
            )
        if not np.isfinite(frames).all():
            raise DataError(f"{audio.id} holds NaN or infinite samples; remove or repair it")
        out = np.zeros(length, np.float32)
        # On a call each speaker may have a channel to themself, so none can be dropped.
        out[first - start :][: len(frames)] = frames[:, channels or slice(None)].mean(axis=1)
        return out


def _origin(described: Any) -> Any:
    if isinstance(described, str):
        return Path(described)
    from lhotse.cut.set import deserialize_cut

    return deserialize_cut(described)
