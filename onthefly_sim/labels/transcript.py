"""Who said what when, in the shapes that multi-talker ASR trains on and is scored with."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple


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

    def serialized(self, change: str = "<sc>") -> str:
        """Serialized output: the utterances in order of start, with `change` where the speaker changes."""
        turns = groupby((said for said in self.utterances if said.words), key=lambda said: said.speaker)
        return f" {change} ".join(" ".join(said.text for said in turn) for _, turn in turns)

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
