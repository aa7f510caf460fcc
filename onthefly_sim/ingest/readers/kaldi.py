"""Kaldi data folders: `wav.scp`, and if present `segments`, `utt2spk`, `text` and `reco2file_and_channel`."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath

from onthefly_sim.ingest.alignment import Alignment
from onthefly_sim.io.audio import AUDIO_ENDINGS
from onthefly_sim.io.text import content_lines, parse_seconds

# The arguments, other than the file, with which each program only decodes, resamples or picks a channel.
_DECODERS = {
    "cat": "",
    "wav-copy": "-",
    "flac": r"-[cdsF]+|--(stdout|decode|(totally-)?silent)",
    "sph2pipe": r"-f \w+|-[pua]|-c [12]",
    "sox": r"-[trbec] ?[\w.-]+|-[DRGq]|-V\d?|-|rate( -\w)* \d+k?|channels 1|remix \d",
    "ffmpeg": r"-(f|ar|ab|ac|b:a|acodec|c:a|v|loglevel) \w+|-(i|y|vn|nostdin|hide_banner)|-|pipe:[01]?",
}
_CHANNEL = {"sph2pipe": r"-c (\d)", "sox": r"remix (\d)"}


def read_kaldi(wav_scp: Path) -> Iterator[Alignment]:
    """A turn for each utterance. Other files may refer to any recording or utterance by its id."""
    speakers, texts, sides = (
        _table(wav_scp.with_name(n)) for n in ("utt2spk", "text", "reco2file_and_channel")
    )
    recordings = {}
    for name, entry in _table(wav_scp).items():
        try:
            audio, channel = _file_and_channel(entry)
        except ValueError as error:
            yield Alignment(name, problem=f"{name}: {error}")
            continue
        # The two sides of a call become one recording.
        shared_name = name if channel is None else PurePath(audio).stem
        recording = recordings[name] = Alignment(
            shared_name, kind="turns", channel=channel, audio=audio, firm=True
        )
        if name in sides:
            recording.dialogue = sides[name].split()[0]
            yield replace(recording, alias=" ".join(sides[name].split()))
        yield replace(recording, alias=name)
    listed = wav_scp.with_name("segments")
    segments = _table(listed) if listed.exists() else {name: f"{name} 0 -1" for name in recordings}
    if recordings and not segments:
        raise ValueError("`segments` is empty; write it again, or delete it to use whole recordings")
    for name, entry in segments.items():
        try:
            source, first, last, *channel_field = entry.split()
            start, end = parse_seconds(first), parse_seconds(last)
            channel = int(channel_field[0]) if channel_field else None
        except ValueError:
            raise ValueError(
                f"`segments` has {name} {entry!r}; expected `utterance recording start end`"
            ) from None
        if source not in recordings:
            yield Alignment(source, problem=f"`segments` names {source}, which wav.scp does not give")
            continue
        turn = replace(recordings[source], speaker=speakers.get(name) or None, alias=name)
        turn.span = start, math.inf if end == -1 else end
        turn.words, turn.channel = [(*turn.span, texts.get(name, ""))], channel or turn.channel
        yield turn


def _table(path: Path) -> dict[str, str]:
    table: dict[str, str] = {}
    for number, line in content_lines(path) if path.is_file() else ():
        key, value = [*line.split(None, 1), ""][:2]
        if table.setdefault(key, value) != value:
            raise ValueError(f"line {number} of `{path.name}` lists {key} again; keep one line")
    return table


def _file_and_channel(entry: str) -> tuple[str, int | None]:
    """The file behind a path or a pipe. No command is run, so it must be one that only decodes that file."""
    remedy = "write the audio to files, or convert the folder with `lhotse kaldi import`"
    if not entry.endswith("|"):
        if not entry or re.search(r"\.ark:\d+$", entry):
            raise ValueError(f"{entry!r} is not an audio file; {remedy}")
        return entry, None
    files, channel = [], None
    for stage in entry.removesuffix("|").split("|"):
        program, *arguments = [word for word in shlex.split(stage) if not word.startswith("2>")] or [""]
        program = PurePath(program).name
        files += [
            word for word in arguments if word.lower().endswith((*AUDIO_ENDINGS, ".m4a", ".wv1", ".wv2"))
        ]
        options = "".join(f"{word} " for word in arguments if word not in files)
        if program not in _DECODERS or not re.fullmatch(f"(?:(?:{_DECODERS[program]}) )*", options):
            files.clear()
            break
        if program in _CHANNEL and (match := re.search(_CHANNEL[program], options)) and channel is None:
            channel = int(match[1]) - 1
    if len(files) != 1:
        raise ValueError(f"commands are not run, and {entry[:200]!r} does more than decode a file; {remedy}")
    return files[0], channel
