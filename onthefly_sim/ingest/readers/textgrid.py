"""Praat TextGrids, long or short, in UTF-8 or UTF-16."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from onthefly_sim.ingest.alignment import Alignment
from onthefly_sim.ingest.readers.tiers import holds_no_speech_labels, read_tiers

_LONG_TIER = re.compile(r"(?=item ?\[\d)")
_TIER_NAME = re.compile(r'name ?= ?"(.*)"')
_ODD_TIME = re.compile(r"(xm(?:in|ax) ?= ?)(-[\d.]+(?:e[-+]?\d+)?|[\d.]+e[-+]?\d+)")


def read_textgrid(path: Path) -> Iterator[Alignment]:
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    try:
        grid = parseTextgridStr(_as_praatio_expects(path.read_bytes()), includeEmptyIntervals=True)
    except (PraatioException, IndexError):
        raise ValueError("it is not a whole TextGrid in one of Praat's text formats") from None
    tiers = [
        (
            tier["name"],
            [(float(start), float(end), " ".join(label.split())) for start, end, label in tier["entries"]],
        )
        for tier in grid["tiers"]
        if tier["class"] == "IntervalTier"
    ]
    # A file that was cut short still parses, so only the stretch that its intervals cover counts.
    end = max((end for _, entries in tiers for _, end, _ in entries), default=0.0)
    return read_tiers(path.stem, tiers, end)


def _as_praatio_expects(data: bytes) -> str:
    # Praat itself writes UTF-16, with a BOM, as soon as a label is not ASCII.
    text = data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    # Phones are most of a file, and parsing them would take longer than decoding the audio.
    text = "".join(
        part
        for part in _LONG_TIER.split(text)
        if not ((name := _TIER_NAME.search(part)) and holds_no_speech_labels(name[1]))
    )
    # praatio drops minus signs, refuses exponents, and counts the lines of the header.
    text = _ODD_TIME.sub(lambda time: f"{time[1]}{max(0.0, float(time[2])):.9f}", text.replace("\t", " "))
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] not in "!#"]
    return "\n".join([*lines[:2], "", *lines[2:], ""])
