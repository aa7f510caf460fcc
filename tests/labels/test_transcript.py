import json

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


def spoken(speaker, start, text):
    words = [Word(speaker, start + at, start + at + 1, word) for at, word in enumerate(text.split())]
    return Utterance(speaker, start, words[-1].end, words)


PUNCTUATED = Transcript(
    "talk",
    ("ann", "bo"),
    [spoken("ann", 0.011, "Um, Twenty One cats!"), spoken("bo", 3, "¿Qué?"), spoken("bo", 5, "I'm OK")],
)


def test_serialized_output_with_speaker_tags_and_times():
    assert PUNCTUATED.serialized(speaker="<spk{}>") == "<spk0> Um, Twenty One cats! <spk1> ¿Qué? I'm OK"
    assert PUNCTUATED.serialized(time="<|{:.2f}|>") == (
        "<|0.02|> Um, Twenty One cats! <|4.02|> <sc> <|3.00|> ¿Qué? <|4.00|> <|5.00|> I'm OK <|7.00|>"
    )
    assert PUNCTUATED.serialized(speaker="{name}:", time="<t{step}>", resolution=0.5).startswith(
        "ann: <t0> Um,"
    )
    assert PUNCTUATED.serialized(time="<t{step}>", resolution=0.5).endswith("<t10> I'm OK <t14>")


def test_normalized_words_keep_or_share_out_their_times():
    def normalize(text):
        return text.replace("Um,", "").replace("Twenty One", "21").replace("I'm", "I am").replace("¿Qué?", "")

    normalized = PUNCTUATED.normalized(normalize, "lower")
    assert [(word.text, round(word.start, 3), round(word.end, 3)) for word in normalized.words] == [
        ("21", 0.011, 3.011),
        ("cats!", 3.011, 4.011),
        ("i", 5, 5.5),
        ("am", 5.5, 6),
        ("ok", 6, 7),
    ]
    assert [one[:3] for one in normalized.utterances] == [one[:3] for one in PUNCTUATED.utterances]
    plain = ots.Config(targets={"case": "upper", "normalizer": "no_punctuation"}).targets.text(PUNCTUATED)
    assert plain.serialized() == "UM TWENTY ONE CATS <sc> QUÉ I'M OK"


def test_the_configs_case_and_normalizer_reach_batches_and_exports(corpus, tmp_path):
    ots.text_normalizer("first_word")(lambda text: text.split()[0] + "x")
    targets = {"transcripts": True, "case": "upper", "normalizer": "first_word"}
    dataset = ots.SessionDataset(corpus, ots.Config(duration=8, targets=targets))
    session = dataset.session(0)
    expected = [one.words[0].text.upper() + "X" for one in session.transcript.utterances]
    assert [one.text for one in dataset.collate([session]).transcripts[0].utterances] == expected
    ots.export_sessions(dataset, tmp_path, 1, audio_format=None, progress=False)
    assert [
        one["words"] for one in json.loads((tmp_path / f"seglst/{session.id}.json").read_text())
    ] == expected
