"""Turns of whole phrases and utterances, and backchannels. Each word's text says where it is from."""

from itertools import pairwise

import numpy as np
import pytest

from tests.conversations import assert_well_formed, ratios, talkers
from tests.support import sessions, write_corpus
from tests.turns.corpora import write_texts


def reading(speaker, rng, utterances=30):
    """Words are named utterance.phrase.word.words in the phrase.phrases in the utterance."""
    for number in range(utterances):
        sizes = rng.integers(2, 12, rng.integers(1, 5))
        phrases = (
            " ".join(f"{number}.{at}.{word}.{size}.{len(sizes)}" for word in range(size))
            for at, size in enumerate(sizes)
        )
        yield speaker, " | ".join(phrases), {}


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    rng = np.random.default_rng(0)
    return write_texts(
        tmp_path_factory.mktemp("readers") / "s", [line for who in "abcde" for line in reading(who, rng)]
    )


def places(said):
    return [tuple(map(int, word.text.split("."))) for word in said.words]


@pytest.mark.parametrize("turns", ["closed_loop", "markov"])
@pytest.mark.parametrize("unit", ["phrase", "utterance"])
def test_turns_are_whole_units_that_go_on_where_the_speaker_stopped(readers, turns, unit):
    settings = {"turn_unit": unit, "turns": turns, "backchannels": None, "speed": [0.9, 1.1]}
    for session in sessions(readers, 20, duration=60, speakers=3, max_simultaneous=2, **settings):
        assert_well_formed(session, 3, 2)
        for speaker in session.speakers:
            own = [places(said) for said in session.transcript.utterances if said.speaker == speaker]
            for (first, *_), (*_, last) in zip(own, own, strict=True):
                assert (first[0], first[2], last[2] + 1) == (last[0], 0, last[3])
                assert unit == "phrase" or (first[1], last[1] + 1) == (0, last[4])
            for (number, phrase, word, words, phrases), following in pairwise(sum(own, [])):  # noqa: RUF017
                expected = (number, phrase, word + 1) if word + 1 < words else (number, phrase + 1, 0)
                assert following[:3] == (expected if expected[1] < phrases else ((number + 1) % 30, 0, 0))


@pytest.mark.parametrize(("unit", "limit"), [("phrase", 0.002), ("utterance", 0.004)])
@pytest.mark.parametrize("labels", [{}, {"bridge": [0.1, 1], "label_padding": [0, 0.1]}])
def test_ratios_are_nearly_met(readers, unit, limit, labels):
    misses = [
        np.subtract(ratios(talkers(one.segments, 60)), (one.target_silence, one.target_overlap))
        for one in sessions(readers, 40, duration=60, turn_unit=unit, turns="markov", **labels)
    ]
    assert np.abs(misses).mean() < limit


def test_phrases_that_would_miss_by_far_give_way_to_words(tmp_path):
    words = [(start, start + 4000) for start in range(0, 160_000, 4000)]
    unbroken = write_corpus(tmp_path / "store", [(name, np.full(160_000, 0.1), words) for name in "abc"])
    made = sessions(
        unbroken, 30, duration=20, speakers=1, turn_unit="phrase", silence={"mean": 0.5, "var": 0.05}
    )
    assert max(abs(one.silence - one.target_silence) for one in made) <= 0.1
    assert {len(one.words) % 40 == 0 for one in made} == {True, False}


def test_a_turn_longer_than_any_utterance_goes_on_after_a_short_pause(readers):
    turns = {"model": "markov", "turn_median": 40, "turn_sigma": 0, "transitions": {"switch": 1}}
    for session in sessions(
        readers, 5, duration=80, speakers=2, turns=turns, turn_unit="phrase", silence=None, overlap=None
    ):
        assert len(session.segments) > 6
        assert sum(a.speaker != b.speaker for a, b in pairwise(session.segments)) <= 2
        assert session.silence < 0.12


@pytest.fixture(scope="module")
def listeners(tmp_path_factory):
    rng = np.random.default_rng(1)
    short = {
        "a": ["Yeah. | and", "the | MM-HMM | Oh, okay | I see", "he said yes to it all | Ja"],
        "b": ["¿Sí? | so | uh huh", "JA! | yeah but"],
        "c": ["so | in | to be | at | up | of | a longer one"],
    }
    lines = [(who, text, {}) for who, texts in short.items() for text in texts]
    lines += [(who, " ".join(["reading"] * rng.integers(6, 14)), {}) for who in short for _ in range(40)]
    return write_texts(tmp_path_factory.mktemp("listeners") / "s", lines)


UNLISTED = {"so", "in", "to be", "at", "up", "of"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"turn_unit": "phrase"}, [{"Yeah.", "MM-HMM", "Oh, okay", "I see"}, {"uh huh"}, UNLISTED]),
        ({"backchannels": "english"}, [{"Yeah.", "MM-HMM", "Oh, okay", "I see"}, {"uh huh"}, UNLISTED]),
        ({"backchannels": ["ja", "sí"]}, [{"Ja"}, {"¿Sí?", "JA!"}, UNLISTED]),
    ],
)
def test_backchannels_are_listed_free_standing_words_or_else_the_shortest_phrases(
    listeners, settings, expected
):
    turns = {
        "model": "markov",
        "transitions": {"switch": 1, "backchannel": 1},
        "turn_sigma": 0,
        "turn_median": 4,
    }
    heard = {who: [] for who in "abc"}
    for session in sessions(
        listeners, 20, duration=40, speakers=3, turns=turns, silence=None, overlap=None, **settings
    ):
        for said in session.transcript.utterances:
            if any(other.start < said.start and said.end < other.end for other in session.segments):
                heard[said.speaker].append(said.text)
    assert [set(texts) for texts in heard.values()] == expected
    assert min(map(len, heard.values())) > 20
