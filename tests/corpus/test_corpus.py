import pickle
import shutil

import numpy as np
import pytest
from scipy import stats

from benchmarks.generated_store import generate_store
from onthefly_sim import ConfigError, Corpus
from onthefly_sim.corpus.words import SOURCE_WORD
from onthefly_sim.store import layout


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return Corpus.open(generate_store(tmp_path_factory.mktemp("a") / "large", 12, 40, 8000))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return Corpus.open(generate_store(tmp_path_factory.mktemp("b") / "small", 3, 10, seed=1))


def all_words(store, name, low=0, high=np.inf):
    rows = []
    for number, (origin, length, first, count, speaker) in enumerate(store.utterances[:, :5].tolist()):
        if store.speakers[speaker] == name and low <= length / store.sample_rate <= high:
            edges = [0, *store.words[first : first + count].ravel().tolist(), length]
            for i in range(count):
                before, start, end, after = edges[2 * i : 2 * i + 4]
                rows.append((origin + start, origin + end, start - before, after - end, number, first + i))
    return rows


def read_words(corpus, speaker, position, count):
    words = np.empty(count, SOURCE_WORD)
    which, filled = corpus.read_words(speaker, position, words)
    return which, words[:filled]


@pytest.mark.parametrize("seconds", [(0, np.inf), (8, 12)])
def test_a_speakers_words_against_a_plain_list(large, seconds):
    corpus, rng = large.exclude(["speaker03"]).filter(*seconds), np.random.default_rng(0)
    for speaker, name in enumerate(corpus.speakers):
        words = all_words(large.stores[0], name, *seconds)
        for position, count in [(0.0, 1000), (np.nextafter(1, 0), 3), (rng.random(), 50)]:
            first = min(int(position * len(words)), len(words) - 1)
            assert (
                read_words(corpus, speaker, position, count)[1].tolist()
                == (words[first:] + words[:first])[:count]
            )


def test_every_speaker_is_as_likely_in_every_slot(large):
    rng = np.random.default_rng(0)
    draws = np.array([large.draw_speakers(rng, 4) for _ in range(3000)])
    assert (np.diff(np.sort(draws)) > 0).all()
    assert min(stats.chisquare(np.bincount(slot, minlength=12)).pvalue for slot in draws.T) > 0.001
    assert sorted(large.draw_speakers(rng, 12)) == list(range(12))
    with pytest.raises(ConfigError, match=r"13 speakers.*has 12"):
        large.draw_speakers(rng, 13)


@pytest.mark.parametrize(("weights", "share"), [(None, 0.2), ([1, 3], 0.75)])
def test_combined_corpora(large, small, weights, share):
    corpus, rng = Corpus.combine([large, small], weights), np.random.default_rng(0)
    assert (corpus.speakers[0], corpus.speakers[12]) == ("large/speaker00", "small/speaker00")
    assert np.mean([corpus.draw_speakers(rng, 2) >= 12 for _ in range(4000)]) == pytest.approx(
        share, abs=0.02
    )
    assert sorted(corpus.draw_speakers(rng, 15)) == list(range(15))
    which, words = read_words(corpus, 13, 0.5, 10)
    assert corpus.stores[which].sample_rate == 16000
    assert np.array_equal(words, read_words(small, 1, 0.5, 10)[1])
    assert set(corpus.stores[which].utterances[words["utterance"], layout.SPEAKER]) == {1}


def test_a_split_is_disjoint_seeded_and_takes_from_each_corpus(large, small):
    corpus = Corpus.combine({"x": large, "y": small})
    train, validation = corpus.split(1 / 3, seed=1)
    assert sorted(train.speakers + validation.speakers) == corpus.speakers
    assert [name[0] for name in validation.speakers] == list("xxxxy")
    assert corpus.split(5, seed=1)[1].speakers == validation.speakers != corpus.split(5, seed=2)[1].speakers


def test_a_selection_pickles_small_and_its_fingerprint_follows_content(large, small, tmp_path):
    corpus = Corpus.combine([large.filter(7).split(2)[0], small], [1, 2])
    copy = pickle.loads(pickle.dumps(corpus))
    assert len(pickle.dumps(corpus)) < 1000
    assert (copy.speakers, copy.fingerprint) == (corpus.speakers, corpus.fingerprint)
    assert Corpus.open(shutil.copytree(small.stores[0].path, tmp_path / "x")).fingerprint == small.fingerprint
    others = [large, large.filter(7), large.exclude("speaker00"), corpus, Corpus.combine([large, small])]
    assert len({other.fingerprint for other in others}) == len(others)


def test_the_summary_counts_the_selection(large):
    words = len(all_words(large.stores[0], "speaker05"))
    assert f"1 speakers, 0.01 hours, {words} words" in large.select(["speaker05"]).summary()


def test_impossible_selections(large, small):
    for message, select in {
        "no speaker 'nobody'": lambda: large.exclude(["nobody"]),
        "leaves no speaker": lambda: large.filter(min_seconds=100),
        "does not divide": lambda: small.split(3),
        "2 positive numbers": lambda: Corpus.combine([large, small], [1, -1]),
        "the same speech": lambda: Corpus.combine([large, large.filter(7)]),
    }.items():
        with pytest.raises(ConfigError, match=message):
            select()


def test_speakers_with_too_few_utterances_can_be_left_out(large):
    store = large.stores[0]
    is_long = store.utterances[:, layout.SAMPLES] >= 11 * store.sample_rate
    counts = np.bincount(store.utterances[is_long, layout.SPEAKER], minlength=12)
    expected = [name for name, count in zip(large.speakers, counts, strict=True) if count >= 2]
    assert 0 < len(expected) < 12
    assert large.filter(min_seconds=11, min_utterances=2).speakers == expected


def test_speakers_stay_equally_likely_in_a_selection_from_corpora_without_weights(large, small):
    combined, rng = Corpus.combine([large, small]), np.random.default_rng(0)
    corpus = combined.select(combined.speakers[:1] + combined.speakers[12:])
    counts = np.bincount([corpus.draw_speakers(rng, 1)[0] for _ in range(2000)])
    assert counts == pytest.approx([500] * 4, rel=0.15)
