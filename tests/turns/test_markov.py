import numpy as np
import pytest

import onthefly_sim as ots
from tests.conversations import assert_well_formed, ratios, talkers, transition_counts, transitions
from tests.support import sessions

pytestmark = pytest.mark.filterwarnings("ignore:about .* repeats audio")

CALLHOME = np.array([0.15, 0.21, 0.44, 0.20])
CHAIN = [
    [0.26, 0.23, 0.27, 0.24],
    [0.11, 0.38, 0.31, 0.20],
    [0.09, 0.29, 0.33, 0.29],
    [0.31, 0.29, 0.31, 0.09],
]


def open_loop(corpus, count, speakers=3, duration=300, **turns):
    settings = {"silence": None, "overlap": None, "speakers": speakers, "duration": duration}
    return sessions(corpus, count, turns={"model": "markov", **turns}, **settings)


@pytest.mark.parametrize(
    ("turns", "speakers", "weights"),
    [
        ({"transitions": "flat"}, 2, np.ones(4)),
        ({}, 4, CALLHOME),
        ({"boost": 2}, 8, CALLHOME * [1, 1, 2, 2]),
        ({"boost": 0}, 2, CALLHOME * [1, 1, 0, 0]),
        ({"transitions": {"switch": 3, "backchannel": 1}}, 3, np.array([0, 3, 0, 1])),
    ],
)
def test_open_loop_has_the_probabilities(corpus, turns, speakers, weights):
    counts = transition_counts(one.segments for one in open_loop(corpus, 60, speakers, **turns)).sum(0)
    assert counts / counts.sum() == pytest.approx(weights / weights.sum(), abs=0.02)


def test_each_row_is_what_follows_that_transition(corpus):
    made = open_loop(corpus, 200, transitions="callhome_chain")
    counts = transition_counts(one.segments for one in made)
    assert counts / counts.sum(1, keepdims=True) == pytest.approx(np.array(CHAIN), abs=0.02)


def test_pauses_have_their_means(corpus):
    made = open_loop(corpus, 60, hold_pause=0.9, switch_pause=0.3, transitions="flat")
    found = [turn for one in made for turn in transitions(one.segments)]
    for name, mean in (("hold", 0.9), ("switch", 0.3)):
        assert np.mean([gap for kind, _, gap in found if kind == name]) == pytest.approx(mean, rel=0.1)
    assert {(one.target_silence, one.target_overlap) for one in made} == {(None, None)}


def test_an_interruption_covers_a_truncated_exponential_share(corpus):
    made = open_loop(corpus, 40, 8, transitions={"switch": 4, "interruption": 1}, turn_sigma=0, turn_median=4)
    shares = [
        -gap / 4 for one in made for name, _, gap in transitions(one.segments) if name == "interruption"
    ]
    reference = np.random.default_rng(0).exponential(0.44, 100_000)
    reference = reference[(reference > 0.03) & (reference < 0.97)]
    levels = [0.1, 0.5, 0.9]
    assert np.quantile(shares, levels) == pytest.approx(np.quantile(reference, levels), abs=0.05)


@pytest.mark.parametrize(("silence", "overlap"), [(0.18, 0.15), (0.05, 0.02), (0.5, 0.35), (0.3, 0)])
@pytest.mark.parametrize(("speakers", "duration"), [(2, 90), (5, 20)])
def test_steered_sessions_meet_their_targets_with_short_backchannels(
    corpus, silence, overlap, speakers, duration
):
    made = sessions(
        corpus, 30, turns="markov", silence=silence, overlap=overlap, speakers=speakers, duration=duration
    )
    for one in made:
        assert_well_formed(one, speakers)
        assert ratios(talkers(one.segments, duration)) == pytest.approx((silence, overlap), abs=0.003)
    inside = [
        length for one in made for name, length, _ in transitions(one.segments) if name == "backchannel"
    ]
    assert bool(inside) == bool(overlap)
    assert max(inside, default=0) < 1


@pytest.mark.parametrize(
    "steered", [{}, {"silence": None}, {"overlap": None}, {"silence": None, "overlap": None}]
)
@pytest.mark.parametrize(
    ("speakers", "at_once", "duration"), [(1, 1, 30), (4, 2, 30), (16, 3, 30), (3, 3, 2)]
)
def test_every_rule_holds(corpus, steered, speakers, at_once, duration):
    settings = {"speakers": speakers, "max_simultaneous": at_once, "duration": duration}
    for one in sessions(corpus, 20, turns={"model": "markov", "boost": 3}, **settings, **steered):
        assert_well_formed(one, speakers, at_once)
        targets = one.target_silence, one.target_overlap
        for got, target in zip(ratios(talkers(one.segments, duration)), targets, strict=True):
            assert target is None or duration < 20 or got == pytest.approx(target, abs=0.003)


@pytest.mark.parametrize(
    ("turns", "message"),
    [
        ({"transitions": "ami"}, "not one of flat"),
        ({"transitions": {"hold": 1, "swich": 1}}, "unknown transition 'swich'"),
        ({"transitions": [1, 2, 3]}, "expected 4 values"),
        ({"transitions": [0, 0, 0, 0]}, "positive weight"),
        ({"transitions": {"after_hold": [1, 1, 1, 1]}}, "give exactly after_hold, after_switch"),
        ({"transitions": {"backchannel": 1}}, "never end a turn"),
        ({"boost": -1}, "boost"),
    ],
)
def test_impossible_settings_are_named(turns, message):
    with pytest.raises(ots.ConfigError, match=message):
        ots.Config(turns={"model": "markov", **turns})


def test_a_saved_matrix_loads_again(tmp_path):
    config = ots.Config(turns={"model": "markov", "transitions": CHAIN})
    config.save(tmp_path / "chain.yaml")
    assert (
        ots.Config.load(tmp_path / "chain.yaml")
        == config
        == ots.Config(turns=ots.Config.preset("callhome_markov").turns)
    )
