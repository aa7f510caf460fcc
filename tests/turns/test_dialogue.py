import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import onthefly_sim as ots
from tests.conversations import assert_well_formed
from tests.support import sessions
from tests.turns.corpora import write_texts

VOICES = {"short": "ab", "long": "cd", "three": "efg"}
LINES = {"short": 6, "long": 60, "three": 30}


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """Words are named dialogue.line.word, and the store holds the lines in another order."""
    rng, lines = np.random.default_rng(0), []
    for name, voices in VOICES.items():
        for order in rng.permutation(LINES[name]).tolist():
            text = " ".join(
                f"{name}.{order}.{word}" + " |" * (word == 3) for word in range(rng.integers(1, 9))
            )
            lines.append((voices[order % len(voices)], text, {"dialogue": name, "order": order}))
    return write_texts(tmp_path_factory.mktemp("scripts") / "s", lines)


def heard(session):
    return [word.text for said in session.transcript.utterances for word in said.words]


def script_of(corpus, name):
    return " ".join(line.text for line in corpus.dialogue(name)).split()


def test_a_corpus_gives_its_dialogues_in_order(scripts):
    assert scripts.dialogues == list(VOICES)
    assert [line.text.split(".")[1] for line in scripts.dialogue("short")] == list("012345")
    assert [line.speaker for line in scripts.dialogue("short")] == list("ababab")


@pytest.mark.parametrize("ratios", [{}, {"silence": None, "overlap": None}, {"silence": 0.3, "overlap": 0}])
def test_sessions_play_a_stretch_of_one_dialogue_in_order_with_new_timing(scripts, ratios):
    made = sessions(scripts, 60, duration=30, speakers=[2, 3], turns="dialogue", speed=[0.9, 1.1], **ratios)
    for session in made:
        words = heard(session)
        name = words[0].split(".")[0]
        script = script_of(scripts, name)
        assert words == script[script.index(words[0]) :][: len(words)]
        assert_well_formed(session, len(VOICES[name]))
        assert words == script if name == "short" else session.duration > 24
    assert {heard(session)[0].split(".")[0] for session in made} == set(VOICES)
    assert len({tuple(session.segments) for session in made}) == len(made)
    if made[0].target_silence is not None:
        misses = [(one.silence - one.target_silence, one.overlap - one.target_overlap) for one in made]
        assert np.abs(misses).mean() < 0.01


def test_a_reply_during_a_recorded_utterance_keeps_its_place(tmp_path):
    call = {"dialogue": "call"}
    lines = [("a", "first phrase | | | | after that reply", call), ("b", "reply", call | {"offset": 6400})]
    lines.append(("b", "mm", call | {"offset": 17600}))
    for session in sessions(
        write_texts(tmp_path / "s", lines), 10, speakers=2, turns="dialogue", silence=None, overlap=None
    ):
        _, _, host, inside = session.transcript.utterances
        assert heard(session) == ["first", "phrase", "reply", "after", "that", "reply", "mm"]
        assert host.start < inside.start < inside.end < host.end


def test_no_dialogue_crosses_a_split(scripts):
    for seed in range(8):
        train, validation = scripts.exclude(list("efg")).split(2, seed)
        assert sorted(train.dialogues + validation.dialogues) == ["long", "short"]
    assert scripts.exclude(["a"]).dialogues == ["long", "three"]


def test_what_a_corpus_lacks_is_named(scripts, corpus):
    with pytest.raises(ots.DataError, match="has no dialogues; prepare it again"):
        sessions(corpus, 0, turns="dialogue")
    with pytest.raises(ots.ConfigError, match="no dialogue with all its speakers"):
        sessions(scripts.select(list("ace")), 0, turns="dialogue", speakers=2)
    with pytest.raises(ots.ConfigError, match=r"1 is too few .* 2, 3 speakers"):
        sessions(scripts, 0, turns="dialogue", speakers={1: 1, 2: 1000})


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs the espeak-ng program")
def test_the_example_voices_a_script(tmp_path, capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "script_to_sessions.py")
    example["main"](tmp_path)
    printed = [line.split(": ")[1] for line in capsys.readouterr().out.splitlines()]
    assert " ".join(printed) == " ".join(text for _, text in example["SCRIPT"])
    assert len(list((tmp_path / "sessions" / "audio").iterdir())) == 4
