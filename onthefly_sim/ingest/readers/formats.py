"""Tells the formats apart: by the file's ending, and for JSON by its keys."""

import csv
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from onthefly_sim.ingest.alignment import Alignment
from onthefly_sim.ingest.readers.ctm import read_ctm
from onthefly_sim.ingest.readers.lhotse_manifests import read_lhotse_dicts, read_lhotse_lines
from onthefly_sim.ingest.readers.librispeech import read_alignment_txt
from onthefly_sim.ingest.readers.mfa import read_mfa_csv, read_mfa_json
from onthefly_sim.ingest.readers.nemo import read_nemo_entry, read_nemo_manifest
from onthefly_sim.ingest.readers.segments import read_segments
from onthefly_sim.ingest.readers.textgrid import read_textgrid
from onthefly_sim.ingest.readers.whisper import read_whisper
from onthefly_sim.io.text import content_lines


def _read_json(path: Path) -> Iterator[Alignment]:
    first: Any = None
    with suppress(json.JSONDecodeError, StopIteration):
        first = json.loads(next(content_lines(path))[1])
    if _is_nemo(first):
        return read_nemo_manifest(path)
    if _is_lhotse(first):
        return read_lhotse_lines(path)
    lines = dict(content_lines(path))
    try:
        # Skipped lines stay as empty ones, so that an error names the right line.
        document = json.loads("\n".join(lines.get(i, "") for i in range(1, max(lines, default=0) + 1)))
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: it is not valid JSON ({error.msg})") from None
    name = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    if isinstance(document, dict) and "tiers" in document:
        return read_mfa_json(name, document)
    if isinstance(document, dict) and "segments" in document:
        return read_whisper(name, document)
    items = document if isinstance(document, list) else [document]
    if items and _is_nemo(items[0]):
        return map(read_nemo_entry, items, range(len(items)))
    if items and _is_lhotse(items[0]):
        return read_lhotse_dicts(items)
    raise ValueError("it is not JSON from lhotse, NeMo, MFA, Whisper or WhisperX")


def _is_nemo(item: Any) -> bool:
    return isinstance(item, dict) and "audio_filepath" in item


def _is_lhotse(item: Any) -> bool:
    keys = ("sources", "recording_id", "supervisions", "tracks")
    return isinstance(item, dict) and "id" in item and any(key in item for key in keys)


MANIFEST_ENDINGS = (".json", ".jsonl", ".json.gz", ".jsonl.gz")
READERS: dict[str, Callable[[Path], Iterator[Alignment]]] = {
    ".textgrid": read_textgrid,
    ".csv": read_mfa_csv,
    "alignment.txt": read_alignment_txt,
    **dict.fromkeys((".ctm", ".ctm.gz"), read_ctm),
    **dict.fromkeys((".rttm", ".rttm.gz"), read_segments),
    **dict.fromkeys(MANIFEST_ENDINGS, _read_json),
}


def read_alignments(path: Path) -> Iterator[Alignment]:
    """The alignments in a file of any known format.

    Raises:
        ValueError: Says what is wrong with the file, possibly after some alignments.
    """
    # Kaldi calls its output plain `ctm`.
    name = f".{path.name.lower()}"
    reader = next((reader for ending, reader in READERS.items() if name.endswith(ending)), None)
    if reader is None:
        raise ValueError(f"its format is unknown; the known endings are {', '.join(READERS)}")
    try:
        for alignment in reader(path):
            alignment.origin = str(path)
            yield alignment
    except UnicodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    except KeyError as error:
        raise ValueError(f"an entry has no {error}") from None
    except (OSError, EOFError, TypeError, AttributeError, AssertionError, csv.Error, zlib.error) as error:
        raise ValueError(f"it is damaged or wrongly laid out ({error})") from None
