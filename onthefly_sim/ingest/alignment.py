"""What every alignment format is read into."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

Interval = tuple[float, float, str]
"""Start and end in seconds from the start of the recording, and the label."""

UNTIMED = "<untimed>"
"""Labels a stretch that holds a word whose own times are unknown."""

CUT_OFF = "<cut by the edge>"
"""Labels a word that lies partly outside the audio that may be used."""

_PAUSE = re.compile(r"|sil|sp|[<\[{(!](sil(ence)?|sp|eps|pause|blank|b|/?s)[>\]})]?", re.I)
_UNKNOWN = re.compile(r"[<\[](unk|unknown|oov)[>\]]", re.I)
_NOISE = re.compile(r"<.*>|\[.*\]|\{.*\}|\(.*\)|\+\+.*\+\+|\*.+\*|[^\w%&$€£+=@°]*|_+", re.S)
_SOUND = re.compile(r"[<\[{*+]+(.+?)[>\]}*+]+|\((laugh|breath|cough|sigh)[a-z]*\)", re.I)
# These marks stand for speech, which must not be played without a label.
_SPEECH_MARK = re.compile(
    "unint|inaud|unclear|indist|foreign|cross|overlap|spoken|spn|speech|bracketed|cut|untimed|hesit|fill"
    "|disf|anon|redact|pii|gap|skip|ignore|laughter-"
)
_SOUND_KINDS = {
    **dict.fromkeys(("laugh", "chuckl", "giggl"), "laughter"),
    **dict.fromkeys(("breath", "inhal", "exhal"), "breath"),
    **{kind: kind for kind in ("cough", "sigh", "sniff")},
}


class UnknownFormat(ValueError):
    """A file has a known ending, and is no alignment of any kind."""


@dataclass
class Alignment:
    """Labels of one speaker in one recording. A reader needs to give only the first two or three fields.

    Attributes:
        recording: The audio file's name, with or without its ending, or its id in a manifest.
        words: Start, end and label of each word, in seconds from the start of the recording.
        speaker: None leaves it to the `speakers` option.
        kind: What `words` holds: aligned `words`; stretches of `speech`, usable without word times; or
            `turns`, which say who speaks and what, and are too loose to use until they are aligned.
        local: The speaker's label, such as SPEAKER_00, means nothing outside this recording.
        firm: The format names speakers on purpose, as an RTTM does and the name of a tier may not.
        channel: A channel's number from 0, or a CTM or RTTM label that is yet to be interpreted.
        span: The seconds that were labelled. Audio outside may hold anything.
        audio: A path, `EncodedAudio` or lhotse recording, where the format names one.
        alias: A name by which other files may refer to `span`, counting their times from its start.
        problem: Why the recording's labels cannot be trusted.
        origin: The file that this was read from.
        dialogue, order: The conversation that it belongs to, and its place in that script. Alignments of
            one order, such as the headsets of a meeting, count as recorded at the same time.
    """

    recording: str
    words: list[Interval] = field(default_factory=list)
    speaker: str | None = None
    kind: Literal["words", "speech", "turns"] = "words"
    local: bool = False
    channel: int | str | None = None
    span: tuple[float, float] = (0.0, math.inf)
    audio: Any = None
    problem: str = ""
    origin: str = ""
    dialogue: str | None = None
    order: float = 0.0
    firm: bool = False
    alias: str = ""


@lru_cache(maxsize=1 << 14)
def label_kind(label: str) -> Literal["word", "pause", "noise"]:
    """Unknown words are speech. Other bracketed marks and bare punctuation are some other sound."""
    if _PAUSE.fullmatch(label):
        return "pause"
    return "noise" if _NOISE.fullmatch(label) and not _UNKNOWN.fullmatch(label) else "word"


def sound_kind(mark: str) -> str | None:
    """The name of the sound that a mark such as `[LAUGHS]` stands for; None if it may be speech."""
    match = _SOUND.fullmatch(mark)
    name = (match[1] or match[2]).strip().lower() if match else ""
    if not any(map(str.isalpha, name)) or _SPEECH_MARK.search(name):
        return None
    return next((kind for stem, kind in _SOUND_KINDS.items() if stem in name), name)


def script_place(fields: Mapping[str, Any], default_order: float = 0.0) -> dict[str, Any]:
    """The `dialogue` and `order` of an `Alignment`, from a manifest's or item's keys of those names."""
    dialogue, order = fields.get("dialogue"), fields.get("order")
    if dialogue is None or dialogue == "":
        return {}
    if not math.isfinite(order := float(default_order if order is None else order)):
        raise ValueError(f"its order is {order}; give a number")
    return {"dialogue": str(dialogue), "order": order}


def words_from_ends(labels: list[str], ends: list[float], offset: float = 0.0) -> list[Interval]:
    """Words from labels that follow each other without gaps, and the time at which each ends."""
    if len(labels) != len(ends):
        raise ValueError(f"it has {len(labels)} words and {len(ends)} end times")
    times = [offset, *(offset + float(end) for end in ends)]
    return [(times[i], times[i + 1], (label or "").strip()) for i, label in enumerate(labels)]
