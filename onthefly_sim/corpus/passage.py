"""A run of one speaker's words, gathered from the index for the planner."""

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.store.layout import BUFFER_START, FIRST_WORD, SAMPLES, WORDS

# Columns of a passage. Start and end are samples on the store's buffer. The rooms count word-free
# samples up to the neighbouring word or the utterance's edge. The last two are rows in the store.
WORD_START, WORD_END, ROOM_BEFORE, ROOM_AFTER, UTTERANCE, WORD_ID = range(6)


@kernel
def gather_passage(
    utterances: np.ndarray,
    words: np.ndarray,
    order: np.ndarray,
    words_before: np.ndarray,
    speaker_first: np.ndarray,
    speaker: int,
    position: float,
    max_words: int,
) -> np.ndarray:
    """int64 [words, 6]: the speaker's words from `position` in [0, 1) onwards, wrapping round."""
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
    skip = wanted - words_before[slot]
    passage = np.empty((min(max_words, total), 6), np.int64)
    filled = 0
    while filled < len(passage):
        row = order[slot]
        origin, first_word = utterances[row, BUFFER_START], utterances[row, FIRST_WORD]
        last_word = first_word + utterances[row, WORDS] - 1
        for word in range(first_word + skip, min(last_word + 1, first_word + skip + len(passage) - filled)):
            start, end = words[word, 0], words[word, 1]
            following = words[word + 1, 0] if word < last_word else utterances[row, SAMPLES]
            passage[filled, WORD_START] = origin + start
            passage[filled, WORD_END] = origin + end
            passage[filled, ROOM_BEFORE] = start - words[word - 1, 1] if word > first_word else start
            passage[filled, ROOM_AFTER] = following - end
            passage[filled, UTTERANCE] = row
            passage[filled, WORD_ID] = word
            filled += 1
        skip = 0
        slot = slot + 1 if slot + 1 < stop else first
    return passage
