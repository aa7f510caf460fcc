import pytest

import onthefly_sim as ots
from onthefly_sim.labels.transcript import Transcript, Utterance, Word
from onthefly_sim.simulator import Simulator


def said(speaker, start, text):
    words = [Word(speaker, start + at, start + at + 1, word) for at, word in enumerate(text.split())]
    return Utterance(speaker, start, start + max(len(words), 1), words)


TALK = Transcript(
    "talk",
    ("ann", "bo"),
    [
        said("ann", 0, "a b c"),
        said("bo", 1.5, "x"),
        said("ann", 4, "d"),
        said("bo", 5, ""),
        said("ann", 7, "e"),
    ],
)


def test_serialized_output_marks_changes_of_speaker():
    assert TALK.serialized() == "a b c <sc> x <sc> d e"
    assert TALK.serialized("|") == "a b c | x | d e"


def test_words_by_time_and_by_speaker():
    assert [word.text for word in TALK.words] == list("abxcde")
    assert TALK.text_of("ann") == TALK.text_of(0) == "a b c d e"
    assert TALK.words_of("bo") == [("bo", 1.5, 2.5, "x")]
    assert TALK.words_of(2) == []
    with pytest.raises(ValueError, match="cy"):
        TALK.words_of("cy")


def test_seglst():
    assert TALK.seglst()[1] == {
        "session_id": "talk",
        "speaker": "bo",
        "start_time": 1.5,
        "end_time": 2.5,
        "words": "x",
    }


@pytest.mark.parametrize("crop", [None, 3])
def test_words_lie_in_their_segments(corpus, crop):
    simulator = Simulator(corpus, ots.Config(duration=20, crop=crop))
    for session in map(simulator.session, range(20)):
        transcript = session.transcript
        assert [utterance[:3] for utterance in transcript.utterances] == session.segments
        assert sorted(transcript.words) == sorted(session.words)
        for speaker, start, end, words in transcript.utterances:
            assert all(word.speaker == speaker and start <= word.start < word.end <= end for word in words)
