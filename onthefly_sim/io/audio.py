"""Finding audio files, and decoding a whole file or lhotse cut."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.base.errors import DataError, with_torchaudio_remedy
from onthefly_sim.io.text import walk_files

AUDIO_ENDINGS = (
    *(".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".sph"),
    *(".aif", ".aiff", ".aifc", ".au", ".caf", ".w64", ".rf64"),
)


def find_audio_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The audio files under `folder` in name order, whatever the letter case. Hidden ones are skipped."""
    return list(walk_files(Path(folder).expanduser(), AUDIO_ENDINGS))


def decode_audio(source: Any, sample_rate: int | None = None) -> tuple[np.ndarray, int]:
    """A file, or a lhotse cut or recording, as float32 [channels, samples] and their rate.

    The audio is resampled when `sample_rate` is given, and never clipped.

    Raises:
        DataError: It is missing, cannot be decoded, or holds NaN or infinity.
    """
    import soundfile
    import soxr

    is_file = isinstance(source, str | os.PathLike)
    name = source if is_file else source.id
    if is_file and not Path(source).is_file():
        raise DataError(f"{name} does not exist")
    try:
        if is_file:
            frames, rate = soundfile.read(source, dtype="float32", always_2d=True)
        else:
            frames, rate = np.atleast_2d(source.load_audio()).T.astype(np.float32), source.sampling_rate
    except Exception as error:  # lhotse passes on whatever its backends raise.
        cause = with_torchaudio_remedy(str(error))
        raise DataError(f"{name} cannot be decoded ({cause}); convert it to WAV or FLAC") from None
    if not np.isfinite(frames).all():
        raise DataError(f"{name} holds NaN or infinite samples; remove or repair it")
    if sample_rate not in (None, rate) and len(frames):
        frames = soxr.resample(frames, rate, sample_rate)
    return np.ascontiguousarray(frames.T), sample_rate or rate
