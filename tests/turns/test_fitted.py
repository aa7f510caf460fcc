import hashlib
import pickle
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from scipy.stats import gmean, hmean

import onthefly_sim as ots
from onthefly_sim.simulator import Simulator
from onthefly_sim.turns.profile import Profile, measure
from tests.conversations import assert_well_formed, meeting, ratios, runs, talkers, write_rttm

PRESETS = ["meetings", "meetings_tight", "broadcast", "consultations", "newly fitted"]


@cache
def newly_fitted():
    with TemporaryDirectory() as folder:
        meetings = {f"m{seed}": meeting(seed, 900, 2 + seed % 3) for seed in range(9)}
        return ots.fit(write_rttm(Path(folder, "meetings.rttm"), meetings))


def made(corpus, count, preset="meetings", seed=0, **changes):
    config = newly_fitted() if preset == "newly fitted" else ots.Config.preset(preset)
    simulator = Simulator(corpus, config.replace(**changes), seed)
    return [simulator.session(index) for index in range(count)]


def assert_on_target(session):
    got = ratios(talkers(session.segments, session.duration))
    assert got == pytest.approx((session.target_silence, session.target_overlap), abs=0.003)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("duration", "count"), [(20, 40), (90, 100), (900, 4)])
def test_sessions_meet_their_own_targets_at_any_length(corpus, preset, duration, count):
    for one in made(corpus, count, preset, duration=duration, speakers=[1, 4]):
        assert one.duration == duration
        assert_well_formed(one, len(one.speakers))
        assert_on_target(one)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "changes",
    [{"silence": 0.5}, {"overlap": 0.3}, {"overlap": 0}, {"silence": 0.05, "overlap": 0.1, "speakers": 7}],
)
def test_what_the_user_sets_is_honoured(corpus, preset, changes):
    changes = {"speakers": 3, **changes}
    for one in made(corpus, 15, preset, **changes):
        assert_well_formed(one, changes["speakers"])
        assert one.target_silence == changes.get("silence", one.target_silence)
        assert one.target_overlap == changes.get("overlap", one.target_overlap)
        assert_on_target(one)


@pytest.mark.parametrize("at_once", [1, 2])
def test_the_cap_on_simultaneous_speakers_holds(corpus, at_once):
    for one in made(corpus, 40, speakers=4, max_simultaneous=at_once):
        assert_well_formed(one, 4, at_once)
        assert_on_target(one)


def test_very_short_sessions_have_all_their_speakers(corpus):
    for one in made(corpus, 60, "broadcast", speakers=3, duration=2):
        assert_well_formed(one, 3)


def test_long_turns_hold_no_long_silence(corpus):
    longest = 0
    for one in made(corpus, 20):
        for speaker, start, end in one.segments:
            words = np.array([w[1:3] for w in one.words if w.speaker == speaker and start <= w.start < end])
            assert (words[0, 0], words[-1, 1]) == (start, end)
            assert (words[1:, 0] - words[:-1, 1]).max(initial=0) < 0.2
            longest = max(longest, end - start)
    assert longest > 20


def test_most_sessions_open_in_the_middle_of_a_turn(corpus):
    assert 0.6 < np.mean([one.segments[0].start == 0 for one in made(corpus, 100)]) < 0.95


def test_a_session_depends_on_its_key_alone(corpus):
    simulator = Simulator(corpus, ots.Config.preset("meetings"), 3)
    in_order = [simulator.session(index).segments for index in range(6)]
    assert pickle.loads(pickle.dumps(simulator)).session(5).segments == in_order[5]
    assert made(corpus, 1, seed=4)[0].segments != in_order[0]


@pytest.mark.parametrize(
    ("changes", "checksum", "fingerprint"),
    [
        ({}, "2ca30cbbfa392de3", "cd94c8153a2f1635cf26"),
        ({"duration": 200}, "de2fe09cc564848d", "95b9dc88bc3de2ead022"),
        (
            {"silence": 0.3, "overlap": 0.2, "speakers": 3, "max_simultaneous": 2},
            "2f8ddeac77654a4c",
            "92f85c901fecd6f1cd31",
        ),
    ],
)
def test_a_config_fitted_by_the_first_release_keeps_its_sessions(corpus, changes, checksum, fingerprint):
    config = ots.Config.load(Path(__file__).with_name("fitted_0.1.0.yaml")).replace(**changes)
    simulator = Simulator(corpus, config, 7)
    labels = [(one.segments, one.words) for one in map(simulator.session, range(20))]
    assert hashlib.sha256(repr(labels).encode()).hexdigest()[:16] == checksum
    assert simulator.fingerprints()["config"] == fingerprint


def test_the_profile_agrees_with_counting_milliseconds(corpus):
    found, talk = np.empty(len(Profile._fields)), np.empty(4)
    for one in made(corpus, 20, speakers=4, overlap=0.3, silence=0.2):
        turns = np.round(one.timeline.rows / (1, one.sample_rate, one.sample_rate), 2)
        measure(turns, 0.0, 90.0, (0.0, 0.0), found, talk)
        profile, count = Profile(*found), talkers(turns, 90)
        pauses, overlaps = runs(count == 0), runs(count > 1)
        assert profile[:2] == pytest.approx(ratios(count))
        assert profile.crowding == pytest.approx(np.sum(count > 2) / np.sum(count > 1))
        assert (profile.pauses * 1.5, profile.overlaps * 1.5) == pytest.approx((len(pauses), len(overlaps)))
        assert profile.opening * pauses.sum() == pytest.approx(turns[0, 1])
        assert profile.overlap_variety == pytest.approx(np.log(overlaps.mean()) - np.log(overlaps).mean())
        mean, geometric, harmonic = (np.log(average(pauses)) for average in (np.mean, gmean, hmean))
        assert profile.pause_skew == pytest.approx((geometric - harmonic) / (mean - harmonic), abs=1e-4)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("lengths", {"hold": [1, 2]}, "lengths: got the keys hold"),
        ("lengths", {"hold": [2, 1]}, "do not rise"),
        ("correlations", [[0.5]], "rows of 1 to 12"),
        ("correlations", [[-0.9] * size for size in range(1, 13)], "contradict"),
        ("windows", {}, "positive weights"),
    ],
)
def test_a_damaged_kind_is_named(key, value, message):
    values = ots.Config.preset("consultations").to_dict()
    values["turns"]["kinds"][0][key] = value
    with pytest.raises(ots.ConfigError, match=message):
        ots.Config.from_dict(values)
