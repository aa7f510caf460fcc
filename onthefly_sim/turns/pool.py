"""The words that one session may use, and the search for a run of them that fits a turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.turns.draft import Scene

POOL_WORD = np.dtype(
    [
        (name, np.int64)
        for name in ("source", "duration", "pause", "is_splice", "fixed_before", "splices_before")
    ]
)
"""A word as the session would play it, in session samples. `source` is its row of `WordPool.source`,
and `pause` follows it. A splice is a pause at which the audio is cut, so that it may take any length
up to `WordPool.longest_splice`: one that reaches the bridge, or the end of an utterance. The last two
fields add up the samples outside splices, and the splices, before the word."""

WORDS_PER_SECOND = 3.5
SPARE_WORDS = 160
# A splice lasts up to this share of the bridge, or up to these seconds if the bridge allows.
SPLICE_SHARE_OF_BRIDGE, SPLICE_SECONDS = 0.7, 0.14
# What the search weighs, in units of missing the wanted length by 10 ms.
COST_OF_CUT_IN_FLUENT_SPEECH = 0.5
COST_OF_REPEAT = 8.0
NO_LIMIT = np.int64(2**60)


class WordPool(NamedTuple):
    """Each speaker's words in spoken order, repeated where the speaker has too few.

    Attributes:
        words: `POOL_WORD` records. Those of speaker s lie from `bounds[s]` to `bounds[s + 1]`.
        source: The `SOURCE_WORD` records that they play, each once.
        uses: int64, for each of `source`: how many turns say it.
        longest_splice: Samples; shorter than the bridge.
        padding: Samples of a turn before its first word, and again after its last.
        frame: Samples in 10 ms.
    """

    words: np.ndarray
    bounds: np.ndarray
    source: np.ndarray
    uses: np.ndarray
    longest_splice: int
    padding: int
    frame: int


def words_needed(scene: Scene) -> int:
    """Enough words for one speaker to hold the whole session, with some to choose from."""
    return round(scene.duration * WORDS_PER_SECOND) + SPARE_WORDS


def build_pool(source: np.ndarray, sizes: Sequence[int], stretch: Sequence[float], scene: Scene) -> WordPool:
    """The pool of the speakers' `source` words, which lie end to end with these `sizes`.

    `stretch` is, by speaker, the session samples that one sample of their store lasts.
    """
    bounds = np.arange(len(sizes) + 1) * words_needed(scene)
    words = np.empty(bounds[-1], POOL_WORD)
    _arrange(words, bounds, source, np.array(sizes), np.array(stretch), scene.bridge)
    splice = max(scene.samples(SPLICE_SECONDS), round(SPLICE_SHARE_OF_BRIDGE * scene.bridge))
    splice = max(0, min(splice, scene.bridge - scene.samples(0.002)))
    uses = np.zeros(len(source), np.int64)
    return WordPool(words, bounds, source, uses, splice, scene.padding, scene.samples(0.01))


@kernel
def _arrange(
    words: np.ndarray,
    bounds: np.ndarray,
    source: np.ndarray,
    sizes: np.ndarray,
    stretches: np.ndarray,
    bridge: int,
) -> None:
    fixed = splices = stop = 0
    for speaker in range(len(sizes)):
        row = first = stop
        stop, stretch = first + sizes[speaker], stretches[speaker]
        for word in words[bounds[speaker] : bounds[speaker + 1]]:
            word.source, row = row, row + 1 if row + 1 < stop else first
            this, following = source[word.source], source[row]
            end = int(this.end * stretch)
            word.duration = max(1, end - int(this.start * stretch))
            if following.id == this.id + 1 and following.utterance == this.utterance:
                word.pause = int(following.start * stretch) - end
                word.is_splice = word.pause > 0 and word.pause >= bridge
            else:
                word.pause = int((this.silence_after + following.silence_before) * stretch)
                word.is_splice = True
            word.fixed_before, word.splices_before = fixed, splices
            fixed += word.duration if word.is_splice else word.duration + word.pause
            splices += word.is_splice


@kernel(inline="always")
def extent(words: np.ndarray, first: int, last: int) -> tuple[int, int]:
    """The samples outside splices, and the number of splices, in a run of one speaker's words."""
    fixed = words[last].fixed_before + words[last].duration - words[first].fixed_before
    return fixed, words[last].splices_before - words[first].splices_before


@kernel
def count_uses(pool: WordPool, first: int, count: int, change: int) -> None:
    for word in pool.words[first : first + count]:
        pool.uses[word.source] += change


@kernel
def forget_words(pool: WordPool, turn: Any) -> None:
    count_uses(pool, turn.first, turn.count, np.int64(-1))
    turn.count = 0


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
    offset, uses, frame, longest_splice = pool.bounds[speaker], pool.uses, pool.frame, pool.longest_splice
    words, usual_splice = pool.words[offset : pool.bounds[speaker + 1]], longest_splice // 2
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
    found = find_words(pool, turn.speaker, np.int64(0), length, leeway, longest, draw)
    turn.first, turn.count, turn.length = found
    count_uses(pool, turn.first, turn.count, np.int64(1))


@kernel
def fill_turns(pool: WordPool, turns: np.ndarray, longest: np.ndarray, draws: np.ndarray) -> None:
    """Give words to the turns that have none, within 30 ms or a twentieth of their lengths.

    `longest` and the uniform `draws` have one entry for each turn.
    """
    # Long turns choose first, while long unused runs are left.
    for least in (400 * pool.frame, 1):
        for at, turn in enumerate(turns):
            if turn.count == 0 and turn.length >= least:
                leeway = min(3 * pool.frame, turn.length // 20)
                fill_turn(pool, turn, turn.length, leeway, longest[at], draws[at])
