"""Decodes recorded noise to a buffer, without its digital silence and DC."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soxr

from onthefly_sim.acoustics.noise_set import NoiseClip, write_clips
from onthefly_sim.base.errors import DataError
from onthefly_sim.base.threads import map_on_threads
from onthefly_sim.io.audio import Excerpt, decode_audio
from onthefly_sim.io.audio_buffer import FULL_SCALE
from onthefly_sim.io.audio_sources import AudioSource, report_left_out
from onthefly_sim.io.cache import digest
from onthefly_sim.io.ragged import write_index

_LONGEST_CLIP_SECONDS = 120
_SILENCE_SECONDS = 0.005
_JOIN_FADE_SECONDS = 0.002


def build_recorded(folder: Path, source: AudioSource, sample_rate: int) -> None:
    """Fill `folder` with the clips of every recording in `source`."""
    recordings = source.excerpts()
    parts = [part for recording in recordings for part in recording.split(_LONGEST_CLIP_SECONDS)]
    checksums, heard = [], set()

    def clips() -> Iterator[NoiseClip]:
        decoded = map_on_threads(
            lambda part: _decode(part, sample_rate), parts, f"Decoding {source.path.name}"
        )
        for part, (clip, checksum) in zip(parts, decoded, strict=True):
            if clip is not None:
                checksums.append(checksum)
                heard.add(part.id)
                yield clip

    index = write_clips(folder, clips(), sample_rate)
    if not heard:
        raise DataError(f"every recording in {source.path} is silent; give noise that can be heard")
    report_left_out([recording.id for recording in recordings if recording.id not in heard], "silent")
    write_index(folder, fingerprint=digest([sample_rate, checksums]), **index)


def _decode(part: Excerpt, sample_rate: int) -> tuple[NoiseClip | None, str]:
    """The clip, None if silent, and a checksum from before resampling, whose last bits vary by machine."""
    channels, rate = decode_audio(part)
    if not channels.size:
        return None, ""
    # A downmix could cancel, or colour the sound.
    audio = channels[channels.var(axis=1).argmax()]
    checksum = hashlib.sha256(audio.data).hexdigest()
    audio = without_silence(audio, rate)
    if rate != sample_rate and len(audio):
        audio = soxr.resample(audio, rate, sample_rate)
    return NoiseClip.from_audio(audio, sample_rate) if len(audio) > 1 and np.ptp(audio) else None, checksum


def without_silence(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """The spans of `audio` that move, each without its DC, joined with short fades. May be empty."""
    if not np.ptp(audio):
        return audio[:0]
    audio = audio / np.ptp(audio)
    still = np.abs(np.diff(audio)) < 0.5 / FULL_SCALE
    runs = np.flatnonzero(np.diff(still, prepend=False, append=False)).reshape(-1, 2)
    silences = runs[runs[:, 1] - runs[:, 0] >= _SILENCE_SECONDS * sample_rate] + [0, 1]
    sounds = [audio[:0]]
    for start, stop in np.r_[0, silences.ravel(), len(audio)].reshape(-1, 2).tolist():
        if stop > start:
            sound = audio[start:stop] - audio[start:stop].mean()
            fade = min(round(_JOIN_FADE_SECONDS * sample_rate), len(sound) // 4)
            rise = np.linspace(0, 1, fade + 2)[1:-1]
            sound[:fade] *= rise if start else 1
            sound[len(sound) - fade :] *= rise[::-1] if stop < len(audio) else 1
            sounds.append(sound)
    return np.concatenate(sounds)
