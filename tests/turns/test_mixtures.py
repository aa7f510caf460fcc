"""Much overlap, the layouts of separation corpora, and targets out of reach."""

import numpy as np
import pytest

import onthefly_sim as ots
from onthefly_sim.simulator import Simulator
from tests.conversations import assert_well_formed, ratios, talkers
from tests.support import sessions, write_corpus


def preset_sessions(corpus, name, count, **changes):
    simulator = Simulator(corpus, ots.Config.preset(name, reverb=None, noise=None, **changes))
    return [simulator.session(index) for index in range(count)]


def whole_utterance(corpus, said):
    return next(one for one in corpus.utterances(said.speaker) if one.text.startswith(said.text))


@pytest.mark.parametrize("overlap", [0.8, 1])
@pytest.mark.parametrize("turns", ["closed_loop", "markov"])
@pytest.mark.parametrize(("duration", "speakers", "at_once"), [(4, 2, 2), (10, 2, 2), (4, 3, 3), (40, 4, 2)])
def test_short_sessions_meet_high_overlaps(corpus, overlap, turns, duration, speakers, at_once):
    settings = {"duration": duration, "speakers": speakers, "max_simultaneous": at_once, "turns": turns}
    for one in sessions(corpus, 25, silence=0.05, overlap=overlap, **settings):
        assert_well_formed(one, speakers, at_once)
        assert ratios(talkers(one.segments, duration)) == pytest.approx((0.05, overlap), abs=0.04)


def test_the_separation_preset_meets_its_ratios(corpus):
    made = preset_sessions(corpus, "separation", 100)
    misses = [(one.silence - one.target_silence, one.overlap - one.target_overlap) for one in made]
    assert np.abs(misses).max() < 0.05
    assert np.mean([one.overlap for one in made]) == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize(("name", "ends_with"), [("librimix_max", max), ("librimix_min", min)])
def test_librimix_starts_whole_utterances_together(corpus, name, ends_with):
    for one in preset_sessions(corpus, name, 10):
        lengths = [whole_utterance(corpus, said).duration for said in one.transcript.utterances]
        assert one.duration == pytest.approx(ends_with(lengths))
        assert [(start, end) for _, start, end in one.segments] == [
            (0, min(length, one.duration)) for length in lengths
        ]


def test_librimix_stems_are_the_source_audio_in_a_padded_batch(corpus):
    dataset = ots.SessionDataset(corpus, ots.Config.preset("librimix_max", levels=None))
    made = [dataset.session(index) for index in range(3)]
    batch = dataset.collate(made)
    assert batch.lengths.tolist() == [one.length for one in made]
    for one, stems in zip(made, batch.stems.numpy(), strict=True):
        for said, stem in zip(one.transcript.utterances, stems, strict=True):
            source = whole_utterance(corpus, said)
            start, length = source.store.words[source.first_word, 0], round(source.duration * 16000)
            expected = source.store.samples(source.row)[start : start + length] / 32768
            assert np.allclose(stem[160 : length - 160], expected[160:-160], atol=1e-6)


def test_librispeechmix_delays_each_utterance_into_the_ones_before(corpus):
    made = preset_sessions(corpus, "librispeechmix", 30)
    assert {len(one.segments) for one in made} == {1, 2, 3}
    for one in made:
        assert all(whole_utterance(corpus, said).text == said.text for said in one.transcript.utterances)
        assert (np.diff(one.timeline.start) >= 8000).all()
        assert one.silence == 0


@pytest.mark.filterwarnings("ignore:about")
def test_libricss_has_whole_utterances_two_at_a_time(corpus):
    for one in preset_sessions(corpus, "libricss", 3, overlap=0.4):
        assert_well_formed(one, 8, 2)
        assert all(whole_utterance(corpus, said).text == said.text for said in one.transcript.utterances)
        assert (one.duration, one.overlap) == pytest.approx((600, 0.4), abs=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"duration": 4, "silence": 0.99}, "silence: 0.99 is out of reach for 4 speakers in 4 s"),
        ({"overlap": 0.9, "turns": {"overlap_bounds": [0, 0.1]}}, "overlap: 0.9 is out of reach"),
        ({"duration": 3, "speakers": 12, "turn_unit": "utterance"}, "do not fit 3 s with the utterances"),
        ({"turns": "mixture", "max_simultaneous": 2}, "all utterances of a mixture may overlap"),
        ({"turns": {"model": "mixture", "delay": 30}}, "would start after 90 s"),
        ({"silence": 1}, "nobody to be heard"),
    ],
)
def test_targets_out_of_reach_are_refused_at_once(corpus, settings, message):
    with pytest.raises(ots.ConfigError, match=message):
        sessions(corpus, 0, **settings)


def test_a_config_that_was_accepted_gives_every_session(tmp_path):
    """Most speakers' words fit. The others' never do, and they are drawn first."""
    quick = [(name, np.full(64000, 0.1), [(at, at + 3200) for at in range(0, 64000, 3200)]) for name in "ab"]
    slow = [(name, np.full(64000, 0.1), [(0, 64000)]) for name in "cd"]
    corpora = [write_corpus(tmp_path / name, one) for name, one in (("quick", quick), ("slow", slow))]
    corpus = ots.Corpus.combine(corpora, [1, 5])
    made = sessions(corpus, 40, duration=2, speakers=2, speaker_choice={"enough_speech": False})
    for one in made:
        assert_well_formed(one, 2)
    assert 0 < sum(any(name.startswith("slow") for name in one.speakers) for one in made) < 40
