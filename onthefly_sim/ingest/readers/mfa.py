"""The Montreal Forced Aligner's JSON and CSV outputs."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onthefly_sim.ingest.alignment import Alignment, UnknownFormat
from onthefly_sim.ingest.readers.tiers import holds_no_speech_labels, holds_phrases, read_tiers
from onthefly_sim.io.speaker_labels import is_placeholder
from onthefly_sim.io.text import content_lines, parse_seconds


def read_mfa_json(recording: str, document: dict[str, Any]) -> Iterator[Alignment]:
    tiers = [
        (name, [(float(start), float(end), label.strip()) for start, end, label in tier["entries"]])
        for name, tier in document["tiers"].items()
        if tier.get("type", "interval").lower().startswith("interval")
    ]
    return read_tiers(recording, tiers)


def read_mfa_csv(path: Path) -> Iterator[Alignment]:
    """Columns Begin, End and Label, with Type and Speaker if present, under any title rows."""
    # A row may begin with `;` or a spreadsheet's `#REF!`, so comments are told by their cells.
    lines = content_lines(path, comments="")
    header, delimiter = _find_header(lines)
    speakers: dict[str, Alignment] = {}
    for number, line in lines:
        cells = _cells(line, delimiter)
        row = dict(zip(header, cells, strict=False))
        is_comment = (line[0] in "#;" and len(cells) < len(header)) or line.startswith("# ")
        if is_comment or not any(cells) or [cell.lower() for cell in cells] == header:
            continue
        try:
            if any(cells[len(header) :]) or len(cells) <= max(i for i, name in enumerate(header) if name):
                raise ValueError(f"it has {len(cells)} cells for {len(header)} columns")
            word = parse_seconds(row["begin"]), parse_seconds(row["end"]), row["label"]
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        kind = row.get("type", "words")
        # With --include_original_text, MFA adds a row for each utterance.
        if not holds_no_speech_labels(kind) and not holds_phrases(kind):
            if not kind.lower().endswith(("word", "words")):
                raise ValueError(f"line {number}: its Type is {kind!r}; expected `words` or `phones`")
            speaker = row.get("speaker", "")
            if speaker not in speakers:
                speakers[speaker] = Alignment(path.stem, [], speaker or None, local=is_placeholder(speaker))
            speakers[speaker].words.append(word)
    if not speakers:
        raise ValueError("it has no rows whose Type is `words`")
    return iter(speakers.values())


def _find_header(lines: Iterator[tuple[int, str]]) -> tuple[list[str], str]:
    for number, line in lines:
        for delimiter in ",;\t|":
            header = _cells(line.lower(), delimiter)
            if {"begin", "end", "label"} <= set(header):
                return header, delimiter
        if number > 20:
            break
    raise UnknownFormat("it has no header with MFA's columns Begin, End and Label")


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
