"""The one reader of lhotse manifests, and where the audio of their recordings lies."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import DataError
from onthefly_sim.io.audio import AUDIO_ENDINGS, AudioError, AudioReader, EncodedAudio
from onthefly_sim.io.text import json_records


def is_shar(folder: Path) -> bool:
    return any(folder.glob("cuts.*.jsonl*")) and any(folder.glob("recording.*.tar"))


def read_manifest(path: Path) -> Iterator[tuple[int, Any]]:
    """Each cut, recording or supervision with its line's number. A bad one comes as a `ValueError`.

    `path` is JSON, JSON lines or YAML, or a Shar folder.
    """
    import lhotse
    from lhotse.serialization import deserialize_item

    if path.is_dir() or ".yaml" in path.suffixes:
        try:
            yield from enumerate(
                lhotse.CutSet.from_shar(in_dir=path) if path.is_dir() else lhotse.load_manifest(path), 1
            )
        except Exception as error:  # lhotse passes on whatever its parsers raise.
            raise DataError(f"{path} cannot be read by lhotse ({error}); write it again") from None
        return
    for number, record in json_records(path):
        try:
            item: Any = record if isinstance(record, ValueError) else deserialize_item(record)
            for timed in (item, *getattr(item, "supervisions", ())):
                start, duration = getattr(timed, "start", 0), getattr(timed, "duration", 0)
                if not all(isinstance(time, Real) and math.isfinite(time) for time in (start, duration)):
                    raise ValueError(f"{timed.id} has start {start!r} and duration {duration!r}")
        except (ValueError, TypeError, KeyError, AssertionError, AttributeError) as error:
            item = ValueError(error)
        yield number, item


def read_cuts(manifest: Path) -> list[Any]:
    """The cuts of a manifest. Recordings become cuts of their whole length."""
    if not manifest.exists():
        raise DataError(f"{manifest} does not exist; give a manifest of cuts or recordings")
    cuts = []
    for number, item in read_manifest(manifest):
        cuts.append(item.to_cut() if hasattr(item, "sources") else item)
        if not getattr(cuts[-1], "has_recording", False):
            cause = item if isinstance(item, ValueError) else "an item has no audio"
            raise DataError(
                f"{manifest}:{number} is not usable as lhotse cuts or recordings ({cause}); write it again"
            )
    if not cuts:
        raise DataError(f"{manifest} is empty; give a manifest of cuts or recordings")
    return cuts


def channels_of(item: Any) -> list[int]:
    """Of a cut or supervision."""
    return list(item.channel) if isinstance(item.channel, list | tuple) else [item.channel]


def plain_source(recording: Any, channels: Sequence[int]) -> tuple[str | EncodedAudio, list[int]] | None:
    """The file or bytes that hold these channels as they are, and their places in it.

    None if it takes lhotse to load them.
    """
    source, *others = [source for source in recording.sources if set(channels) & set(source.channels)]
    if others or recording.transforms or source.type not in ("file", "memory"):
        return None
    plain = EncodedAudio(recording.id, source.source) if source.type == "memory" else str(source.source)
    return None if needs_lhotse(plain) else (plain, [source.channels.index(channel) for channel in channels])


def needs_lhotse(audio: str | EncodedAudio) -> bool:
    """Whether it is in a format that libsndfile lacks, such as AAC or compressed SPHERE."""
    name = audio.lower() if isinstance(audio, str) else ""
    if not name.endswith(AUDIO_ENDINGS) or name.endswith(".sph"):
        try:
            AudioReader(audio).close()
        except AudioError:
            return True
    return False
