"""What sessions take from the corpus as a whole, whoever speaks in them: room tone and distant talk."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from onthefly_sim.acoustics.noise_set import NoiseSet
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.corpus.words import SOURCE_WORD
from onthefly_sim.io.cache import cached_folder, digest
from onthefly_sim.store.store import Store

UTTERANCES = 192
# A background louder than this against the speech is noise, not room tone.
LOUDEST_ROOM_TONE = 10 ** (-18 / 10)
_VERSION = 1
"""Raise it when the same corpus gives other distant talk."""


class CorpusSample:
    """The same few random utterances for the same corpus."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def _utterances(self) -> list[tuple[int, Store, int]]:
        """The speaker, store and row of each."""
        rng, word, found = np.random.default_rng(0), np.empty(1, SOURCE_WORD), []
        for _ in range(UTTERANCES):
            speaker = int(self._corpus.draw_speakers(rng, 1)[0])
            store, _ = self._corpus.read_words(speaker, rng.random(), word)
            found.append((speaker, self._corpus.stores[store], int(word["utterance"][0])))
        return found

    def room_tones(self) -> tuple[np.ndarray, np.ndarray]:
        """The power of backgrounds against their speech, float64 [n, bands], and the RMS of that speech."""
        levels, tones = zip(
            *((store.level[row], store.background[row]) for _, store, row in self._utterances()), strict=True
        )
        level = np.array(levels, np.float64)
        tone = np.array(tones) / np.square(level)[:, None]
        # Utterances with no pause say nothing about their room.
        known = tone.any(axis=1) | ~tone.any()
        tone *= np.minimum(1, LOUDEST_ROOM_TONE / np.maximum(tone.sum(axis=1, keepdims=True), 1e-30))
        return tone[known], level[known]

    def distant_talk(self, sample_rate: int) -> NoiseSet:
        description = [_VERSION, sample_rate, self._corpus.fingerprint]

        def build(folder: Path) -> None:
            from onthefly_sim.acoustics.distant_talk import build_distant_talk

            distinct = dict.fromkeys(self._utterances())
            audio = ((speaker, store.samples(row), store.sample_rate) for speaker, store, row in distinct)
            build_distant_talk(folder, audio, sample_rate, digest(description))

        return NoiseSet(cached_folder("distant-talk", description, build))
