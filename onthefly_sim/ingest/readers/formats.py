"""Picks a file's reader: by its ending, and for JSON by its keys."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.ingest.alignment import Alignment, UnknownFormat
from onthefly_sim.ingest.readers.ctm import read_ctm
from onthefly_sim.ingest.readers.lhotse_manifests import read_lhotse
from onthefly_sim.ingest.readers.librispeech import read_alignment_txt
from onthefly_sim.ingest.readers.mfa import read_mfa_csv, read_mfa_json
from onthefly_sim.ingest.readers.nemo import read_nemo
from onthefly_sim.ingest.readers.rttm import read_speech_segments
from onthefly_sim.ingest.readers.textgrid import read_textgrid
from onthefly_sim.ingest.readers.whisper import read_whisper
from onthefly_sim.io.text import json_records

Reader = Callable[[Path], Iterable[Alignment]]


def _read_json(path: Path) -> Iterator[Alignment]:
    first: Any = next(json_records(path), (0, None))[1]
    keys = first.keys() if isinstance(first, dict) else set()
    name = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    if "audio_filepath" in keys:
        return read_nemo(path)
    if "id" in keys and keys & {"sources", "recording_id", "supervisions", "tracks"}:
        return read_lhotse(path)
    if "tiers" in keys:
        return read_mfa_json(name, first)
    if keys & {"segments", "chunks"} or {"text", "words"} <= keys:
        return read_whisper(name, first)
    raise UnknownFormat("it is not JSON from lhotse, NeMo, MFA, Whisper or WhisperX")


MANIFEST_ENDINGS = (".json", ".jsonl", ".json.gz", ".jsonl.gz")
READERS: dict[str, Reader] = {
    ".textgrid": read_textgrid,
    ".csv": read_mfa_csv,
    "alignment.txt": read_alignment_txt,
    **dict.fromkeys((".ctm", ".ctm.gz"), read_ctm),
    **dict.fromkeys((".rttm", ".rttm.gz"), read_speech_segments),
    **dict.fromkeys(MANIFEST_ENDINGS, _read_json),
}


def with_own_readers(own: Mapping[str, Reader | str]) -> dict[str, Reader]:
    """`READERS` and the user's, which may be named as `module:function`. The longest ending comes first."""
    readers = READERS | {ending.lower(): _checked(_imported(reader)) for ending, reader in own.items()}
    return dict(sorted(readers.items(), key=lambda pair: -len(pair[0])))


def _imported(reader: Any) -> Reader:
    try:
        if not callable(reader):
            module, name = reader.split(":")
            reader = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"readers: {reader!r} cannot be loaded ({error}); give `module:function`") from None
    return reader


def _checked(reader: Reader) -> Reader:
    def read(path: Path) -> Iterator[Alignment]:
        for alignment in reader(path):
            if not isinstance(alignment, Alignment):
                raise ConfigError(f"readers: got a {type(alignment).__name__}; yield `ots.Alignment`s")
            alignment.words = [
                (float(start), float(end), text.strip()) for start, end, text in alignment.words
            ]
            alignment.speaker = None if alignment.speaker is None else str(alignment.speaker)
            yield alignment

    return read


def reader_for(path: Path, readers: Mapping[str, Reader]) -> Reader | None:
    name = f".{path.name.lower()}"
    return next((reader for ending, reader in readers.items() if name.endswith(ending)), None)


def read_alignments(path: Path, reader: Reader | None = None) -> Iterator[Alignment]:
    """The alignments in a file, by default of any built-in format.

    Raises:
        ValueError: Says what is wrong with the file, possibly after some alignments.
    """
    if not (reader := reader or reader_for(path, READERS)):
        raise ValueError(f"its format is unknown; use one of {', '.join(READERS)}, or give a --reader")
    try:
        for alignment in reader(path):
            alignment.origin = str(path)
            yield alignment
    except UnicodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    except KeyError as error:
        raise ValueError(f"an entry has no {error}") from None
    except (OSError, TypeError, AttributeError, IndexError, AssertionError, csv.Error) as error:
        raise ValueError(f"it is damaged or wrongly laid out ({error})") from None
