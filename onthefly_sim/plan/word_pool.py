"""Reads the word pool of a session from the corpus."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onthefly_sim.config.config import Config
from onthefly_sim.corpus.backchannels import ENGLISH
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.corpus.words import PHRASE_PAUSE_SECONDS, SOURCE_WORD
from onthefly_sim.plan.speech import up_factor
from onthefly_sim.turns.draft import Scene
from onthefly_sim.turns.pool import RUN, WordPool, build_pool, words_needed

# By turn unit, the seconds of pause that end one.
LEAST_PAUSES = {"word": 0.0, "phrase": PHRASE_PAUSE_SECONDS, "utterance": 1e6}
# More words to choose from for whole utterances, of which the last may not fit.
SPARE_FOR_UTTERANCES = 200


def gather_pool(
    corpus: Corpus,
    config: Config,
    scene: Scene,
    speakers: np.ndarray,
    positions: np.ndarray,
    speeds: Sequence[float],
) -> WordPool:
    """Each speaker's words from their position in [0, 1) on, at their speed, and their backchannels."""
    up, is_whole = up_factor(scene.sample_rate), scene.turn_unit != "word"
    needed = words_needed(scene) + is_whole * SPARE_FOR_UTTERANCES
    source, used, stop = np.empty(needed * scene.speakers, SOURCE_WORD), 0, 0
    runs = []
    for speaker, position, speed in zip(speakers.tolist(), positions.tolist(), speeds, strict=True):
        buffer, size = corpus.read_words(speaker, position, source[used : used + needed], is_whole)
        rate = corpus.stores[buffer].sample_rate
        down = round(up * (rate * speed) / scene.sample_rate)
        # A turn of words may be of any length, so they are repeated to fill the session.
        first, stop, used = stop, stop + (size if is_whole else needed), used + size
        runs.append((first, stop, size, buffer, down, round(LEAST_PAUSES[scene.turn_unit] * rate)))

    parts = [source[:used]]
    listed = config.backchannels
    if isinstance(listed, str):
        listed = ENGLISH if listed == "english" or is_whole else None
    if listed is not None:
        for speaker, (*_, buffer, down, least_pause) in zip(speakers.tolist(), runs[:], strict=True):
            least_pause = least_pause or round(PHRASE_PAUSE_SECONDS * corpus.stores[buffer].sample_rate)
            parts.append(corpus.backchannels(speaker, listed, least_pause))
            first, stop = stop, stop + len(parts[-1])
            runs.append((first, stop, stop - first, buffer, down, least_pause))
    # As bytes, because numpy joins records slowly.
    source = np.frombuffer(bytearray().join(parts), SOURCE_WORD) if len(parts) > 1 else parts[0]
    return build_pool(source, np.array(runs, RUN), up, scene)
