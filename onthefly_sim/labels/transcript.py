"""Who said what when, in the shapes that multi-talker ASR trains on and is scored with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, Literal, NamedTuple

Case = Literal["lower", "upper"]


class Word(NamedTuple):
    """A word as it lies in the session. Seconds."""

    speaker: str
    start: float
    end: float
    text: str


class Utterance(NamedTuple):
    """A segment with its words. Speech without a transcript, and a word cut by a crop, has none."""

    speaker: str
    start: float
    end: float
    words: list[Word]

    @property
    def text(self) -> str:
        return " ".join([word.text for word in self.words])


@dataclass(frozen=True)
class Transcript:
    """The words of one session.

    Attributes:
        speakers: Names in order of arrival, which is the order of the target columns.
        utterances: One for each segment, in order of start.
    """

    session_id: str
    speakers: tuple[str, ...]
    utterances: list[Utterance]

    @property
    def words(self) -> list[Word]:
        """Everybody's words in order of start."""
        return sorted((word for said in self.utterances for word in said.words), key=lambda word: word.start)

    def words_of(self, speaker: str | int) -> list[Word]:
        """The words of a speaker, given by name or by target column. An empty column has none."""
        if isinstance(speaker, str):
            if speaker not in self.speakers:
                raise ValueError(f"{self.session_id} has no speaker {speaker!r}; it has {self.speakers}")
            name = speaker
        elif speaker < len(self.speakers):
            name = self.speakers[speaker]
        else:
            return []
        return [word for said in self.utterances if said.speaker == name for word in said.words]

    def text_of(self, speaker: str | int) -> str:
        return " ".join(word.text for word in self.words_of(speaker))

    def normalized(
        self, normalize: Callable[[str], str] | None = None, case: Case | None = None
    ) -> Transcript:
        """With `normalize` applied to each segment's text, and then in "lower" or "upper" case.

        A word that stays keeps its times. Words that replace others share out the time of those.
        """
        if case not in (None, "lower", "upper"):
            raise ValueError(f"case: got {case!r}; use 'lower', 'upper' or None")
        if normalize is None and case is None:
            return self
        utterances = []
        for said in self.utterances:
            words = (
                _respelled(said.words, normalize(said.text).split())
                if normalize and said.words
                else said.words
            )
            if case:
                words = [Word(*word[:3], getattr(word.text, case)()) for word in words]
            utterances.append(said._replace(words=words))
        return replace(self, utterances=utterances)

    def serialized(
        self, change: str = "<sc>", speaker: str = "", time: str = "", resolution: float = 0.02
    ) -> str:
        """Serialized output: the segments in order of start, with `change` where the speaker changes.

        Args:
            speaker: A tag such as "<spk{}>" to begin each turn, in place of `change`. It is formatted
                with the speaker's target column, and may use `{name}`.
            time: A token such as "<|{:.2f}|>" for the start and the end of each segment's words. It is
                formatted with the seconds, and may use `{step}`, their multiple of `resolution`.
            resolution: Times are rounded to this many seconds.

        Example:
            >>> transcript.serialized(speaker="<spk{}>", time="<|{:.2f}|>")
            '<spk0> <|0.50|> good morning <|1.30|> <spk1> <|1.10|> hello <|1.52|>'
        """
        if not resolution > 0:
            raise ValueError(f"resolution: got {resolution!r}; use seconds above 0")

        def token(seconds: float) -> str:
            step = round(seconds / resolution)
            return time.format(round(step * resolution, 9), step=step)

        parts: list[str] = []
        spoken = [said for said in self.utterances if said.words]
        if time:
            # Label padding, or a word cut by a crop, can put a segment's start well before its first word.
            spoken.sort(key=lambda said: said.words[0].start)
        for name, turn in groupby(spoken, key=lambda said: said.speaker):
            if speaker or parts:
                parts.append(speaker.format(self.speakers.index(name), name=name) if speaker else change)
            for said in turn:
                parts += token(said.words[0].start), said.text, token(said.words[-1].end)
        return " ".join(filter(None, parts))

    def seglst(self) -> list[dict[str, Any]]:
        """The segment list that meeteval scores."""
        return [
            {
                "session_id": self.session_id,
                "speaker": said.speaker,
                "start_time": said.start,
                "end_time": said.end,
                "words": said.text,
            }
            for said in self.utterances
        ]


def _respelled(words: list[Word], texts: list[str]) -> list[Word]:
    """`texts` with the times of the `words` that they match, letter case and punctuation aside."""

    def bare(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold()))

    matcher = SequenceMatcher(None, [bare(word.text) for word in words], list(map(bare, texts)), False)
    new = []
    for _, first, stop, new_first, new_stop in matcher.get_opcodes():
        old, spellings = words[first:stop], texts[new_first:new_stop]
        if len(old) == len(spellings):
            new += [word._replace(text=text) for word, text in zip(old, spellings, strict=True)]
        elif spellings:
            # Words that replace none take the instant at which the word before them ends.
            instant = words[first - 1].end if first else words[0].start
            start, end = (old[0].start, old[-1].end) if old else (instant, instant)
            step = (end - start) / len(spellings)
            new += [
                Word(words[0].speaker, start + place * step, start + (place + 1) * step, text)
                for place, text in enumerate(spellings)
            ]
    return new
