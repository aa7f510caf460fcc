"""The words that one session may use, and the search for a run of them that fits a turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.corpus.passage import ROOM_AFTER, ROOM_BEFORE, UTTERANCE, WORD_END, WORD_START
from onthefly_sim.turns.draft import COUNT, FIRST, LENGTH, SPEAKER, Scene

# Columns of `Script.words`, in session samples. ROW is the word's row among all passages. PAUSE
# follows the word. A join is a pause that the audio is cut at: a long one, or the end of an
# utterance. RIGID and JOINS add up the samples outside joins, and the joins, before the word.
ROW, DURATION, PAUSE, IS_JOIN, RIGID, JOINS = range(6)

WORDS_PER_SECOND = 3.5
SPARE_WORDS = 160
LONGEST_JOIN_SECONDS = 0.14
# What the search weighs, in units of missing the wanted length by 10 ms.
COST_OF_CUT_IN_FLUENT_SPEECH = 0.5
COST_OF_REPEAT = 8.0


class Script(NamedTuple):
    """Each speaker's words in spoken order, repeated where the speaker has too few.

    Attributes:
        words: int64 [speakers, words, 6].
        uses: int64 [rows of all passages]: how many turns say each word.
        longest_join: Samples that a join inside a turn may last; shorter than the bridge.
        unit: Samples in 10 ms.
    """

    words: np.ndarray
    uses: np.ndarray
    longest_join: int
    unit: int


def words_needed(scene: Scene) -> int:
    """Enough words for one speaker to hold the whole session, with some to choose from."""
    return round(scene.duration * WORDS_PER_SECOND) + SPARE_WORDS


def write_script(passages: np.ndarray, sizes: Sequence[int], stretch: np.ndarray, scene: Scene) -> Script:
    """Arrange the speakers' passages, given end to end with their `sizes`.

    `stretch` is float64 [speakers]: session samples per sample of each speaker's buffer.
    """
    words = np.empty((scene.speakers, words_needed(scene), 6), np.int64)
    first = 0
    for speaker, size in enumerate(sizes):
        _arrange(words[speaker], passages, first, size, stretch[speaker], scene.bridge)
        first += size
    longest_join = max(0, min(scene.samples(LONGEST_JOIN_SECONDS), scene.bridge - scene.samples(0.002)))
    return Script(words, np.zeros(first, np.int64), longest_join, scene.samples(0.01))


@kernel
def _arrange(
    words: np.ndarray, passages: np.ndarray, first: int, size: int, stretch: float, bridge: int
) -> None:
    rigid = joins = 0
    row = first
    for at in range(len(words)):
        following = row + 1 if row + 1 < first + size else first
        end = int(passages[row, WORD_END] * stretch)
        duration = max(1, end - int(passages[row, WORD_START] * stretch))
        pause = int(passages[following, WORD_START] * stretch) - end
        is_join = pause > 0 and pause >= bridge
        if passages[following, UTTERANCE] != passages[row, UTTERANCE] or pause < 0:
            pause = int((passages[row, ROOM_AFTER] + passages[following, ROOM_BEFORE]) * stretch)
            is_join = True
        words[at, ROW], words[at, DURATION], words[at, PAUSE] = row, duration, pause
        words[at, IS_JOIN], words[at, RIGID], words[at, JOINS] = is_join, rigid, joins
        rigid += duration if is_join else duration + pause
        joins += is_join
        row = following


@kernel(inline="always")
def extent(words: np.ndarray, first: int, last: int) -> tuple[int, int]:
    """The samples outside joins, and the number of joins, in one speaker's run of words."""
    rigid = words[last, RIGID] + words[last, DURATION] - words[first, RIGID]
    return rigid, words[last, JOINS] - words[first, JOINS]


@kernel
def count_uses(script: Script, speaker: int, first: int, count: int, change: int) -> None:
    for at in range(first, first + count):
        script.uses[script.words[speaker, at, ROW]] += change


@kernel
def find_words(
    script: Script, speaker: int, count: int, length: int, leeway: int, point: float
) -> tuple[int, int, int]:
    """The best (first word, count, samples) near a random `point` in [0, 1) of the speaker's words.

    With a `count` the run has that many words and preferably `length` samples or more. Without one
    it lasts `length` samples, give or take `leeway`. Runs between real pauses are preferred, and
    words that the session has already said are avoided.
    """
    words, usual_join = script.words[speaker], script.longest_join // 2
    total = len(words)
    count = min(count, total)
    starts = total - max(count, 1) + 1
    while count == 0 and starts > 1 and extent(words, starts - 1, total - 1)[0] < length:
        starts -= 1
    first = last = int(point * starts)
    best, best_cost = (first, 1, words[first, DURATION]), np.inf
    for tried in range(starts):
        # Look further only while every run so far is a repeat or a bad fit.
        if best_cost < 0.2 or (tried >= (16 if count else 96) and best_cost < 2) or tried >= 400:
            break
        last = first + count - 1 if count else max(first, last)
        while count == 0 and last + 1 < total:
            rigid, joins = extent(words, first, last + 1)
            if rigid + joins * usual_join > length:
                break
            last += 1
        for end in range(last, min(total, last + (1 if count else 2))):
            rigid, joins = extent(words, first, end)
            if count:
                samples = rigid + joins * usual_join
                cost = 1.5 if samples < length else 0.0
            else:
                samples = min(max(length, rigid), rigid + joins * script.longest_join)
                miss = abs(samples - length)
                cost = max(0, miss - leeway) / script.unit + 0.1 * miss / (leeway + script.unit)
            if first == 0 or words[first - 1, PAUSE] + words[first - 1, IS_JOIN] == 0:
                cost += COST_OF_CUT_IN_FLUENT_SPEECH
            if words[end, PAUSE] + words[end, IS_JOIN] == 0:
                cost += COST_OF_CUT_IN_FLUENT_SPEECH
            if cost < best_cost:
                repeats = 0
                for at in range(first, end + 1):
                    repeats += script.uses[words[at, ROW]]
                cost += COST_OF_REPEAT * (repeats / (end + 1 - first) + min(repeats, 1))
                if cost < best_cost:
                    best, best_cost = (first, end + 1 - first, samples), cost
        first += 1
        if first == starts:
            first = last = 0
    return best


@kernel
def fill_turn(script: Script, turn: np.ndarray, length: int, leeway: int, point: float) -> None:
    """Give `turn` words that last about `length` samples. It keeps its own if its joins can adapt."""
    speaker = turn[SPEAKER]
    if turn[COUNT]:
        rigid, joins = extent(script.words[speaker], turn[FIRST], turn[FIRST] + turn[COUNT] - 1)
        if rigid <= length <= rigid + joins * script.longest_join:
            turn[LENGTH] = length
            return
        count_uses(script, speaker, turn[FIRST], turn[COUNT], np.int64(-1))
    turn[FIRST], turn[COUNT], turn[LENGTH] = find_words(script, speaker, np.int64(0), length, leeway, point)
    count_uses(script, speaker, turn[FIRST], turn[COUNT], np.int64(1))


@kernel
def fill_turns(script: Script, turns: np.ndarray, points: np.ndarray) -> None:
    """Give words to the turns that have none, within 30 ms or a twentieth of their lengths."""
    # Long turns choose first, while long unused runs are left.
    for least in (400 * script.unit, 0):
        for at in range(len(turns)):
            length = turns[at, LENGTH]
            if turns[at, COUNT] == 0 and length >= least:
                fill_turn(script, turns[at], length, min(3 * script.unit, length // 20), points[at])
