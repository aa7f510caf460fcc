"""The speech of a session: turns with their words and the stretches of buffer that play them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from onthefly_sim.base.kernels import kernel
from onthefly_sim.corpus.passage import ROOM_AFTER, ROOM_BEFORE, UTTERANCE, WORD_ID, WORD_START
from onthefly_sim.io.audio_buffer import BUFFER, FADE_IN, FADE_OUT, LENGTH, SOURCE, START
from onthefly_sim.timeline import Timeline
from onthefly_sim.turns import draft
from onthefly_sim.turns.script import DURATION, IS_JOIN, PAUSE, ROW, Script, extent

# Columns of `Speech.clips` after those of a `Clips` table.
CLIP_TURN, CLIP_UTTERANCE, CLIP_STEP = range(6, 9)


def period(sample_rate: int) -> int:
    """Session samples in which a clip advances by a whole number of buffer samples: its step."""
    return sample_rate // math.gcd(sample_rate, 50)


@dataclass(frozen=True, eq=False)
class Speech:
    """All times are samples of the session.

    Attributes:
        speakers: int64 [speakers]: who each column is.
        timeline: One segment for each turn.
        words: int64 [words, 4]: turn, start, end, and the word's row in its store.
        clips: int64 [clips, 9].
    """

    speakers: np.ndarray
    timeline: Timeline
    words: np.ndarray
    clips: np.ndarray

    def in_arrival_order(self) -> Speech:
        """The same speech with columns only for those who are heard, first come first."""
        timeline, arrivals = self.timeline.in_arrival_order()
        return replace(self, speakers=self.speakers[arrivals], timeline=timeline)

    def crop(self, start: int, length: int, sample_rate: int) -> Speech:
        """A window of the speech. A word cut by its edge stays labelled and leaves the transcript."""
        is_heard = self.timeline.intersects(start, start + length)
        new_turn, timeline = np.cumsum(is_heard) - 1, self.timeline.crop(start, start + length)
        words = self.words[(self.words[:, 1] >= start) & (self.words[:, 2] <= start + length)]
        words[:, 0] = new_turn[words[:, 0]]
        words[:, 1:3] -= start

        clips = self.clips[is_heard[self.clips[:, CLIP_TURN]]]
        clips[:, CLIP_TURN] = new_turn[clips[:, CLIP_TURN]]
        head = np.maximum(start - clips[:, START], 0)
        tail = np.maximum(clips[:, START] + clips[:, LENGTH] - start - length, 0)
        clips[:, SOURCE] += head * clips[:, CLIP_STEP] // period(sample_rate)
        clips[:, START] += head - start
        clips[:, LENGTH] -= head + tail
        clips[head > 0, FADE_IN] = clips[tail > 0, FADE_OUT] = sample_rate // 200
        return replace(self, timeline=timeline, words=words, clips=clips[clips[:, LENGTH] > 0])


@kernel
def cut_clips(
    script: Script,
    passages: np.ndarray,
    turns: np.ndarray,
    starts: np.ndarray,
    buffers: np.ndarray,
    steps: np.ndarray,
    period: int,
    length: int,
    words_out: np.ndarray,
    clips_out: np.ndarray,
) -> int:
    """Fill the tables of `Speech`, one row of each per word at most, and return the number of clips.

    `buffers` and `steps` are per speaker. A clip reaches into the real pause beside it and fades
    there, crossing with its neighbour at a join. Where a word abuts, it fades inside its own word.
    """
    unit = script.unit
    said = cut = 0
    for turn in range(len(turns)):
        speaker, first = turns[turn, draft.SPEAKER], turns[turn, draft.FIRST]
        last = first + turns[turn, draft.COUNT] - 1
        words, step = script.words[speaker], steps[speaker]
        rigid, joins = extent(words, first, last)
        slack, now, reach = turns[turn, draft.LENGTH] - rigid, starts[turn], unit
        for word in range(first, last + 1):
            source, clip = passages[words[word, ROW]], clips_out[cut]
            if word == first or words[word - 1, IS_JOIN]:
                margin = min(reach, source[ROOM_BEFORE] * period // step // 2, now)
                clip[BUFFER], clip[SOURCE] = buffers[speaker], source[WORD_START] - margin * step // period
                clip[START], clip[FADE_IN] = now - margin, min(max(margin, unit // 2), unit)
                clip[CLIP_TURN], clip[CLIP_UTTERANCE], clip[CLIP_STEP] = turn, source[UTTERANCE], step
            words_out[said, 0], words_out[said, 1] = turn, now
            now += words[word, DURATION]
            words_out[said, 2], words_out[said, 3] = now, source[WORD_ID]
            said += 1
            pause = words[word, PAUSE]
            if word == last or words[word, IS_JOIN]:
                reach = unit
                if word < last:
                    pause = slack // joins
                    slack, joins, reach = slack - pause, joins - 1, (pause + unit) // 2
                margin = min(reach, source[ROOM_AFTER] * period // step // 2, length - now)
                clip[LENGTH], clip[FADE_OUT] = now + margin - clip[START], min(max(margin, unit // 2), unit)
                cut += 1
            now += pause
    return cut
