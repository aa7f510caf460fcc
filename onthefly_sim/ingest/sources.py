"""A recording's audio: a path, `EncodedAudio`, or a lhotse recording."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import with_audio_backend_remedy
from onthefly_sim.ingest.report import Reason, Unusable
from onthefly_sim.io.audio import AudioError, AudioReader, EncodedAudio
from onthefly_sim.io.manifests import needs_lhotse, plain_source


def is_lhotse(audio: Any) -> bool:
    return not isinstance(audio, str | EncodedAudio)


def with_absolute_paths(audio: Any, folders: Sequence[Path]) -> Any:
    """A manifest's audio, with each path taken from the first folder that has it."""
    if isinstance(audio, str):
        found = next((folder for folder in folders if (folder / audio).exists()), folders[0])
        return os.path.normpath(found / audio)
    if not is_lhotse(audio):
        return audio
    sources = [
        replace(source, source=with_absolute_paths(str(source.source), folders))
        if source.type == "file"
        else source
        for source in audio.sources
    ]
    return replace(audio, sources=sources)


def files_of(audio: Any) -> list[str]:
    if is_lhotse(audio):
        return [source.source for source in audio.sources if source.type == "file"]
    return [audio] if isinstance(audio, str) else []


def identify(audio: Any) -> str:
    """Differs for different audio. lhotse keeps a recording's id when it copies or transforms it."""
    if not is_lhotse(audio):
        return audio if isinstance(audio, str) else str(zlib.crc32(audio.data))
    places = [zlib.crc32(s.source) if isinstance(s.source, bytes) else s.source for s in audio.sources]
    return " ".join(map(str, [*places, *(audio.transforms or ())]))


def describe(audio: Any) -> str:
    files = files_of(audio)
    return files[0] if len(files) == 1 else f"the recording {audio.id}"


def locate(audio: Any, channel: int | None) -> tuple[Any, int | None]:
    """What to open for a channel, without lhotse if possible, and the channel's place in that."""
    if isinstance(audio, str) and needs_lhotse(audio) and Path(audio).is_file():
        from lhotse import Recording

        try:
            return Recording.from_file(audio), channel
        except Exception as error:  # lhotse passes on whatever its backends raise.
            raise Unusable(Reason.UNDECODABLE, with_audio_backend_remedy(error)) from None
    if not is_lhotse(audio):
        return audio, channel
    if channel is not None and channel not in audio.channel_ids:
        raise Unusable(
            Reason.UNREADABLE, f"it names channel {channel}, and the audio has {audio.channel_ids}"
        )
    channels = audio.channel_ids if channel is None else [channel]
    source, places = plain_source(audio, channels) or (audio, [audio.channel_ids.index(channels[0])])
    return source, None if channel is None else places[0]


@contextmanager
def opened(audio: Any, reader: AudioReader | None = None) -> Iterator[AudioReader]:
    """A reader, unless one is given. Failures to open or decode become `Unusable`."""
    try:
        if reader:
            yield reader
        else:
            with AudioReader(audio) as reader:
                yield reader
    except AudioError as error:
        if not all(Path(file).is_file() for file in files_of(audio)):
            raise Unusable(Reason.MISSING, "") from None
        raise Unusable(Reason.UNDECODABLE, error.cause) from None
