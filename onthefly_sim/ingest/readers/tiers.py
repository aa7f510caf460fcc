"""Which tiers hold words and whose they are, for TextGrids and MFA's other outputs."""

import math
import re
from collections.abc import Iterator

from onthefly_sim.ingest.alignment import Alignment, Interval, label_kind
from onthefly_sim.io.speaker_labels import is_placeholder


def _tier_name(roles: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(.+?)\s*[-_:/ ]\s*)?(?:{roles})", re.I)


_WORDS = _tier_name("words?|tokens?|ort-mau")
_PHRASES = _tier_name(
    r"phrases?|utterances?|sentences?|text|transcript(?:ion)?|speech|segments?|labels?|default|tier ?1?"
)
_OTHER = _tier_name("phones?|phonemes?|syllables?|notes?|comments?|tones?|pos|noises?|events?|mau")


def holds_phrases(name: str) -> bool:
    return bool(_PHRASES.fullmatch(name))


def holds_no_speech_labels(name: str) -> bool:
    """Whether a tier's name says that it has phones, notes or the like."""
    return bool(_OTHER.fullmatch(name.strip('" ')))


def read_tiers(
    recording: str, tiers: list[tuple[str, list[Interval]]], end: float = math.inf
) -> Iterator[Alignment]:
    """The tiers called `words` or `SPEAKER - words`. Without those, each tier is a speaker's."""
    tiers = [(name.strip('" '), entries) for name, entries in tiers if not holds_no_speech_labels(name)]
    if not tiers:
        raise ValueError("it has no tier of words; name that tier `words`, or after its speaker")
    chosen = _named(tiers, _WORDS) or _named(tiers, _PHRASES) or tiers
    if len(chosen) > 1 and not all(speaker for speaker, _ in chosen):
        raise ValueError("it has several tiers of words; name each `SPEAKER - words`")
    for speaker, entries in chosen:
        alignment = Alignment(
            recording, entries, speaker or None, local=is_placeholder(speaker), span=(0.0, end)
        )
        sizes = [len(label.split()) for _, _, label in entries if label_kind(label) == "word"]
        if sum(sizes) > 2 * len(sizes):
            alignment.kind = "speech"
        yield alignment


def _named(
    tiers: list[tuple[str, list[Interval]]], role: re.Pattern[str]
) -> list[tuple[str, list[Interval]]]:
    return [(match[1] or "", entries) for name, entries in tiers if (match := role.fullmatch(name))]
