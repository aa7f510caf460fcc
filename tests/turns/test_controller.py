"""The controller's phases, one by one, on turns written by hand."""

from dataclasses import dataclass

import numpy as np
import pytest

import onthefly_sim as ots
from onthefly_sim.plan.word_pool import PoolReader
from onthefly_sim.turns import controller, repairs
from onthefly_sim.turns.draft import Draft, Scene, set_starts, turns_at
from onthefly_sim.turns.layout import MOST_OVERLAP_SCALE, lay_out, rules_for, solve_overlap, solve_pauses
from onthefly_sim.turns.pool import NO_LIMIT, fill_turns
from onthefly_sim.turns.rotation import rotate
from tests.conversations import meeting, ratios, talkers
from tests.support import sessions

RATE = 16000
SCENE = Scene(60 * RATE, RATE, 3, 0.2, 0.1, 3, bridge=3200)
SEGMENTS = sorted((one for one in meeting(1, 70, early=0.6) if one[2] < 58), key=lambda one: one[1])


def as_turns(segments):
    speakers, starts, ends = np.array([(int(who[1]), *times) for who, *times in segments]).T
    return turns_at(speakers, np.rint(starts * RATE), np.rint((ends - starts) * RATE))


def as_segments(turns):
    return [
        (turn["speaker"], turn["start"] / RATE, (turn["start"] + turn["length"]) / RATE) for turn in turns
    ]


@pytest.fixture
def pool(corpus):
    return PoolReader(corpus, SCENE, [0.0] * 3, [1.0] * 3).read([0, 1, 2])


@pytest.fixture
def turns(pool):
    made = as_turns(SEGMENTS)
    fill_turns(pool, made, 480, np.full(len(made), NO_LIMIT), np.random.default_rng(0).random(len(made)))
    return made


RULES = rules_for(SCENE, Draft(np.empty(0)))
TARGETS = controller.RatioTargets(0.2, 0.1, 0.0, 64)


def test_turns_get_words_of_about_their_length_and_none_twice(turns, pool):
    assert turns["length"] == pytest.approx(as_turns(SEGMENTS)["length"], abs=0.05 * RATE)
    assert pool.uses.max() == 1
    assert pool.uses.sum() == turns["count"].sum()


def test_a_layout_without_scaling_is_the_draft_and_measures_itself():
    turns = as_turns(SEGMENTS)
    speech, overlap, end = lay_out(turns, RULES, 0.0, 1.0)
    assert np.allclose([one[1:] for one in as_segments(turns)], [one[1:] for one in SEGMENTS], atol=1e-3)
    assert (1 - speech / end, overlap / speech) == pytest.approx(
        ratios(talkers(SEGMENTS, end / RATE)), abs=1e-3
    )


@pytest.mark.parametrize("ratio", [0.005, 0.05, 0.25])
def test_the_overlap_scale_meets_any_ratio_in_reach(turns, ratio):
    lay_out(turns, RULES, solve_overlap(turns, RULES, ratio, 0.0, 1.0), 1.0)
    assert ratios(talkers(as_segments(turns), 120))[1] == pytest.approx(ratio, abs=3e-4)
    assert solve_overlap(turns, RULES, 0.999, 0.0, 1.0) == MOST_OVERLAP_SCALE


@pytest.mark.parametrize("seconds", [60, 200])
def test_the_pause_scale_fills_the_session_and_leaves_the_overlap(turns, seconds):
    rules, before = RULES._replace(length=seconds * RATE), lay_out(turns, RULES, 0.0, 1.0)
    speech, overlap, end = lay_out(turns, rules, 0.0, solve_pauses(turns, rules, 0.0, 1.0))
    assert 0 <= seconds * RATE - end < 0.005 * RATE
    assert (speech, overlap) == before[:2]


def test_the_deficits_are_what_the_targets_lack(turns):
    speech = controller.speech_deficit(turns, RULES, TARGETS, 0.0, 1.0) / 16
    count = talkers(as_segments(turns), 70)
    assert speech == pytest.approx(48_000 - np.sum(count > 0), abs=10)
    overlap = controller.overlap_deficit(turns, RULES, TARGETS, 1.0) / 16
    assert overlap == pytest.approx(0.1 * np.sum(count > 0) - np.sum(count > 1), abs=10)
    assert controller.overlap_deficit(turns, RULES, TARGETS._replace(overlap_leeway=0.2), 1.0) == 0


@pytest.mark.parametrize("seconds", [-4, 0.5, 6])
def test_talk_changes_by_the_deficit(turns, pool, seconds):
    talk = turns["length"].sum()
    changed = repairs.change_talk(turns, int(seconds * RATE), 0, 3, pool, np.random.default_rng(0))
    assert changed["length"].sum() - talk == pytest.approx(seconds * RATE, abs=0.03 * RATE)
    assert pool.uses.sum() == changed["count"].sum()


def test_closing_pauses_merges_only_a_speakers_own_turns(pool):
    turns = as_turns([("s0", 0, 1), ("s0", 2, 3), ("s1", 4, 5), ("s0", 6, 7)])
    merged = repairs.close_own_pauses(turns, 10 * RATE, pool, np.random.default_rng(0))
    assert merged[["speaker", "length"]].tolist() == [(0, 2 * RATE), (1, RATE), (0, RATE)]


def test_a_speaker_without_a_turn_gets_one(pool):
    turns = repairs.hear_everyone(as_turns([("s1", 0, 9)]), 3, pool, np.random.default_rng(0))
    assert sorted(turns[["speaker", "length"]].tolist()) == [(0, 3 * RATE), (1, 9 * RATE), (2, 3 * RATE)]


def test_rotation_moves_the_start_to_the_end(pool):
    turns, tail = rotate(as_turns([("s0", 1, 5), ("s1", 6, 10)]), pool, 0.3)
    set_starts(turns)
    assert (as_segments(turns), tail) == ([(0, 0, 2), (1, 3, 7), (0, 8, 10)], 0)


@dataclass(frozen=True)
class Timed(ots.TurnModel):
    def draft(self, scene, pool, rng):
        return Draft(as_turns([*SEGMENTS, ("s0", 59.98, 60)]), keeps_timing=True)


def test_a_draft_that_keeps_its_timing_is_only_given_words(corpus):
    for session in sessions(corpus, 5, duration=60, speakers=4, turns=Timed(), silence=None, overlap=None):
        *segments, last = session.segments
        assert [one.start for one in segments] == pytest.approx([one[1] for one in SEGMENTS])
        assert [one.end for one in segments] == pytest.approx([one[2] for one in SEGMENTS], abs=0.05)
        assert (len(session.speakers), last.end) == (3, 60)
        assert session.transcript.utterances[-1].words == []
