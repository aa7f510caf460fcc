"""Who meets whom, and who talks most."""

import pickle

import numpy as np
import pytest

import onthefly_sim as ots
from tests.support import sessions, write_corpus


def voice(pitch, seconds):
    samples = int(seconds * 8000)
    time = np.arange(samples) / 8000
    audio = sum(np.sin(2 * np.pi * pitch * harmonic * time) / harmonic for harmonic in (1, 2, 3)) / 10
    return audio, [(at, at + 2000 + at // 3000 % 7 * 160) for at in range(0, samples - 2999, 3000)]


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    """Forty voices, named by their pitch. Every fourth has 30 s of speech, and the others 3 s."""
    pitches = np.random.default_rng(0).permutation(np.arange(80, 280, 5)).tolist()
    made = [(str(pitch), *voice(pitch, 3 if at % 4 else 30)) for at, pitch in enumerate(pitches)]
    return write_corpus(tmp_path_factory.mktemp("voices") / "s", made, 8000)


def test_pitch_is_measured(voices):
    assert voices.pitches == pytest.approx(list(map(int, voices.speakers)), rel=0.02)


def test_similar_voices_meet_in_their_share_of_the_sessions(voices):
    made = sessions(voices, 300, duration=2, speakers=3, speaker_choice={"similar_voices": 0.5})
    assert np.mean([np.ptp(list(map(int, one.speakers))) <= 20 for one in made]) == pytest.approx(
        0.5, abs=0.08
    )
    assert len({name for one in made for name in one.speakers}) == 40


def test_a_session_keeps_to_one_corpus_and_the_corpora_keep_their_weights(voices, corpus):
    both = ots.Corpus.combine({"x": voices, "y": corpus}, [1, 3])
    made = sessions(both, 400, duration=2, speakers=3, speaker_choice={"same_group": 1})
    sources = [{name[0] for name in one.speakers} for one in made]
    assert set(map(len, sources)) == {1}
    assert sources.count({"y"}) == pytest.approx(300, abs=25)


def test_groups_survive_selection_and_pickling_and_small_ones_host_small_sessions(voices):
    def group(name):
        return "pair" if int(name) < 90 else int(name) % 10

    grouped = voices.grouped({name: group(name) for name in voices.speakers})
    assert grouped.fingerprint != voices.fingerprint
    grouped, choice = (
        pickle.loads(pickle.dumps(grouped.exclude(["200"]))),
        {"same_group": 1, "similar_voices": 0.5},
    )
    made = sessions(grouped, 300, duration=2, speakers=[2, 3], speaker_choice=choice)
    assert all(len(set(map(group, one.speakers))) == 1 for one in made)
    assert {len(one.speakers) for one in made if group(one.speakers[0]) == "pair"} == {2}
    with pytest.raises(ots.ConfigError, match="needs a group of 2 speakers and the largest has 1"):
        sessions(
            voices.grouped({name: name for name in voices.speakers}), 0, speakers=2, speaker_choice=choice
        )


@pytest.mark.parametrize("settings", [{}, {"turns": "markov"}])
def test_large_shares_go_to_speakers_with_enough_speech_and_repeats_are_reported(voices, settings):
    with pytest.warns(UserWarning, match=r"about \d+% of a session's speech repeats audio"):
        plain = sessions(voices, 40, duration=30, speaker_choice={"enough_speech": False}, **settings)
    for one in plain:
        lengths = {word.text: word.end - word.start for word in one.words}
        assert one.repeated == pytest.approx(
            1 - sum(lengths.values()) / sum(w.end - w.start for w in one.words)
        )
    made = sessions(voices, 40, duration=30, **settings)
    assert np.mean([one.repeated for one in plain]) > 0.3
    assert np.mean([one.repeated for one in made]) < 0.05
    assert len({name for one in made for name in one.speakers}) > 20
