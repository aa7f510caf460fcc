"""Label conventions from tight to loose."""

import numpy as np
import pytest

from tests.support import activity, measured_ratios, render, sessions

LOOSE = {"bridge": [0.05, 1.0], "label_padding": [0, 0.2], "duration": 40}


def labels_from_words(session, speaker):
    """As a person would label them: short pauses passed over, then each edge moved outward."""
    rate, active, last_end = session.sample_rate, np.zeros(session.length, bool), -np.inf
    padding = round(session.label_padding * rate)
    for who, start, end, _ in session.words:
        if who == speaker:
            begin = last_end if start - last_end < session.bridge - 1e-9 else start
            active[round(begin * rate) - padding : round(end * rate) + padding] = True
            last_end = end
    return active


@pytest.mark.parametrize("turns", ["closed_loop", "markov"])
def test_labels_and_ratios_are_exact_under_each_sessions_convention(corpus, turns):
    made = sessions(corpus, 25, turns=turns, **LOOSE)
    for session in made:
        assert np.array_equal(
            activity(session), [labels_from_words(session, one) for one in session.speakers]
        )
        assert measured_ratios(session) == pytest.approx(
            (session.target_silence, session.target_overlap), abs=0.005
        )
    assert np.ptp([one.bridge for one in made]) > 0.6
    assert np.ptp([one.label_padding for one in made]) > 0.15


def test_loose_turns_hold_the_sources_own_pauses(corpus):
    pauses = [
        later.start - earlier.end
        for session in sessions(corpus, 10, duration=60, bridge=1, turns="markov")
        for said in session.transcript.utterances
        for earlier, later in zip(said.words, said.words[1:], strict=False)
    ]
    assert 0.7 < max(pauses) < 1
    assert np.mean(np.array(pauses) > 0.2) > 0.03


@pytest.mark.parametrize("crop", [None, 3])
def test_the_word_timeline_is_where_the_stems_sound(corpus, crop):
    made, batch = render(corpus, 6, stems=True, crop=crop, **LOOSE)
    for session, stems in zip(made, batch.stems.numpy(), strict=True):
        inside = np.zeros(stems.shape, bool)
        for column, start, end in session.word_timeline:
            inside[column, start:end] = True
        assert not stems[~inside].any()
        assert not inside.any() or np.mean(stems[inside] != 0) > 0.98


def test_sessions_without_speakers_have_their_share_and_only_background(corpus):
    made, batch = render(
        corpus, 20, duration=2, speakers={0: 1, 2: 3}, reverb={"rooms": 2}, noise={"prob": 1}
    )
    is_empty = np.array([not session.segments for session in made])
    assert is_empty.sum() == pytest.approx(5, abs=1)
    assert not batch.targets[is_empty].any()
    assert 0 < batch.audio[is_empty].std(-1).min() < 1
    empty = made[is_empty.argmax()]
    assert (empty.speakers, empty.words, empty.silence, len(empty.word_timeline)) == ((), [], 1, 0)
