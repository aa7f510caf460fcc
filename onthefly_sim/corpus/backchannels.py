"""Finds what a speaker says as a backchannel."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from onthefly_sim.store.store import Store

ENGLISH = (
    *("yeah", "yes", "yep", "yup", "no", "nope", "okay", "ok", "right", "alright", "all right", "sure"),
    *("mm", "mmm", "hm", "hmm", "mhm", "mm-hmm", "mm-hm", "um-hum", "uh-huh", "huh", "aha", "ah", "oh"),
    *("wow", "really", "exactly", "absolutely", "certainly", "indeed", "true", "good", "great", "nice"),
    *("cool", "well", "i see", "i know", "of course", "that's right", "very well", "very good"),
)
LONGEST_SECONDS = 1.2
MOST_LISTED, MOST_UNLISTED = 16, 6
# The first so many words of a speaker are searched: about half an hour.
SEARCHED_WORDS = 6000


def find_backchannels(words: np.ndarray, store: Store, listed: Iterable[str], least_pause: int) -> np.ndarray:
    """Those of a speaker's `SOURCE_WORD` records that make up short phrases with a pause on both sides.

    They are the phrases that are `listed` or hold only listed words, or if there are none, the shortest.
    `words` are whole utterances, and `least_pause` is in samples of the store.
    """
    ends_phrase = words["silence_after"] >= least_pause
    ends_phrase[:-1] |= np.diff(words["utterance"]) != 0
    ends_phrase[-1] = True
    stops = np.flatnonzero(ends_phrase) + 1
    firsts = np.r_[0, stops[:-1]]
    lengths = words["end"][stops - 1] - words["start"][firsts]
    by_length = np.argsort(lengths, kind="stable")[: np.sum(lengths <= LONGEST_SECONDS * store.sample_rate)]
    phrases = [words[firsts[at] : stops[at]] for at in by_length.tolist()]

    known = set(map(_letters, listed)) - {""}
    texts = (list(map(_letters, store.text(phrase["id"]))) for phrase in phrases)
    found = [
        one for one, text in zip(phrases, texts, strict=True) if known >= set(text) or "".join(text) in known
    ]
    chosen = found[:: -(-len(found) // MOST_LISTED)] if found else phrases[:MOST_UNLISTED]
    return np.concatenate([words[:0], *chosen])


@lru_cache(maxsize=4096)
def _letters(text: str) -> str:
    """Without case, spaces and punctuation, in which transcripts differ."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(character for character in folded if unicodedata.category(character)[0] in "LMN")
