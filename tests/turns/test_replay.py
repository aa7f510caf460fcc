import pickle

import numpy as np
import pytest

import onthefly_sim as ots
from onthefly_sim.simulator import Simulator
from tests.conversations import meeting, ratios, talkers, write_rttm

RECORDINGS = {"a": meeting(1, 120, 3), "b": meeting(2, 60, 6), "c": [("x", 1, 2), ("x", 2.05, 3.5)]}


@pytest.fixture
def rttm(tmp_path):
    return write_rttm(tmp_path / "real.rttm", RECORDINGS)


def replay(corpus, rttm, duration=20, **keys):
    return Simulator(corpus, ots.Config(duration=duration, turns={"model": "replay", "rttm": rttm, **keys}))


def assert_plays(session, segments):
    """The same segments within 50 ms, with one voice for each speaker."""
    wanted, got = (sorted(side, key=lambda one: one[1]) for side in (segments, session.segments))
    np.testing.assert_allclose([one[1:] for one in got], [one[1:] for one in wanted], atol=0.05)
    pairs = {(own[0], other[0]) for own, other in zip(got, wanted, strict=True)}
    assert len(pairs) == len(session.speakers) == len({one[0] for one in wanted})


def test_each_recording_plays_whole_and_in_order(corpus, rttm):
    simulator = replay(corpus, rttm, order="recordings")
    assert simulator.width == 6
    for index, segments in enumerate([*RECORDINGS.values(), RECORDINGS["a"]]):
        session = simulator.session(index)
        assert session.duration == pytest.approx(max(end for *_, end in segments), abs=1e-3)
        assert_plays(session, segments)
    assert simulator.session(0).speakers != simulator.session(3).speakers


def test_random_windows_are_stretches_of_the_labels(corpus, tmp_path):
    segments = meeting(3, 300, 5)
    simulator = replay(corpus, write_rttm(tmp_path / "one.rttm", {"one": segments}))
    starts, offsets = np.array([start for _, start, _ in segments]), []
    for session in map(simulator.session, range(30)):
        inner = np.array([start for _, start, _ in session.segments if start > 0])
        if len(inner) < 2:
            continue
        candidates = starts - inner[0]
        offset = min(candidates, key=lambda at: np.abs(starts[:, None] - at - inner).min(0).sum())
        cut = [(who, max(start - offset, 0), min(end - offset, 20)) for who, start, end in segments]
        assert_plays(session, [one for one in cut if one[2] - one[1] >= 0.01])
        assert ratios(talkers(session.segments, 20)) == pytest.approx(
            (session.target_silence, session.target_overlap), abs=0.01
        )
        offsets.append(offset)
    assert np.histogram(offsets, 4, (0, 280))[0].min() >= 4


def test_a_uem_and_a_cap_on_speakers_choose_what_is_played(corpus, rttm, tmp_path):
    (tmp_path / "some.uem").write_text("a 1 30 40\nb 1 0 0\nc 1 0 5\n")
    within = replay(corpus, rttm, uem=tmp_path / "some.uem")
    assert {within.session(index).duration for index in range(10)} == {10, 5}
    few = replay(corpus, rttm, max_speakers=2)
    assert few.width == max(len(few.session(index).speakers) for index in range(20)) == 2
    with pytest.warns(UserWarning, match="Left out b"):
        assert replay(corpus, rttm, order="recordings", max_speakers=4).width == 3


def test_rare_speech_is_found(corpus, tmp_path):
    simulator = replay(corpus, write_rttm(tmp_path / "rare.rttm", {"a": [("x", 1e6, 1e6 + 2)]}))
    assert all(simulator.session(index).segments for index in range(3))


def test_workers_and_checkpoints_go_by_the_labels_and_not_their_place(corpus, rttm, tmp_path):
    simulator = replay(corpus, rttm)
    assert pickle.loads(pickle.dumps(simulator)).session(3).segments == simulator.session(3).segments
    moved = write_rttm(tmp_path / "moved.rttm", RECORDINGS)
    assert replay(corpus, moved).fingerprints() == simulator.fingerprints()
    write_rttm(moved, RECORDINGS | {"c": [("x", 1, 2)]})
    assert replay(corpus, moved).fingerprints() != simulator.fingerprints()


def test_labels_that_cannot_be_played_are_named(corpus, tmp_path):
    with pytest.raises(ots.DataError, match=r"missing\.rttm does not exist"):
        replay(corpus, tmp_path / "missing.rttm")
    with pytest.raises(ots.DataError, match="day lasts over 4 hours"):
        replay(corpus, write_rttm(tmp_path / "a.rttm", {"day": [("x", 0, 20_000)]}), order="recordings")
