"""The one audio reader, for files, encoded bytes, and whatever lhotse loads."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.base.errors import DataError, with_audio_backend_remedy
from onthefly_sim.io.flac import first_sample_number
from onthefly_sim.io.text import walk_files

AUDIO_ENDINGS = (
    *(".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".sph"),
    *(".aif", ".aiff", ".aifc", ".au", ".caf", ".w64", ".rf64"),
)
# Seconds that a lossy decoder needs after a seek to give what it gives when playing through.
_PREROLL = {"MPEG_LAYER_III": 1.0, "MPEG_LAYER_II": 0.2, "MPEG_LAYER_I": 0.2, "OPUS": 1.0}
_RESAMPLER_MARGIN = 400
# The MP3 decoder prints harmless errors after a seek, so short distances are played through.
_MP3_PLAYED_SECONDS = 30
_UNKNOWN_LENGTH = 2**62


class AudioError(DataError):
    """Audio is missing or cannot be decoded. `cause` is the decoder's own account."""

    cause = ""


@dataclass(frozen=True)
class EncodedAudio:
    """The bytes of an audio file, held in memory."""

    id: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Excerpt:
    """Samples [start, stop) of a file or lhotse cut.

    Attributes:
        subtype: The sample format, as soundfile names it; empty for a cut.
    """

    origin: Any
    sampling_rate: int
    start: int
    stop: int
    subtype: str = ""

    @classmethod
    def whole(cls, origin: Any) -> Excerpt:
        """All of a `Path` or cut, from its header alone."""
        with AudioReader(origin) as reader:
            return cls(origin, reader.sample_rate, 0, reader.length, reader.subtype)

    @property
    def id(self) -> str:
        return _name(self.origin)

    @property
    def seconds(self) -> float:
        return (self.stop - self.start) / self.sampling_rate

    def part(self, start: int, stop: int) -> Excerpt:
        """Other samples of the same origin."""
        return Excerpt(self.origin, self.sampling_rate, start, stop, self.subtype)

    def split(self, longest: float) -> Iterator[Excerpt]:
        """Equal parts of at most `longest` seconds."""
        edges = np.linspace(self.start, self.stop, math.ceil(self.seconds / longest) + 1).round().astype(int)
        return map(self.part, edges[:-1].tolist(), edges[1:].tolist())


class AudioReader:
    """Reads any stretch of a path, `EncodedAudio`, `Excerpt`, or lhotse recording or cut, at any rate.

    Attributes:
        length: Samples at its own `sample_rate`.
        subtype: As in `Excerpt`.

    Raises:
        AudioError: On opening or reading.
    """

    def __init__(self, source: Any) -> None:
        self._origin = origin = source.origin if isinstance(source, Excerpt) else source
        self._file: Any = None
        self._start = self._position = self._first_number = 0
        if isinstance(origin, str | os.PathLike | EncodedAudio):
            try:
                self._open()
            except (RuntimeError, OSError) as error:
                raise self._failure(error) from None
        else:
            self.sample_rate, self.length = origin.sampling_rate, origin.num_samples
            self.channels, self.subtype = origin.num_channels, ""
        if isinstance(source, Excerpt):
            self._start, self.length = source.start, min(source.stop, self.length) - source.start

    def _open(self) -> None:
        origin = self._origin
        file = self._file = _sound_file(origin)
        self.sample_rate, self.length = file.samplerate, file.frames
        self.channels, self.subtype = file.channels, file.subtype
        # Cutting without re-encoding (`ffmpeg -c copy`) keeps the original's sample numbers and length.
        if file.format == "FLAC":
            in_memory = isinstance(origin, EncodedAudio)
            with io.BytesIO(origin.data) if in_memory else open(origin, "rb", buffering=0) as raw:  # noqa: PTH123
                self._first_number = first_sample_number(raw)
            if self._first_number or self.length > _UNKNOWN_LENGTH:
                count = _count_samples.__wrapped__ if in_memory else _count_samples
                self.length = count(origin, None if in_memory else Path(origin).stat().st_mtime_ns)
        elif self.subtype == "VORBIS" and self.length:
            played = file.read(min(self.length, 8192))
            self._position = -1
            try:
                file.seek(0)
                is_whole = np.allclose(played, file.read(len(played)), atol=1e-5)
            except RuntimeError:
                is_whole = False
            if not is_whole:
                raise RuntimeError("it was cut without re-encoding, so its times are ambiguous")

    def read(self, start: int, stop: int, rate: int | None = None, dtype: str = "float32") -> np.ndarray:
        """[samples, channels]: `start` to `stop`, counted and delivered at `rate`. Fewer where it ends."""
        own = self.sample_rate
        rate = rate or own
        margin = 0 if own == rate else _RESAMPLER_MARGIN * math.ceil(rate / own)
        # Starting where a sample of each rate coincide, every read resamples on the same grid.
        up = rate // math.gcd(own, rate)
        first = max(0, start - margin - round(_PREROLL.get(self.subtype, 0) * rate)) // up * up
        position = first * own // rate
        count = min(math.ceil((stop + margin - first) * own / rate), self.length - position)
        if count <= 0:
            return np.empty((0, self.channels), dtype)
        try:
            frames = (self._from_file if self.subtype else self._from_lhotse)(
                self._start + position, count, dtype
            )
        except Exception as error:  # lhotse passes on whatever its backends raise.
            raise self._failure(error) from None
        if own != rate and len(frames):
            import soxr

            frames = soxr.resample(frames, own, rate)
        return frames[start - first : stop - first]

    def _from_file(self, position: int, count: int, dtype: str) -> np.ndarray:
        ahead = position - self._position
        if self.subtype == "MPEG_LAYER_III" and 0 < ahead < _MP3_PLAYED_SECONDS * self.sample_rate:
            self._file.read(ahead, dtype="float32", always_2d=True)
        elif ahead:
            if self.subtype == "VORBIS":
                # After a read, libsndfile often seeks to the wrong sample.
                self._file.close()
                self._file = _sound_file(self._origin)
            self._file.seek(self._first_number + position)
        frames = self._file.read(count, dtype=dtype, always_2d=True)
        self._position = position + len(frames)
        return frames

    def _from_lhotse(self, position: int, count: int, dtype: str) -> np.ndarray:
        origin, times = (
            self._origin,
            {"offset": position / self.sample_rate, "duration": count / self.sample_rate},
        )
        is_cut = hasattr(origin, "supervisions")
        audio = (
            origin.truncate(**times, preserve_id=True).load_audio() if is_cut else origin.load_audio(**times)
        )
        return np.atleast_2d(audio).T.astype(dtype)

    def _failure(self, error: Exception) -> AudioError:
        self.close()
        name, cause = _name(self._origin), with_audio_backend_remedy(getattr(error, "error_string", error))
        is_missing = isinstance(self._origin, str | os.PathLike) and not Path(name).is_file()
        failure = AudioError(
            f"{name} does not exist"
            if is_missing
            else f"{name} cannot be decoded ({cause}); remove it, or convert it to WAV or FLAC"
        )
        failure.cause = cause
        return failure

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def __enter__(self) -> AudioReader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def find_audio_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The audio files under `folder` in name order, whatever the letter case. Hidden ones are skipped."""
    return list(walk_files(Path(folder).expanduser(), AUDIO_ENDINGS))


def decode_audio(source: Any, sample_rate: int | None = None) -> tuple[np.ndarray, int]:
    """All that an `AudioReader` reads of `source`, as float32 [channels, samples], and their rate.

    The audio is resampled when `sample_rate` is given, and never clipped.

    Raises:
        DataError: It is missing, cannot be decoded, or holds NaN or infinity.
    """
    with AudioReader(source) as reader:
        rate = sample_rate or reader.sample_rate
        frames = reader.read(0, math.ceil(reader.length * rate / reader.sample_rate), rate)
    if not np.isfinite(frames).all():
        raise DataError(f"{_name(source)} holds NaN or infinite samples; remove or repair it")
    return np.ascontiguousarray(frames.T), rate


def _name(source: Any) -> str:
    return str(source if isinstance(source, str | os.PathLike) else source.id)


def _sound_file(origin: Any) -> Any:
    if isinstance(origin, EncodedAudio):
        return _sound_file_class()(io.BytesIO(origin.data))
    return _sound_file_class()(os.fspath(origin) if os.name == "nt" else os.fsencode(origin))


@cache
def _sound_file_class() -> type:
    import soundfile

    class SoundFile(soundfile.SoundFile):
        def seekable(self) -> bool:
            # Otherwise each read ends with a seek to where it already is, which restarts the decoder.
            return False

    return SoundFile


@lru_cache(maxsize=1024)
def _count_samples(origin: Any, modified: int | None) -> int:
    """By decoding it all. `modified` only keeps the cache from outliving the file."""
    with _sound_file(origin) as file:
        return sum(iter(lambda: len(file.read(1 << 18, dtype="int16")), 0))
