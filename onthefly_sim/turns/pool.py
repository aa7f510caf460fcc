"""The words that one session may use, and the search for a run of them that fits a turn."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.draft import Scene, as_int64

POOL_WORD = np.dtype(
    [
        *((name, np.int64) for name in ("source", "duration", "pause", "fixed_before", "splices_before")),
        *((name, np.bool_) for name in ("is_splice", "ends_phrase", "ends_utterance")),
    ],
    align=True,
)
"""A word as the session would play it, in session samples. `source` is its row of `WordPool.source`,
and `pause` follows it. A splice is a pause at which the audio is cut, so that it may take any length
up to `WordPool.longest_splice`: one that reaches the bridge, or the end of an utterance. `fixed_before`
and `splices_before` add up the samples outside splices, and the splices, before the word."""

RUN = np.dtype([(name, np.int64) for name in ("first", "stop", "size", "buffer", "down", "least_pause")])
"""The words of the pool from `first` to `stop`. They play the next `size` source words, repeated if need
be, from this `buffer` and resampled by `WordPool.up` / `down`. A pause of `least_pause` samples of the
buffer ends a phrase."""

WORDS_PER_SECOND = 3.5
SPARE_WORDS = 160
# A splice lasts up to this share of the bridge, or up to these seconds if the bridge allows.
SPLICE_SHARE_OF_BRIDGE, SPLICE_SECONDS = 0.7, 0.14
# What the search weighs, in units of missing the wanted length by 10 ms.
COST_OF_CUT_IN_FLUENT_SPEECH = 0.5
COST_OF_REPEAT = 8.0
NO_LIMIT: int = as_int64(2**60)


class WordPool(NamedTuple):
    """The words that a session's turns choose from.

    Attributes:
        words: `POOL_WORD` records.
        runs: `RUN` records. First comes each speaker's speech in spoken order, then any backchannels of
            each speaker, then any utterances that the turn model named.
        source: The `SOURCE_WORD` records that the words play.
        uses: int64, for each of `source`: how many turns say it.
        longest_splice: Samples; shorter than the bridge.
        padding: Samples of a turn before its first word, and again after its last.
        frame: Samples in 10 ms.
    """

    words: np.ndarray
    runs: np.ndarray
    source: np.ndarray
    uses: np.ndarray
    up: int
    longest_splice: int
    padding: int
    frame: int


def words_needed(scene: Scene) -> int:
    """Enough words for one speaker to hold the whole session, with some to choose from."""
    return round(scene.duration * WORDS_PER_SECOND) + SPARE_WORDS


def build_pool(source: np.ndarray, runs: np.ndarray, up: int, scene: Scene) -> WordPool:
    """The pool of these `RUN` records, whose `source` words lie end to end."""
    rate = scene.sample_rate
    splice = max(round(SPLICE_SECONDS * rate), round(SPLICE_SHARE_OF_BRIDGE * scene.bridge))
    splice = max(0, min(splice, scene.bridge - round(0.002 * rate)))
    words, uses = _arrange(source, runs, up, scene.bridge), np.zeros(len(source), np.int64)
    return WordPool(words, runs, source, uses, up, splice, scene.padding, round(0.01 * rate))


@kernel
def _arrange(source: np.ndarray, runs: np.ndarray, up: int, bridge: int) -> np.ndarray:
    words = np.empty(runs[-1].stop, POOL_WORD)
    fixed = splices = stop = 0
    for run in runs:
        row = first = stop
        stop, stretch = first + run.size, up / run.down
        for word in words[run.first : run.stop]:
            word.source, row = row, row + 1 if row + 1 < stop else first
            this, following = source[word.source], source[row]
            end = int(this.end * stretch)
            word.duration = max(1, end - int(this.start * stretch))
            word.ends_utterance = following.id != this.id + 1 or following.utterance != this.utterance
            word.ends_phrase = word.ends_utterance or this.silence_after >= run.least_pause
            if word.ends_utterance:
                word.pause = int((this.silence_after + following.silence_before) * stretch)
            else:
                word.pause = int(following.start * stretch) - end
            word.is_splice = word.ends_utterance or word.pause >= max(bridge, 1)
            word.fixed_before, word.splices_before = fixed, splices
            fixed += word.duration if word.is_splice else word.duration + word.pause
            splices += word.is_splice
        if run.size:
            words[run.stop - 1].ends_phrase = words[run.stop - 1].ends_utterance = True
    return words


@kernel(inline="always")
def extent(words: np.ndarray, first: int, last: int) -> tuple[int, int]:
    """The samples outside splices, and the number of splices, in a run of one speaker's words."""
    fixed = words[last].fixed_before + words[last].duration - words[first].fixed_before
    return fixed, words[last].splices_before - words[first].splices_before


@kernel
def phrase_end(words: np.ndarray, first: int) -> int:
    """The last word of the phrase that holds word `first`."""
    while not words[first].ends_phrase:
        first += 1
    return first


@kernel
def usual_length(pool: WordPool, first: int, last: int) -> int:
    """Samples of a turn of whole phrases, with its splices at three quarters of their longest."""
    fixed, splices = extent(pool.words, first, last)
    return fixed + splices * (pool.longest_splice - pool.longest_splice // 4) + 2 * pool.padding


@kernel
def count_uses(pool: WordPool, first: int, count: int, change: int) -> None:
    for word in pool.words[first : first + count]:
        pool.uses[word.source] += change


@kernel
def forget_words(pool: WordPool, turn: Any) -> None:
    count_uses(pool, turn.first, turn.count, as_int64(-1))
    turn.count = turn.is_fixed = 0


@kernel
def find_words(
    pool: WordPool, speaker: int, count: int, length: int, leeway: int, longest: int, draw: float
) -> tuple[int, int, int]:
    """The best (first word, count, samples of the turn) from a uniform `draw` of the speaker's words on.

    With a `count` the run has that many words and preferably `length` samples or more. Without one
    it lasts `length` samples, give or take `leeway`. Runs between real pauses are preferred, and
    words that the session has already said are avoided. Where no run lasts `longest` samples or less,
    the result is one word that the end of the turn cuts short.
    """
    offset, uses, frame, longest_splice = pool.runs[speaker].first, pool.uses, pool.frame, pool.longest_splice
    words, usual_splice = pool.words[offset : pool.runs[speaker].stop], longest_splice // 2
    length, longest = length - 2 * pool.padding, longest - 2 * pool.padding
    total = len(words)
    count = min(count, total)
    starts = total - max(count, 1) + 1
    while count == 0 and starts > 1 and extent(words, starts - 1, total - 1)[0] < length:
        starts -= 1
    first = last = int(draw * starts)
    best, best_cost = (first, 1, min(words[first].duration, longest)), np.inf
    for tried in range(starts):
        # Look further only while every run so far is a repeat or a bad fit.
        if best_cost < 0.2 or (tried >= (16 if count else 96) and best_cost < 2) or tried >= 400:
            break
        last = first + count - 1 if count else max(first, last)
        while count == 0 and last + 1 < total:
            fixed, splices = extent(words, first, last + 1)
            if fixed + splices * usual_splice > length:
                break
            last += 1
        for end in range(last, min(total, last + (1 if count else 2))):
            fixed, splices = extent(words, first, end)
            if count:
                samples = fixed + splices * usual_splice
                cost = 1.5 if samples < length else 0.0
            else:
                samples = min(max(length, fixed), fixed + splices * longest_splice)
                miss = abs(samples - length)
                cost = max(0, miss - leeway) / frame + 0.1 * miss / (leeway + frame)
            if first == 0 or words[first - 1].pause + words[first - 1].is_splice == 0:
                cost += COST_OF_CUT_IN_FLUENT_SPEECH
            if words[end].pause + words[end].is_splice == 0:
                cost += COST_OF_CUT_IN_FLUENT_SPEECH
            if cost < best_cost and samples <= longest:
                repeats = 0
                for at in range(first, end + 1):
                    repeats += uses[words[at].source]
                cost += COST_OF_REPEAT * (repeats / (end + 1 - first) + min(repeats, 1))
                if cost < best_cost:
                    best, best_cost = (first, end + 1 - first, samples), cost
        first += 1
        if first == starts:
            first = last = 0
    return offset + best[0], best[1], best[2] + 2 * pool.padding


@kernel
def fill_turn(pool: WordPool, turn: Any, length: int, leeway: int, longest: int, draw: float) -> None:
    """Give `turn` words that last about `length` samples. It keeps its own if its splices can adapt."""
    if turn.count:
        fixed, splices = extent(pool.words, turn.first, turn.first + turn.count - 1)
        if 0 <= length - fixed - 2 * pool.padding <= splices * pool.longest_splice:
            turn.length = length
            return
        forget_words(pool, turn)
    found = find_words(pool, turn.speaker, as_int64(0), length, leeway, longest, draw)
    turn.first, turn.count, turn.length = found
    count_uses(pool, turn.first, turn.count, as_int64(1))


@kernel
def fill_turns(
    pool: WordPool, turns: np.ndarray, leeway: int, longest: np.ndarray, draws: np.ndarray
) -> None:
    """Give words to the turns that have none, within `leeway` samples and a twentieth of their lengths.

    `longest` and the uniform `draws` have one entry for each turn.
    """
    # Long turns choose first, while long unused runs are left.
    for least in (400 * pool.frame, 1):
        for at, turn in enumerate(turns):
            if turn.count == 0 and turn.length >= least:
                fill_turn(pool, turn, turn.length, min(leeway, turn.length // 20), longest[at], draws[at])
