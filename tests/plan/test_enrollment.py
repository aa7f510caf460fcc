import numpy as np
import pytest
import torch

import onthefly_sim as ots
from onthefly_sim.io.audio_buffer import LENGTH, SOURCE
from onthefly_sim.plan.speech import CLIP_DOWN, CLIP_TURN, up_factor
from onthefly_sim.store.layout import BUFFER_START, SPEAKER
from tests.support import FEW_ROOMS, decibels, render, sessions, write_corpus

pytestmark = pytest.mark.filterwarnings("ignore:about")


def clips_of(session, column):
    clips = session.speech.clips
    return clips[session.timeline.speaker[clips[:, CLIP_TURN]] == column]


def source_samples(clips):
    spans = [(one[SOURCE], one[LENGTH] * one[CLIP_DOWN] // up_factor(16000)) for one in clips]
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
    for session in sessions(corpus, 6, duration=20, speakers=[2, 3], enrollment={"absent": 2}, **settings):
        names = session.enrollment.speakers
        assert names[:-2] == session.speakers
        assert session.enrollment.segments == [(name, 0, 3) for name in dict.fromkeys(names)]
        is_played = np.zeros(len(store.buffer.samples), bool)
        is_played[source_samples(session.speech.clips)] = True
        for column, name in enumerate(names):
            clips = clips_of(session.enrollment, column)
            samples = source_samples(clips)
            assert not is_played[samples].any()
            rows = store.utterances[:, BUFFER_START].searchsorted(samples[::800], "right") - 1
            assert set(store.speakers.take(store.utterances[rows, SPEAKER])) == {name}
            assert set(clips_of(session, column)[:, CLIP_DOWN]) <= set(clips[:, CLIP_DOWN])


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """Each speaker is a tone, named by its frequency."""
    words, time = [(at, at + 4000) for at in range(0, 160000, 4000)], np.arange(160000) / 16000
    made = [(str(hz), 0.1 * np.sin(2 * np.pi * hz * time), words) for hz in range(200, 1000, 100)]
    return write_corpus(tmp_path_factory.mktemp("tones") / "s", made)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_column_of_a_batch_has_its_speakers_voice(tones, device):
    settings = {
        "duration": 4,
        "speakers": [0, 3],
        "noise": {"prob": 1},
        "enrollment": {"seconds": 1, "absent": 1},
    }
    made, batch = render(tones, 8, device, **settings)
    assert (batch.enrollment.shape, batch.enrollment.dtype) == ((8, 4, 16000), torch.float32)
    for row, session in enumerate(made):
        count, audio = len(session.speakers) + 1, batch.enrollment[row].numpy()
        heard = np.abs(np.fft.rfft(audio[:count])).argmax(axis=1).round(-1).astype(str).tolist()
        assert heard == [tones.speakers[speaker] for speaker in batch.speakers[row, :count]]
        assert all(-37 < decibels(one) < -17 for one in audio[:count])
        assert not audio[count:].any()
        assert not batch.targets[row, :, count - 1 :].any()


@pytest.mark.parametrize("microphones", [{}, {"microphones": {"count": 2}}])
def test_enrollment_is_clean_or_in_a_room_of_its_own(corpus, microphones):
    settings = {"duration": 3, "speakers": 2, "reverb": FEW_ROOMS | microphones}
    (made, wet), (_, dry) = (
        render(corpus, 8, enrollment={"reverb_prob": prob}, **settings) for prob in (1, 0)
    )
    assert torch.equal(wet.audio, dry.audio)
    assert all(one.enrollment.room.number != one.room.number for one in made)
    # The made-up voices have exact zeros between their words.
    assert (wet.enrollment == 0).float().mean() < 0.002 < (dry.enrollment == 0).float().mean()


def test_enrollment_comes_through_workers(corpus):
    dataset = ots.SessionDataset(corpus, ots.Config(duration=3, enrollment=2), sessions_per_epoch=2)
    expected = dataset.collate([dataset.session(0), dataset.session(1)]).enrollment
    (batch,) = ots.SessionLoader(dataset, 2, num_workers=1)
    assert torch.equal(batch.enrollment, expected)


def test_enrollment_leaves_the_sessions_of_speakers_with_enough_speech_alone(corpus):
    plain, with_it = (sessions(corpus, 10, duration=30, enrollment=seconds) for seconds in (None, 3))
    assert [one.words for one in plain] == [one.words for one in with_it]


def test_what_cannot_be_enrolled_is_refused(tmp_path, brief):
    single = write_corpus(tmp_path / "s", [(name, np.full(4800, 0.1), [(0, 4800)]) for name in "abcd"])
    with pytest.raises(ots.ConfigError, match=r"only one word; .*min_words=2"):
        sessions(single, 0, enrollment=3)
    with pytest.raises(ots.ConfigError, match=r"4 speakers and 3 absent .* only 6"):
        sessions(brief, 0, enrollment={"absent": 3})
    with pytest.raises(ots.ConfigError, match="enrollment: configs that share batches must agree"):
        ots.SessionDataset(brief, ots.Blend([ots.Config(duration=4), ots.Config(duration=4, enrollment=3)]))
    assert brief.filter(min_words=21).speakers == ["s25", "s30"]
