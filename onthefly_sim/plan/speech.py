"""The speech of a session: turns with their words, and the clips of source audio that play them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.io.audio_buffer import BUFFER, FADE_IN, FADE_OUT, LENGTH, SOURCE, START
from onthefly_sim.timeline import Timeline
from onthefly_sim.turns.pool import NO_LIMIT, WordPool, extent

# Columns of `Speech.clips` after those of a `Clips` table.
CLIP_TURN, CLIP_UTTERANCE, CLIP_DOWN = range(6, 9)
CLIP_COLUMNS = 9

SPOKEN_WORD = np.dtype([(name, np.int64) for name in ("turn", "start", "end", "id")])
"""A word in a session, in samples. `id` is its row in its store, or `CUT_SHORT` if only a part is heard."""
CUT_SHORT = -1


def up_factor(sample_rate: int) -> int:
    """A clip is resampled by up / down. This is `up` for a session's rate; `down` is the clip's own."""
    return sample_rate // math.gcd(sample_rate, 50)


def down_factor(source_rate: int, speed: float, sample_rate: int) -> int:
    return round(up_factor(sample_rate) * (source_rate * speed) / sample_rate)


@dataclass(frozen=True, eq=False)
class Speech:
    """All times are samples of the session.

    Attributes:
        speakers: int64 [speakers]: who each column is.
        timeline: One segment for each turn.
        words: `SPOKEN_WORD` records, turn by turn.
        clips: int64 [clips, CLIP_COLUMNS].
    """

    speakers: np.ndarray
    timeline: Timeline
    words: np.ndarray
    clips: np.ndarray

    @classmethod
    def of_turns(
        cls, turns: np.ndarray, pool: WordPool, speakers: np.ndarray, length: int = int(NO_LIMIT)
    ) -> Speech:
        """From final `TURN` records, with no clip past `length` samples."""
        rows, words, clips = _cut_clips(turns, pool, length)
        return cls(speakers, Timeline(rows), words, clips)

    @classmethod
    def empty(cls) -> Speech:
        timeline, clips = Timeline(np.empty((0, 3), np.int64)), np.empty((0, CLIP_COLUMNS), np.int64)
        return cls(np.empty(0, np.int64), timeline, np.empty(0, SPOKEN_WORD), clips)

    @property
    def whole_words(self) -> np.ndarray:
        """Those of `words` that belong in a transcript."""
        return self.words[self.words["id"] != CUT_SHORT]

    @property
    def word_timeline(self) -> Timeline:
        """Where words sound: `timeline` without bridged pauses and padding."""
        words = self.words
        return Timeline.of(self.timeline.speaker[words["turn"]], words["start"], words["end"]).bridged()

    @property
    def repeated(self) -> float:
        """The share of the time in words that is not their first use."""
        words = self.whole_words
        lengths = words["end"] - words["start"]
        firsts = np.unique(
            words["id"] * len(self.speakers) + self.timeline.speaker[words["turn"]], return_index=True
        )[1]
        return float(1 - lengths[firsts].sum() / lengths.sum()) if len(words) else 0.0

    def word_counts(self, columns: int) -> list[int]:
        """How many words each of so many columns has."""
        return np.bincount(self.timeline.speaker[self.words["turn"]], minlength=columns).tolist()

    def in_arrival_order(self) -> Speech:
        """The same speech with columns only for those who are heard, first come first."""
        timeline, arrivals = self.timeline.in_arrival_order()
        return Speech(self.speakers[arrivals], timeline, self.words, self.clips)

    def crop(self, start: int, length: int, sample_rate: int) -> Speech:
        """A window of the speech. A word cut by its edge stays labelled and leaves the transcript."""
        rows, words, clips = _crop(
            self.timeline.rows,
            self.words,
            self.clips,
            start,
            length,
            up_factor(sample_rate),
            sample_rate // 200,
        )
        return replace(self, timeline=Timeline(rows), words=words, clips=clips)


@kernel
def _crop(
    rows: np.ndarray, words: np.ndarray, clips: np.ndarray, start: int, length: int, up: int, fade: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, words, clips = rows.copy(), words.copy(), clips.copy()
    new_turn, turns, said, played = np.full(len(rows), -1), 0, 0, 0
    for at in range(len(rows)):
        begin, end = max(rows[at, 1] - start, 0), min(rows[at, 2] - start, length)
        if begin < end:
            rows[turns, 0], rows[turns, 1], rows[turns, 2] = rows[at, 0], begin, end
            new_turn[at], turns = turns, turns + 1
    for word in words:
        begin, end = max(word.start - start, 0), min(word.end - start, length)
        if begin < end:
            word.id = word.id if end - begin == word.end - word.start else CUT_SHORT
            word.turn, word.start, word.end = new_turn[word.turn], begin, end
            words[said] = word
            said += 1
    for at in range(len(clips)):
        head = max(start - clips[at, START], 0)
        tail = max(clips[at, START] + clips[at, LENGTH] - start - length, 0)
        if new_turn[clips[at, CLIP_TURN]] >= 0 and clips[at, LENGTH] > head + tail:
            for column in range(CLIP_COLUMNS):
                clips[played, column] = clips[at, column]
            clip, played = clips[played], played + 1
            clip[CLIP_TURN] = new_turn[clip[CLIP_TURN]]
            clip[SOURCE] += head * clip[CLIP_DOWN] // up
            clip[START] += head - start
            clip[LENGTH] -= head + tail
            clip[FADE_IN], clip[FADE_OUT] = fade if head else clip[FADE_IN], fade if tail else clip[FADE_OUT]
    return rows[:turns], words[:said], clips[:played]


@kernel
def _cut_clips(turns: np.ndarray, pool: WordPool, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of the timeline, the words and the clips of `Speech`.

    A clip has a margin of the real pause beside it and fades there, crossing with its neighbour at a
    splice. Where a word abuts, it fades inside its own word.
    """
    frame, up, words, said, cut = pool.frame, pool.up, pool.words, 0, 0
    for turn in turns:
        said += turn.count
        cut += 1 + extent(words, turn.first, turn.first + turn.count - 1)[1]
    rows, spoken = np.empty((len(turns), 3), np.int64), np.empty(said, SPOKEN_WORD)
    clips, said, cut = np.empty((cut, CLIP_COLUMNS), np.int64), 0, 0
    for number, turn in enumerate(turns):
        rows[number, 0], rows[number, 1], rows[number, 2] = turn.speaker, turn.start, turn.start + turn.length
        first, last, down = turn.first, turn.first + turn.count - 1, pool.runs[turn.speaker].down
        fixed, splices = extent(words, first, last)
        slack = turn.length - 2 * pool.padding - fixed
        now, widest = turn.start + pool.padding, frame + pool.padding
        for at in range(first, last + 1):
            word, clip, out = words[at], clips[cut], spoken[said]
            source, silence_after = pool.source[word.source], pool.source[word.source].silence_after
            if at == first or words[at - 1].is_splice:
                margin = min(widest, source.silence_before * up // down // 2, now)
                clip[BUFFER], clip[SOURCE] = (
                    pool.runs[turn.speaker].buffer,
                    source.start - margin * down // up,
                )
                clip[START], clip[FADE_IN] = now - margin, min(max(margin, frame // 2), frame)
                clip[CLIP_TURN], clip[CLIP_UTTERANCE], clip[CLIP_DOWN] = number, source.utterance, down
            out.turn, out.start, out.end, out.id = number, now, now + word.duration, source.id
            if slack < 0:  # The turn is shorter than its one word.
                out.end, out.id, silence_after = out.end + slack, CUT_SHORT, 0
            now, pause, said = out.end, word.pause, said + 1
            if at == last or word.is_splice:
                widest = frame + pool.padding
                if at < last:
                    pause = slack // splices
                    slack, splices, widest = slack - pause, splices - 1, (pause + frame) // 2
                margin = min(widest, silence_after * up // down // 2, length - now)
                clip[LENGTH], clip[FADE_OUT] = now + margin - clip[START], min(max(margin, frame // 2), frame)
                cut += 1
            now += pause
    return rows, spoken, clips
