"""Consecutive words of one speaker, read from a store's index for the planner."""

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.store.layout import BUFFER_START, FIRST_WORD, SAMPLES, WORDS

PHRASE_PAUSE_SECONDS = 0.195
"""The least pause that ends a phrase: 0.2 s, with a margin for rounding."""

SOURCE_WORD = np.dtype(
    [(name, np.int64) for name in ("start", "end", "silence_before", "silence_after", "utterance", "id")]
)
"""A word in its store. Times are samples of the store's audio buffer. The silences reach to the next
word or to the edge of the utterance. `utterance` and `id` are rows of the store's arrays."""


@kernel
def gather_words(
    utterances: np.ndarray,
    words: np.ndarray,
    order: np.ndarray,
    words_before: np.ndarray,
    speaker_first: np.ndarray,
    speaker: int,
    position: float,
    whole_utterances: bool,
    out: np.ndarray,
) -> int:
    """Write the speaker's words from `position` in [0, 1) onwards into `out`, and return how many.

    They wrap round from the speaker's last word to the first, and none comes twice. With
    `whole_utterances` they begin with an utterance, and end with one unless the first does not fit.
    """
    first, stop = speaker_first[speaker], speaker_first[speaker + 1]
    total = words_before[stop] - words_before[first]
    wanted = words_before[first] + max(0, min(int(position * total), total - 1))
    slot, above = first, stop
    while above - slot > 1:
        middle = (slot + above) // 2
        if words_before[middle] <= wanted:
            slot = middle
        else:
            above = middle
    skip, filled, count = wanted - words_before[slot], np.int64(0), min(len(out), total)
    skip *= not whole_utterances
    while filled < count:
        if whole_utterances and filled and filled + utterances[order[slot], WORDS] > count:
            break
        filled += read_utterance(utterances, words, order[slot], skip, out[filled:count])
        skip, slot = 0, slot + 1 if slot + 1 < stop else first
    return int(filled)


@kernel
def read_utterance(utterances: np.ndarray, words: np.ndarray, row: int, skip: int, out: np.ndarray) -> int:
    """Write an utterance's words but the first `skip` into `out`, as far as they fit. Returns how many."""
    origin, first = utterances[row, BUFFER_START], utterances[row, FIRST_WORD]
    last = first + utterances[row, WORDS] - 1
    count = min(last + 1 - first - skip, len(out))
    for at in range(count):
        number, word = first + skip + at, out[at]
        start, end = words[number, 0], words[number, 1]
        word.start, word.end, word.utterance, word.id = origin + start, origin + end, row, number
        word.silence_before = start - words[number - 1, 1] if number > first else start
        word.silence_after = (words[number + 1, 0] if number < last else utterances[row, SAMPLES]) - end
    return count


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """`SOURCE_WORD` records end to end. As bytes, because numpy joins records slowly."""
    return np.frombuffer(bytearray().join([part.view(np.uint8).data for part in parts]), SOURCE_WORD)
