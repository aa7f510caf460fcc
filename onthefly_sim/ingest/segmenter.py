"""Cuts one channel's labels into utterances: runs of one speaker's usable words, with only silence around."""

from __future__ import annotations

import math
import unicodedata
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from onthefly_sim.ingest.alignment import CUT_OFF, UNTIMED, Alignment, label_kind, sound_kind
from onthefly_sim.ingest.report import Reason, Unusable

# All in seconds.
LONGEST_WORD = 5.0
LONGEST_UTTERANCE = 60.0
LONGEST_MARGIN = 1.0
SHORTEST_SOUND = 0.05
_PAST_END = 0.05
# Diarization labels are drawn loosely, or on the grid of a model's windows.
_SEGMENT_PAST_END = 1.0
_OWN_OVERLAP = 0.03
_SAME_TIME = 0.006
_OTHERS_OVERLAP = 0.002

_MARKS = {UNTIMED: Reason.UNTIMED, CUT_OFF: Reason.CUT_OFF}
# Such a word was spoken somewhere near its label, so the silence around it cannot be trusted.
_MISPLACED = (Reason.BAD_LENGTH, Reason.UNTIMED, Reason.OWN_OVERLAP)


@dataclass(slots=True)
class Label:
    """A word, or with a `fault` a stretch to stay clear of. Times are in samples."""

    start: int
    end: int
    text: str
    alignment: Alignment
    fault: Reason | None = None


class UtteranceSpan(NamedTuple):
    """An utterance to be: samples `start` to `stop` of the recording, and int [words, 2] within them.

    With no `text`, the words are stretches of speech that are yet to be divided. `sounds` are
    the kind, start and end in the recording of the speaker's vocal sounds that lie nearest to it.
    """

    speaker: str
    start: int
    stop: int
    words: np.ndarray
    text: list[str] | None
    alignment: Alignment
    sounds: list[tuple[str, int, int]]


def segment(alignments: list[Alignment], length: int, rate: int) -> tuple[list[UtteranceSpan], list[Label]]:
    """The usable utterances of `length` samples of audio, and the labels that were left out."""
    labels = [label for alignment in alignments for label in _labels(alignment, length, rate)]
    late = [label for label in labels if label.fault is Reason.PAST_END]
    if len(late) > 1:
        raise Unusable(
            Reason.PAST_END,
            f"words go on until {max(w.end for w in late) / rate:.2f} s of {length / rate:.2f} s",
        )
    labels.sort(key=lambda label: (label.start, label.end))
    labels = _mark_overlaps(_settle_own_words(labels, rate), rate)
    spans, left_out = list(_utterances(labels, length, rate)), [label for label in labels if label.fault]
    if left_out:
        _attach_sounds(spans, labels, length, rate)
    return spans, left_out


def _attach_sounds(spans: list[UtteranceSpan], labels: list[Label], length: int, rate: int) -> None:
    """Give each marked sound that no other label reaches into to its speaker's nearest utterance."""
    own: dict[str | None, list[UtteranceSpan]] = {}
    for span in spans:
        own.setdefault(span.alignment.speaker, []).append(span)
    reached, slack = 0, round(_OTHERS_OVERLAP * rate)
    for label, following in zip(labels, [*(label.start for label in labels[1:]), length], strict=True):
        is_alone = reached - slack <= label.start and label.end <= following + slack
        reached = max(reached, label.end)
        if (
            label.fault is Reason.NOISE
            and is_alone
            and max(SHORTEST_SOUND * rate, 1) <= label.end - label.start <= LONGEST_WORD * rate
            and (kind := sound_kind(label.text))
            and (theirs := own.get(label.alignment.speaker))
        ):
            after = bisect(theirs, label.start, key=lambda span: span.start)
            nearest = min(
                theirs[max(after - 1, 0) : after + 1],
                key=lambda span: max(label.start - span.stop, span.start - label.end),
            )
            nearest.sounds.append((kind, max(label.start, 0), min(label.end, length)))


def _labels(alignment: Alignment, length: int, rate: int) -> Iterator[Label]:
    are_words, slack = alignment.kind == "words", _PAST_END * rate
    late = slack if are_words else _SEGMENT_PAST_END * rate
    for begins, ends, text in alignment.words:
        kind = label_kind(text) if are_words or text else "word"
        if alignment.kind == "turns":
            yield Label(
                round(begins * rate), round(min(ends * rate, length)), text, alignment, Reason.UNALIGNED
            )
            continue
        if kind == "pause" or (kind == "noise" and begins == ends and text != UNTIMED):
            continue
        if not math.isfinite(begins + ends):
            raise Unusable(Reason.UNREADABLE, f"{alignment.origin}: {text!r} runs from {begins} to {ends}")
        start, end, fault = round(begins * rate), round(ends * rate), None
        if kind == "noise":
            fault = _MARKS.get(text, Reason.NOISE)
        elif end > length + late or (are_words and start >= length):
            fault = Reason.PAST_END
        elif not are_words and (start >= length or start == end):
            continue
        elif end <= max(start, 0) or start < -slack:
            fault = Reason.BAD_LENGTH
        elif are_words and end - start > LONGEST_WORD * rate:
            fault = Reason.TOO_LONG
        if fault:
            yield Label(start, max(start, end), text, alignment, fault)
        elif are_words:
            yield Label(start if start > 0 else 0, end if end < length else length, text, alignment)
        else:
            start, end = max(start, 0), min(end, length)
            edges = np.linspace(start, end, math.ceil((end - start) / rate / LONGEST_UTTERANCE) + 1)
            yield from (Label(a, b, "", alignment) for a, b in pairwise(edges.astype(int).tolist()))


def _settle_own_words(labels: list[Label], rate: int) -> list[Label]:
    """Drop repeats and trim rounding, so that a speaker's words overlap only when something is wrong."""
    kept: list[Label] = []
    latest: dict[str | None, Label] = {}
    for label in labels:
        before = None if label.fault else latest.get(label.alignment.speaker)
        if before and label.start < before.end:
            if max(label.start - before.start, abs(label.end - before.end)) <= _SAME_TIME * rate:
                continue
            if label.alignment.kind == before.alignment.kind == "speech":
                if label.end <= before.end:
                    continue
                label.start = before.end
            elif (
                before.end - label.start <= _OWN_OVERLAP * rate
                and before.start < label.start < before.end < label.end
            ):
                before.end = label.start
            elif label.alignment.origin != before.alignment.origin:
                raise Unusable(Reason.TWICE, f"{before.alignment.origin} and {label.alignment.origin}")
            else:
                label.fault = before.fault = Reason.OWN_OVERLAP
        if label.fault in (None, Reason.OWN_OVERLAP) and (not before or label.end > before.end):
            latest[label.alignment.speaker] = label
        kept.append(label)
    return kept


def _mark_overlaps(labels: list[Label], rate: int) -> list[Label]:
    """Fault the words that somebody else's label reaches into. Stretches of speech lose only that part."""
    speakers = [label.alignment.speaker for label in labels]
    numbers = {speaker: number for number, speaker in enumerate(dict.fromkeys(speakers))}
    if len(numbers) < 2:
        return labels
    from onthefly_sim.timeline import Timeline  # It loads numba, which read speech does without.

    times = np.array([(label.start, label.end) for label in labels]).T
    everybody = Timeline.of([numbers[speaker] for speaker in speakers], *times)
    everybody = everybody[everybody.length > 0]
    others = {who: everybody[everybody.speaker != number].union() for who, number in numbers.items()}
    edges = {who: (timeline.start.copy(), timeline.end.copy()) for who, timeline in others.items()}
    marked, slack = [], round(_OTHERS_OVERLAP * rate)
    for label in labels:
        starts, ends = edges[label.alignment.speaker]
        hits = slice(ends.searchsorted(label.start + slack, "right"), starts.searchsorted(label.end - slack))
        if label.fault or hits.start >= hits.stop:
            marked.append(label)
        elif label.alignment.kind == "words":
            label.fault = Reason.OVERLAP
            marked.append(label)
        else:
            inner = np.stack([starts[hits], ends[hits]], axis=1).ravel().clip(label.start, label.end).tolist()
            for i, (start, end) in enumerate(pairwise([label.start, *inner, label.end])):
                if start < end:
                    marked.append(Label(start, end, "", label.alignment, Reason.OVERLAP if i % 2 else None))
    return sorted(marked, key=lambda label: (label.start, label.end))


def _utterances(labels: list[Label], length: int, rate: int) -> Iterator[UtteranceSpan]:
    """Each run of words gets half of the silence that it shares with another label."""
    margin = round(LONGEST_MARGIN * rate)
    reached, first = None, 0
    for stop in range(1, len(labels) + 1):
        last, following = labels[stop - 1], labels[stop] if stop < len(labels) else None
        if last.fault:
            reached, first = max(reached or 0, last.end), stop
            continue
        if (
            following
            and not following.fault
            and following.alignment is last.alignment
            and following.start - last.end <= 2 * margin
        ):
            continue
        run, span = labels[first:stop], last.alignment.span
        before = min(margin, run[0].start - round(span[0] * rate), run[0].start)
        after = min(margin, round(min(span[1] * rate, length)) - last.end)
        if reached is not None:
            before = (
                0 if labels[first - 1].fault in _MISPLACED else min(before, (run[0].start - reached) // 2)
            )
        if following:
            after = 0 if following.fault in _MISPLACED else min(after, (following.start - last.end) // 2)
        yield from _short_utterances(run, run[0].start - max(before, 0), last.end + max(after, 0), rate)
        reached, first = max(reached or 0, last.end), stop


def _short_utterances(run: list[Label], start: int, stop: int, rate: int) -> Iterator[UtteranceSpan]:
    """The run as one utterance, or if it is long as several that part at its longest pauses."""
    words = np.array([(label.start, label.end) for label in run])
    speaker, first = unicodedata.normalize("NFC", str(run[0].alignment.speaker)), 0
    while first < len(run):
        last, end = len(run), stop
        fitting = max(int(words[:, 1].searchsorted(start + LONGEST_UTTERANCE * rate, "right")), first + 1)
        if fitting < len(run):
            low = (first + fitting + 1) // 2
            last = fitting - int(np.argmax((words[low : fitting + 1, 0] - words[low - 1 : fitting, 1])[::-1]))
            end = int(words[last - 1, 1] + words[last, 0]) // 2
        text = [label.text for label in run[first:last]] if run[0].alignment.kind == "words" else None
        yield UtteranceSpan(speaker, start, end, words[first:last] - start, text, run[0].alignment, [])
        first, start = last, end
