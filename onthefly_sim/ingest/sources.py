"""A recording's audio, whether it is a file or something that only lhotse can load."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from onthefly_sim.base.errors import with_torchaudio_remedy
from onthefly_sim.ingest.report import Reason, Unusable
from onthefly_sim.io.audio import AUDIO_ENDINGS
from onthefly_sim.store.source_audio import open_audio


def with_absolute_paths(audio: Any, folders: Sequence[Path]) -> Any:
    """A manifest's path or lhotse recording, with each path taken from the first folder that has it."""
    if isinstance(audio, str):
        found = next((folder for folder in folders if (folder / audio).exists()), folders[0])
        return os.path.normpath(found / audio)
    sources = [
        replace(source, source=with_absolute_paths(str(source.source), folders))
        if source.type == "file"
        else source
        for source in audio.sources
    ]
    return replace(audio, sources=sources)


def files_of(audio: Any) -> list[str]:
    return [audio] if isinstance(audio, str) else [s.source for s in audio.sources if s.type == "file"]


def identify(audio: Any) -> str:
    """Differs for different audio. lhotse keeps a recording's id when it copies or transforms it."""
    if isinstance(audio, str):
        return audio
    places = [zlib.crc32(s.source) if isinstance(s.source, bytes) else s.source for s in audio.sources]
    return " ".join(map(str, [*places, *(audio.transforms or ())]))


def describe(audio: Any) -> str:
    files = files_of(audio)
    return files[0] if len(files) == 1 else f"the recording {audio.id}"


def locate(audio: Any, channel: int | None) -> tuple[Any, int | None]:
    """The plain file that holds a lhotse channel, if one does, and the channel's place in the audio."""
    if isinstance(audio, str):
        return audio, channel
    if channel is not None and channel not in audio.channel_ids:
        raise Unusable(
            Reason.UNREADABLE, f"it names channel {channel}, and the audio has {audio.channel_ids}"
        )
    sources = [source for source in audio.sources if channel is None or channel in source.channels]
    source = sources[0]
    readable = len(sources) == 1 and source.type == "file" and source.source.lower().endswith(AUDIO_ENDINGS)
    # SPHERE files are often compressed in a way that only lhotse's tools read.
    if readable and not audio.transforms and not source.source.lower().endswith(".sph"):
        return source.source, None if channel is None else source.channels.index(channel)
    return audio, None if channel is None else audio.channel_ids.index(channel)


@contextmanager
def opened(audio: Any, already_open: Any = None) -> Iterator[Any]:
    """What `read_frames` reads. Failures to open or decode become `Unusable`."""
    try:
        if already_open is not None:
            yield already_open
        elif isinstance(audio, str):
            with open_audio(audio) as file:
                yield file
        else:
            yield _LhotseAudio(audio)
    except (RuntimeError, OSError) as error:
        if not all(Path(file).is_file() for file in files_of(audio)):
            raise Unusable(Reason.MISSING, "") from None
        raise Unusable(Reason.UNDECODABLE, str(getattr(error, "error_string", error))) from None


class _LhotseAudio:
    """The part of `soundfile.SoundFile` that we use, on a lhotse recording."""

    subtype = "FLOAT"

    def __init__(self, recording: Any) -> None:
        self._recording, self._position = recording, 0
        self.samplerate, self.frames = recording.sampling_rate, recording.num_samples
        self.channels = recording.num_channels

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self._position = position

    def read(self, frames: int, dtype: str, always_2d: bool) -> np.ndarray:
        start, self._position = self._position, min(self._position + frames, self.frames)
        try:
            audio = self._recording.load_audio(
                offset=start / self.samplerate, duration=(self._position - start) / self.samplerate
            )
        except Exception as error:  # lhotse passes on whatever its backends raise.
            cause = str(error).splitlines()[0] if str(error) else repr(error)
            raise RuntimeError(with_torchaudio_remedy(cause)) from None
        return audio.T.astype(dtype)
