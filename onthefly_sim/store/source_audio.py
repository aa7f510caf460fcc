"""From a stretch of a source file to a store's samples. `prepare` and index-only stores share it."""

from __future__ import annotations

import math
import os
from functools import cache
from typing import Any

import numpy as np

from onthefly_sim.io.audio_buffer import FULL_SCALE
from onthefly_sim.store.writer import file_checksum

# Seconds that a lossy decoder needs after a seek to give what it gives when playing through.
_RUN_UP = {"MPEG_LAYER_III": 1.0, "MPEG_LAYER_II": 0.2, "MPEG_LAYER_I": 0.2, "OPUS": 1.0}
_RESAMPLER_REACH = 400
# The MP3 decoder prints harmless errors after a seek, so short distances are played through.
_MP3_PLAYED_SECONDS = 30


def open_audio(path: str) -> Any:
    """The file as a `soundfile.SoundFile`, to be read with `read_frames`."""
    return _sound_file_class()(path if os.name == "nt" else os.fsencode(path))


@cache
def _sound_file_class() -> type:
    import soundfile

    class SoundFile(soundfile.SoundFile):
        def seekable(self) -> bool:
            # Otherwise each read ends with a seek to where it already is, which restarts the decoder.
            return False

    return SoundFile


def read_frames(file: Any, start: int, stop: int, rate: int, dtype: str = "float32") -> np.ndarray:
    """[samples, channels]: `start` to `stop` of an open file, counted and delivered at `rate`.

    Fewer come back where the file ends early.
    """
    native = file.samplerate
    margin = 0 if native == rate else _RESAMPLER_REACH * math.ceil(rate / native)
    # Starting where a sample of each rate coincide, every read resamples on the same grid.
    period = rate // math.gcd(native, rate)
    first = max(0, start - margin - round(_RUN_UP.get(file.subtype, 0) * rate)) // period * period
    _go_to(file, first * native // rate)
    count = min(math.ceil((stop + margin - first) * native / rate), file.frames - first * native // rate)
    frames = file.read(count, dtype=dtype, always_2d=True)
    if native != rate:
        import soxr

        frames = soxr.resample(frames, native, rate)
    return frames[start - first : stop - first]


def _go_to(file: Any, position: int) -> None:
    ahead = position - file.tell()
    if file.subtype == "MPEG_LAYER_III" and 0 < ahead < _MP3_PLAYED_SECONDS * file.samplerate:
        file.read(ahead, dtype="float32", always_2d=True)
    elif ahead:
        file.seek(position)


def quantise(audio: np.ndarray, gain: float) -> np.ndarray:
    """float32 `audio` times `gain`, as int16."""
    scaled = audio * np.float32(gain * FULL_SCALE)
    if scaled.max() > FULL_SCALE - 1 or scaled.min() < -FULL_SCALE:
        scaled = scaled.clip(-FULL_SCALE, FULL_SCALE - 1)
    return np.rint(scaled, out=scaled).astype(np.int16)


def file_marks(path: str) -> tuple[int, int, int]:
    """What an index-only store remembers of a file: its size, time of change and checksum."""
    status = os.stat(path)  # noqa: PTH116
    return status.st_size, status.st_mtime_ns, file_checksum(path)
