"""Reads the word pool of a session from the corpus."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.corpus.utterances import SourceUtterance
from onthefly_sim.corpus.words import PHRASE_PAUSE_SECONDS, SOURCE_WORD, joined, read_utterance
from onthefly_sim.plan.enrollment import reserved_words
from onthefly_sim.plan.speech import down_factor, up_factor
from onthefly_sim.store.layout import FIRST_WORD
from onthefly_sim.turns.draft import Scene
from onthefly_sim.turns.pool import RUN, WordPool, build_pool, words_needed

# By turn unit, the seconds of pause that end one.
LEAST_PAUSES = {"word": 0.0, "phrase": PHRASE_PAUSE_SECONDS, "utterance": 1e6}
# More words to choose from for whole utterances, of which the last may not fit.
SPARE_FOR_UTTERANCES = 200


@dataclass
class PoolReader:
    """Reads pools for one scene, whoever speaks in it.

    Attributes:
        positions: By speaker number, where in [0, 1) of that speaker's words the pool begins.
        speeds: Likewise, their speed factors.
        backchannels: The listed words, or None if any words will do.
        enrollment: Seconds of each speaker's speech to leave out.
    """

    corpus: Corpus
    scene: Scene
    positions: Sequence[float]
    speeds: Sequence[float]
    backchannels: tuple[str, ...] | None = None
    enrollment: float = 0.0

    def read(self, speakers: list[int], named: Sequence[tuple[int, SourceUtterance]] = ()) -> WordPool:
        """The pool of these `speakers` of the corpus, and of the `named` (speaker number, utterance)."""
        corpus, scene = self.corpus, self.scene
        up, is_whole = up_factor(scene.sample_rate), scene.turn_unit != "word"
        needed = words_needed(scene) + is_whole * SPARE_FOR_UTTERANCES
        source, used, stop = np.empty(needed * len(speakers), SOURCE_WORD), 0, 0
        runs = []
        for speaker, position, speed in zip(speakers, self.positions, self.speeds, strict=True):
            most = needed
            if self.enrollment:
                most = min(
                    most, corpus.word_counts[speaker] - reserved_words(corpus, speaker, self.enrollment)
                )
            buffer, size = corpus.read_words(speaker, position, source[used : used + most], is_whole)
            rate = corpus.stores[buffer].sample_rate
            down = down_factor(rate, speed, scene.sample_rate)
            # A turn of words may be of any length, so they are repeated to fill the session.
            first, stop, used = stop, stop + (size if is_whole else needed), used + size
            runs.append((first, stop, size, buffer, down, round(LEAST_PAUSES[scene.turn_unit] * rate)))

        extras = [(number, _words_of(utterance), 0) for number, utterance in named]
        if self.backchannels is not None and not named:
            for number, (*_, buffer, _, least_pause) in enumerate(runs):
                least_pause = least_pause or round(PHRASE_PAUSE_SECONDS * corpus.stores[buffer].sample_rate)
                words = corpus.backchannels(speakers[number], self.backchannels, least_pause)
                if self.enrollment:  # Those outside the pool may be the words that are left for it.
                    words = words[: len(words) * np.isin(words["id"], source["id"][:used]).all()]
                extras.append((number, words, least_pause))
        for number, words, least_pause in extras:
            first, stop, (*_, buffer, down, _) = stop, stop + len(words), runs[number]
            runs.append((first, stop, len(words), buffer, down, least_pause))
        source = joined([source[:used], *(words for _, words, _ in extras)]) if extras else source[:used]
        return build_pool(source, np.array(runs, RUN), up, scene)


def _words_of(utterance: SourceUtterance) -> np.ndarray:
    store, words = utterance.store, np.empty(utterance.word_count, SOURCE_WORD)
    skip = utterance.first_word - store.utterances[utterance.row, FIRST_WORD]
    read_utterance(store.utterances, store.words, utterance.row, skip, words)
    return words
