"""One session's audio, and its bytes as WAV or FLAC."""

from __future__ import annotations

import io
import wave
from typing import BinaryIO, Literal

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.io.audio_buffer import FULL_SCALE

AudioFormat = Literal["wav", "flac", "float"]
SUFFIXES = {"wav": ".wav", "flac": ".flac", "float": ".wav"}
FLAC_MOST_CHANNELS = 8
WAV_MOST_BYTES = 2**32 - 64
# Blocks stay in the processor's cache, and cost the kernel less than one large write.
BLOCK_FRAMES = 2**15


def fits_16_bits(signal: np.ndarray) -> bool:
    """A mix always does. A stem can be louder than the mix, where others cancel it."""
    return bool(signal.min() >= -1 and signal.max() <= 1 - 1 / FULL_SCALE)


def write_audio(file: BinaryIO, signal: np.ndarray, sample_rate: int, audio_format: AudioFormat) -> None:
    """`signal` is float32 [samples] or [channels, samples]. Equal signals give equal bytes."""
    frames = np.atleast_2d(signal).T
    if audio_format == "flac":
        import soundfile

        # In memory first, because libsndfile would hide why a write failed.
        encoded = io.BytesIO()
        soundfile.write(encoded, _in_16_bits(frames), sample_rate, format="FLAC", compression_level=0.25)
        file.write(encoded.getbuffer())
    elif audio_format == "wav" and 2 * frames.size <= WAV_MOST_BYTES:
        with wave.open(file, "wb") as wav:
            wav.setparams((frames.shape[1], 2, sample_rate, len(frames), "NONE", ""))
            for start in range(0, len(frames), BLOCK_FRAMES):
                wav.writeframesraw(_in_16_bits(frames[start : start + BLOCK_FRAMES]).data)
    else:
        # It has floats and RF64, which the wave module lacks.
        from scipy.io import wavfile

        wavfile.write(file, sample_rate, frames if audio_format == "float" else _in_16_bits(frames))


def _in_16_bits(frames: np.ndarray) -> np.ndarray:
    rounded = np.empty(frames.shape, np.int16)
    _quantise(np.ascontiguousarray(frames).reshape(-1), rounded.reshape(-1))
    return rounded


@kernel
def _quantise(signal: np.ndarray, out: np.ndarray) -> None:
    scale = np.float32(FULL_SCALE)
    for at in range(len(signal)):
        out[at] = np.int32(np.rint(signal[at] * scale))
