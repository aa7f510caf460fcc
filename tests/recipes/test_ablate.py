import json
from pathlib import Path

import pytest

import onthefly_sim as ots
import recipes
from onthefly_sim.config.files import read_yaml
from recipes.ablate import ablate, table
from recipes.common.data import Conversations

VAD = Path(recipes.__file__).parent / "vad"


def test_a_study_runs_each_arm_and_seed_once(arguments, labelled, tmp_path):
    arms = {"quiet $": {"data.changes": {"silence": 0.6}}, "replayed": {"data.replay_hours": 0.005}}
    study = tmp_path / "study.yaml"
    study.write_text(json.dumps({"recipe": "vad", "config": str(VAD / "small.yaml"), "arms": arms}))
    real = [f"--audio={labelled / 'audio'}", f"--rttm={labelled / 'reference.rttm'}"]
    command = [str(study), str(tmp_path / "out"), "--seeds=2", *real, *arguments()]
    results = ablate(command)
    assert len({scores["real auroc"] for runs in results.values() for scores in runs}) == 4
    assert (tmp_path / "out" / "plot.png").stat().st_size > 5000
    saved = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("last.ckpt")}
    assert ablate(command) == results
    assert [path.stat().st_mtime_ns for path in saved] == list(saved.values())


def test_the_table_gives_mean_and_spread():
    assert table({"a|b": [{"auroc": 0.9}, {"auroc": 0.7}]}).splitlines()[2] == r"| a\|b | 0.800 ± 0.141 |"


@pytest.mark.parametrize("study", [VAD / "ablation.yaml", VAD.with_name("ts_asr") / "turn_units.yaml"])
def test_the_shipped_arms_are_valid_and_differ(study):
    data, arms = read_yaml(study.with_name("small.yaml"))["data"], read_yaml(study)["arms"].values()
    base = ots.Config.preset(data["preset"], **data.get("simulation", {}))
    assert len({(base.replace(**arm.get("data.changes", {})), *arm) for arm in arms}) == len(arms)


def test_a_replay_repeats_its_sessions_in_another_order(voices):
    data = Conversations(
        str(voices), simulation={"duration": 3}, replay_hours=0.01, batch_size=4, test_speakers=4
    )
    loader = data.train_dataloader()
    first, second = ([index for batch in loader for index in batch.index.tolist()] for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(12))


def test_a_misspelt_study_is_refused(tmp_path):
    (tmp_path / "study.yaml").write_text("recipe: vad\nconfig: small.yaml\narm: {a: {}}")
    with pytest.raises(ots.ConfigError, match="is no study"):
        ablate([str(tmp_path / "study.yaml"), str(tmp_path)])
