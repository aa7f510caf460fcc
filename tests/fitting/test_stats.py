import re

import numpy as np
import pytest

from onthefly_sim.cli.main import main
from tests.conversations import meeting, ratios, talkers, write_rttm
from tests.support import sessions


def rows(capsys, *arguments):
    """The printed numbers by the name of their row; of rows with one name, the first."""
    assert main(["stats", *map(str, arguments)]) == 0
    lines = (re.split(r"\s{3,}", line) for line in reversed(capsys.readouterr().out.splitlines()))
    return {name: [float(n) for n in re.findall(r"[\d.]+", " ".join(cells))] for name, *cells in lines}


def test_a_conversation_small_enough_to_check_by_eye(tmp_path, capsys):
    turns = [("a", 1, 5), ("b", 2, 3), ("b", 4, 6), ("b", 7, 8), ("a", 9, 10)]
    found = rows(capsys, write_rttm(tmp_path / "one.rttm", {"one": turns}), "--window", 10)
    assert found["silence: mean (variance)"] == [0.3, 0]
    assert found["overlap: mean (variance)"] == [round(2 / 7, 4), 0]
    assert found["segment seconds: 10%, 50%, 90%"] == [1, 1, 3.2]
    for name in ("hold", "switch", "interruption", "backchannel"):
        assert found[f"{name}: share of transitions"] == [0.25]


def test_asked_against_got_reads_no_audio(corpus, store, capsys):
    found = rows(
        capsys, store, "--sessions", 50, "--set", "speakers=2", "--set", "noise.source=/no/such/folder"
    )
    silence = [ratios(talkers(one.segments, 90))[0] for one in sessions(corpus, 50, speakers=2)]
    asked, asked_var, _, _, got, got_var, _, worst = found["silence: mean (variance)"]
    assert (asked, asked_var) == (0.1814, 0.0081)
    assert (got, got_var) == pytest.approx((np.mean(silence), np.var(silence)), abs=2e-4)
    assert worst < 0.001
    assert found["share with 2 speaking"] == [1, 1]


def test_distances_are_between_log_durations(tmp_path, capsys):
    real = write_rttm(tmp_path / "real.rttm", {"a": [("s", at * 2, at * 2 + 1) for at in range(31)]})
    other = write_rttm(tmp_path / "other.rttm", {"a": [("s", at * 3, at * 3 + 2) for at in range(21)]})
    found = rows(capsys, other, "--real", real, "--window", 30)
    assert found["segment: distance of log seconds"] == [round(np.log(2), 3)]
    assert found["pause: distance of log seconds"] == [0]
    assert found["overlap: distance of log seconds"] == []


def test_histograms_of_real_and_simulated(store, tmp_path, capsys):
    real = write_rttm(tmp_path / "real.rttm", {"a": meeting(0, 310)})
    options = ["--config", "flat", "--set", "crop=1", "--sessions", 100, "--plot", tmp_path / "both.svg"]
    assert rows(capsys, store, "--real", real, *options)["windows"][1] == 100
    picture = (tmp_path / "both.svg").read_text()
    assert all(label in picture for label in ("real", "simulated", "pause (seconds)"))


@pytest.mark.parametrize(
    ("options", "message"), [(["--plot", "x.doc"], "unknown format"), (["--config", "ami"], "not a store")]
)
def test_options_that_cannot_work_are_named(tmp_path, capsys, options, message):
    assert main(["stats", str(write_rttm(tmp_path / "a.rttm", {"a": meeting(0)})), *options]) == 1
    assert message in capsys.readouterr().err


def test_the_auc_is_blind_to_like_conversations_and_sees_others(tmp_path, capsys):
    def auc(**changes):
        other = write_rttm(
            tmp_path / "b.rttm", {seed: meeting(seed, 300, **changes) for seed in range(10, 18)}
        )
        return rows(capsys, other, "--real", real, "--window", 30)["tell-apart AUC by timing"][0]

    real = write_rttm(tmp_path / "a.rttm", {seed: meeting(seed, 300) for seed in range(8)})
    assert auc() == pytest.approx(0.5, abs=0.12)
    assert auc(pause=3) > 0.85
