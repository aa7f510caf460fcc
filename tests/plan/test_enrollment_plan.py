import numpy as np
import pytest

import onthefly_sim as ots
from onthefly_sim.io.audio_buffer import LENGTH, SOURCE
from onthefly_sim.plan.enrollment import plan_enrollment
from onthefly_sim.plan.speech import CLIP_DOWN, CLIP_TURN, up_factor
from onthefly_sim.simulator import Simulator
from onthefly_sim.store.layout import BUFFER_START, SPEAKER
from tests.support import sessions, write_corpus

pytestmark = pytest.mark.filterwarnings("ignore:about")


def enrolled(corpus, count, **settings):
    simulator = Simulator(corpus, ots.Config(**settings))
    for index in range(count):
        session = simulator.session(index)
        yield session, plan_enrollment(corpus, simulator.config, session.speech, simulator.key(index))


def source_samples(speech):
    spans = [(one[SOURCE], one[LENGTH] * one[CLIP_DOWN] // up_factor(16000)) for one in speech.clips]
    return np.concatenate([[], *(np.arange(first, first + length) for first, length in spans)]).astype(int)


@pytest.fixture(scope="module")
def brief(tmp_path_factory):
    """Each speaker has one utterance of 2 to 9 s."""
    words = [(at, at + 4000 + at // 4800 % 2 * 800) for at in range(0, 144000, 4800)]
    made = [(f"s{size}", np.full(size * 4800, 0.1), words[:size]) for size in (6, 9, 12, 20, 25, 30)]
    return write_corpus(tmp_path_factory.mktemp("brief") / "s", made)


@pytest.mark.parametrize("source", ["corpus", "brief"])
@pytest.mark.parametrize(
    "settings",
    [{"speed": [0.9, 1.1]}, {"turns": "markov", "turn_unit": "phrase", "crop": 4}, {"label_padding": 0.1}],
)
def test_enrollment_is_other_audio_of_each_speaker(request, source, settings):
    corpus = request.getfixturevalue(source)
    store = corpus.stores[0]
    for session, monologues in enrolled(
        corpus, 6, duration=20, speakers=[2, 3], enrollment={"absent": 2}, **settings
    ):
        names = [corpus.speakers[one.speakers[0]] for one in monologues]
        assert tuple(names[:-2]) == session.speakers
        assert len(set(names)) == len(names)
        is_played = np.zeros(len(store.buffer.samples), bool)
        is_played[source_samples(session.speech)] = True
        for column, (name, one) in enumerate(zip(names, monologues, strict=True)):
            samples = source_samples(one)
            assert not is_played[samples].any()
            rows = store.utterances[:, BUFFER_START].searchsorted(samples[::800], "right") - 1
            assert set(store.speakers.take(store.utterances[rows, SPEAKER])) == {name}
            assert one.timeline.tolist() == [[0, 0, 48000]]
            own = session.speech.clips[session.timeline.speaker[session.speech.clips[:, CLIP_TURN]] == column]
            assert set(own[:, CLIP_DOWN]) <= set(one.clips[:, CLIP_DOWN])


def test_enrollment_leaves_the_sessions_of_speakers_with_enough_speech_alone(corpus):
    plain, with_it = (sessions(corpus, 10, duration=30, enrollment=seconds) for seconds in (None, 3))
    assert [one.words for one in plain] == [one.words for one in with_it]


def test_what_cannot_be_enrolled_is_refused(tmp_path, brief):
    single = write_corpus(tmp_path / "s", [(name, np.full(4800, 0.1), [(0, 4800)]) for name in "abcd"])
    with pytest.raises(ots.ConfigError, match=r"only one word; .*min_words=2"):
        sessions(single, 0, enrollment=3)
    with pytest.raises(ots.ConfigError, match=r"4 speakers and 3 absent .* only 6"):
        sessions(brief, 0, enrollment={"absent": 3})
    assert brief.filter(min_words=21).speakers == ["s25", "s30"]
