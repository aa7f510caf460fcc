"""The published LibriSpeech `alignment.txt`: `id ",WORD,,WORD," "end,end,..."`, pauses as empty words."""

import re
from collections.abc import Iterator
from pathlib import Path

from onthefly_sim.ingest.alignment import Alignment, words_from_ends
from onthefly_sim.io.text import content_lines, parse_seconds

_LINE = re.compile(r'([^"]+?)\s+"(.*)"\s+"([^"]*)"')


def read_alignment_txt(path: Path) -> Iterator[Alignment]:
    for number, line in content_lines(path):
        try:
            if not (match := _LINE.fullmatch(line)):
                raise ValueError('expected `id "WORD,WORD" "end,end"`')
            ends = [parse_seconds(end) for end in match[3].split(",")]
            yield Alignment(match[1], words_from_ends(match[2].split(","), ends))
        except ValueError as error:
            yield Alignment(line.split()[0], problem=f"line {number}: {error}")
