import itertools
from dataclasses import dataclass

import numpy as np
import pytest

import onthefly_sim as ots
from tests.conversations import assert_well_formed, ratios, talkers
from tests.support import sessions


@dataclass(frozen=True)
class RoundTable(ots.TurnModel):
    seconds: float = 3.0

    def propose(self, scene, rng):
        for speaker in itertools.cycle(range(scene.speakers)):
            yield ots.Turn(speaker, rng.uniform(-0.5, 1), self.seconds)


@dataclass(frozen=True)
class Scripted(ots.TurnModel):
    turn: tuple[float, ...] = (0, 0.5, 1)
    times: int = 10**9

    def propose(self, scene, rng):
        return itertools.repeat(ots.Turn(int(self.turn[0]), *self.turn[1:]), self.times)


def test_open_loop_keeps_the_order_and_the_lengths(corpus):
    for one in sessions(corpus, 10, turns=RoundTable(), speakers=3, silence=None, overlap=None):
        assert_well_formed(one, 3)
        assert [speaker for speaker, _, _ in one.segments] == (list(one.speakers) * 20)[: len(one.segments)]
        assert np.median([end - start for _, start, end in one.segments]) == pytest.approx(3, abs=0.05)


def test_the_controller_steers_it(corpus):
    for one in sessions(corpus, 20, turns=RoundTable(), speakers=3):
        assert_well_formed(one, 3)
        targets = one.target_silence, one.target_overlap
        assert ratios(talkers(one.segments, 90)) == pytest.approx(targets, abs=0.001)


def test_speakers_that_it_forgets_are_heard(corpus):
    for one in sessions(corpus, 5, turns=Scripted(), speakers=3, silence=None, overlap=None):
        assert_well_formed(one, 3)


def test_its_fields_are_saved_loaded_and_checked(tmp_path):
    config = ots.Config(turns=RoundTable(seconds=2))
    config.save(tmp_path / "own.yaml")
    assert ots.Config.load(tmp_path / "own.yaml") == config
    with pytest.raises(ots.ConfigError, match="did you mean 'seconds'"):
        config.replace(turns={"second": 1})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Scripted((7, 0, 1)), "a speaker from 0 to 3"),
        (Scripted((0, 0, 0)), "positive duration"),
        (Scripted(times=3), "did not fill 90 s"),
        (Scripted((0, -5, 1)), "did not fill 90 s"),
    ],
)
def test_a_faulty_model_fails_when_the_dataset_is_built(corpus, model, message):
    with pytest.raises(ots.ConfigError, match=message):
        sessions(corpus, 0, turns=model, silence=None, overlap=None)


@dataclass(frozen=True)
class Lecture(ots.TurnModel):
    def propose(self, scene, rng):
        while True:
            yield ots.Turn(0, 0.5, 100)
            for second in range(5, 100, 5):
                yield ots.Turn(1, second - 100, 1)


@pytest.mark.parametrize("silence", [None, 0.02])
def test_turns_inside_the_last_turn_are_kept(corpus, silence):
    for one in sessions(corpus, 3, duration=30, turns=Lecture(), speakers=2, silence=silence, overlap=None):
        assert [start for _, start, _ in one.segments[1:]] == pytest.approx(np.arange(5.5, 26, 5), abs=0.7)


@dataclass(frozen=True)
class Quoting(ots.TurnModel):
    speakers: tuple[str, ...] = ("speaker03", "speaker07")

    def propose(self, scene, rng):
        for at in range(99):
            name = self.speakers[at % len(self.speakers)]
            yield ots.Turn(at % 2, 0.3, utterance=scene.corpus.utterances(name)[at // 2 % 5])
            yield ots.Turn(2, 0.3, 2)


def test_a_turn_can_name_its_utterance(corpus):
    expected = [corpus.utterances(name)[at] for at in range(5) for name in Quoting.speakers]
    for one in sessions(corpus, 10, duration=60, turns=Quoting(), speakers=3, silence=None, overlap=None):
        assert_well_formed(one, 3)
        named, others = one.transcript.utterances[::2], one.transcript.utterances[1::2]
        assert len(named) >= 4
        assert [(said.speaker, said.text) for said in named] == [
            (u.speaker, u.text) for u in expected[: len(named)]
        ]
        assert {said.speaker for said in others} == {one.speakers[1]}
        assert np.median([said.end - said.start for said in others]) == pytest.approx(2, abs=1)
    with pytest.raises(ots.ConfigError, match="one number of their own"):
        sessions(corpus, 0, turns=Quoting(["speaker01"]), speakers=3)
