from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from tests.support import activity, measured_ratios, sessions, write_corpus

pytestmark = pytest.mark.filterwarnings("ignore:about .* repeats audio")


def assert_keeps_the_rules(session, speakers, at_once, bridge=0.2):
    active = activity(session)
    assert len(set(session.speakers)) == speakers
    assert active.any(1).all()
    assert active.sum(0, dtype=np.int8).max() <= at_once
    assert all(0 <= start < end <= session.duration for _, start, end in session.segments)
    arrivals = [next(start for who, start, _ in session.segments if who == name) for name in session.speakers]
    assert arrivals == sorted(arrivals)
    words = session.words
    for name in session.speakers:
        own = [word for word in words if word.speaker == name]
        assert all(earlier.end <= later.start for earlier, later in pairwise(own))
        # The segments are exactly the words with their short pauses bridged.
        bridged = [[own[0].start, own[0].end]]
        for word in own[1:]:
            if word.start - bridged[-1][1] < max(bridge, 1e-9):
                bridged[-1][1] = word.end
            else:
                bridged.append([word.start, word.end])
        assert bridged == [[start, end] for who, start, end in session.segments if who == name]


@pytest.mark.parametrize("turns", ["closed_loop", "markov"])
@pytest.mark.parametrize("seed", range(30))
def test_the_rules_hold_for_any_settings(corpus, seed, turns, monkeypatch):
    rng = np.random.default_rng(seed)
    speakers = int(rng.choice([1, 2, 3, 4, 8, 16]))
    at_once = int(rng.choice([1, 2, 3, 16]))
    settings = {
        "duration": max(rng.choice([1, 3.217, 10, 30]), speakers / 4),
        "speakers": speakers,
        "max_simultaneous": at_once,
        "silence": rng.choice([0, 0.05, 0.3, 0.9, 0.99]),
        "overlap": rng.choice([0, 0.05, 0.3, 0.6, 0.95]) * (at_once > 1),
        "bridge": rng.choice([0, 0.2, 0.5]),
        "speed": [0.9, 1.1] if seed % 3 == 0 else None,
    }
    # Without the check for targets out of reach, since a distribution's tail may draw any of these.
    monkeypatch.setattr("onthefly_sim.plan.planner.check_feasible", lambda planner: None)
    for session in sessions(corpus, 6, seed, turns=turns, **settings):
        assert session.length == round(settings["duration"] * 16000)
        assert_keeps_the_rules(session, speakers, at_once, settings["bridge"])


@pytest.mark.parametrize(("duration", "limit"), [(20, 0.008), (90, 0.003), (600, 0.001)])
def test_each_session_meets_its_own_targets(speech_corpus, duration, limit):
    for session in sessions(speech_corpus, 2400 // duration, duration=duration):
        targets = session.target_silence, session.target_overlap
        assert measured_ratios(session) == pytest.approx(targets, abs=limit)
        assert (session.silence, session.overlap) == pytest.approx(measured_ratios(session))


def test_targets_have_the_asked_mean_and_variance_in_every_shard(corpus):
    made = sessions(
        corpus, 1600, duration=5, silence={"mean": 0.3, "var": 0.01}, overlap={"mean": 0.1, "var": 0.002}
    )
    targets = np.array([(session.target_silence, session.target_overlap) for session in made])
    assert targets.var(0) == pytest.approx([0.01, 0.002], rel=0.03)
    assert abs(np.corrcoef(targets.T)[0, 1]) < 0.03
    for stride in (1, 2, 3, 4, 8, 16):
        assert targets[stride - 1 :: stride].mean(0) == pytest.approx([0.3, 0.1], abs=0.008)


def test_silence_and_overlap_are_spread_evenly(corpus):
    counts = (
        activity(session)[:, ::80].sum(0).reshape(5, -1) for session in sessions(corpus, 1500, duration=20)
    )
    shares = np.mean([((count == 0).mean(1), (count > 1).mean(1)) for count in counts], axis=0)
    assert np.abs(shares / shares.mean(1, keepdims=True) - 1).max() < 0.1


def test_speaker_counts_follow_their_weights_and_one_speaker_has_no_overlap(corpus):
    made = sessions(corpus, 400, duration=8, speakers={1: 1, 2: 3, 3: 6, 4: 10})
    counts = Counter(len(session.speakers) for session in made)
    assert [counts[count] for count in (1, 2, 3, 4)] == pytest.approx([20, 60, 120, 200], abs=4)
    assert {(one.target_overlap, one.overlap) for one in made if len(one.speakers) == 1} == {(0, 0)}


def test_sentences_have_the_negative_binomial_length_and_change_speaker_as_often_as_asked(tmp_path):
    words = [(start, start + 4000) for start in range(0, 4000 * 3000, 4000)]
    fluent = write_corpus(tmp_path / "s", [(name, np.full(4000 * 3000, 0.1), words) for name in "abc"])
    made = sessions(fluent, 12, duration=600, speakers=3, silence=0.4, overlap=0, turns={"turn_prob": 0.7})
    lengths = np.concatenate([np.diff(session.timeline[:, 1:]).ravel() / 4000 for session in made])
    assert lengths.mean() == pytest.approx(8.6, rel=0.1)
    assert np.mean(lengths == 1) == pytest.approx(0.05**0.4, abs=0.03)
    changes = np.concatenate([np.diff(session.timeline[:, 0]) != 0 for session in made])
    assert changes.mean() == pytest.approx(0.7, abs=0.03)


def test_dominance_makes_shares_uneven_down_to_its_floor(corpus):
    def least_share(**turns):
        made = sessions(corpus, 30, duration=600, turns=turns)
        return np.median([np.bincount(one.timeline[:, 0]).min() / len(one.timeline) for one in made])

    assert least_share(dominance=0.2, min_dominance=0) < 0.03
    assert 0.09 < least_share(dominance=0.2, min_dominance=0.1) < 0.18
    assert least_share(dominance=1000) > 0.18


def test_pauses_and_overlaps_stay_within_their_bounds(corpus):
    turns = {"pause_bounds": [0.1, 1.0], "overlap_bounds": [0, 0.5]}
    for session in sessions(corpus, 20, silence=0.2, overlap=0.05, turns=turns):
        _, starts, ends = session.timeline.rows.T
        gaps = (starts[1:] - np.maximum.accumulate(ends)[:-1]) / 16000
        assert ((gaps <= 0) | (gaps >= 0.1)).all()
        assert -0.5 <= gaps.min() < gaps.max() <= 1.0
        assert measured_ratios(session) == pytest.approx((0.2, 0.05), abs=0.003)


def test_words_are_not_said_twice_while_unsaid_ones_are_left(speech_corpus):
    said = [session.speech.words["id"] for session in sessions(speech_corpus, 100, duration=60)]
    assert np.mean([1 - len(set(words)) / len(words) for words in said]) < 0.01


@pytest.mark.parametrize("word_seconds", [0.3, 2.0])
def test_a_corpus_of_one_word_per_speaker_works(tmp_path, word_seconds):
    samples = round(word_seconds * 16000)
    tiny = write_corpus(tmp_path / "s", [(name, np.full(samples, 0.1), [(0, samples)]) for name in "abcd"])
    with pytest.warns(UserWarning, match="repeats audio"):
        made = sessions(tiny, 30, duration=20)
    for session in made:
        assert_keeps_the_rules(session, 4, 4)
        assert all(word.end - word.start == pytest.approx(word_seconds) for word in session.words)
        assert session.silence == pytest.approx(session.target_silence, abs=word_seconds / 20)
