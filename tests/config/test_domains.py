import json
import pickle
import shutil
from collections import Counter

import numpy as np
import pytest
import soundfile
import yaml

import onthefly_sim as ots
from onthefly_sim.cli.main import main

BASE = ots.Config(duration=6, speakers=1, overlap=0.1, noise={"prob": 0, "snr_db": 30})
CALLS = {"speakers": 2, "overlap": 0.05, "noise": {"prob": 1, "snr_db": 10}}
MEETINGS = {"speakers": {3: 1, 4: 1}, "overlap": {"mean": 0.3}, "turns": {"turn_prob": 1}}
MIXED = BASE.replace(domains={"calls": {"prob": 0.5, **CALLS}, "meetings": {"prob": 0.25, **MEETINGS}})


def sessions(corpus, config, count=200):
    return list(map(ots.SessionDataset(corpus, config, seed=3).session, range(count)))


def test_domains_are_a_blend_of_their_changes_and_the_rest_follow_the_config(corpus):
    made = sessions(corpus, MIXED, 400)
    kinds = Counter((one.domain, min(len(one.speakers), 3), one.target_overlap, one.snr_db) for one in made)
    shares = {("calls", 2, 0.05, 10): 0.5, ("meetings", 3, 0.3, None): 0.25, (None, 1, 0, None): 0.25}
    assert {kind: count / 400 for kind, count in kinds.items()} == pytest.approx(shares, abs=0.06)
    blend = ots.Blend([BASE.replace(**CALLS), BASE.replace(**MEETINGS), BASE], [2, 1, 1])
    assert [one.segments for one in sessions(corpus, blend, 30)] == [one.segments for one in made[:30]]
    dataset = ots.SessionDataset(corpus, MIXED)
    assert (dataset.config, MIXED.max_speakers, MIXED.width) == (MIXED, 4, 4)
    assert dataset.collate(made[:8], "cpu").targets.shape == (8, 75, 4)


def test_a_curriculum_moves_each_domain_toward_itself(corpus):
    later = MIXED.replace(domains={"meetings": {"overlap": 0.5}})
    dataset = ots.SessionDataset(corpus, ots.Curriculum({0: MIXED, 2: later}))
    made = {
        (one.domain, round(one.target_overlap, 6)) for one in (dataset.session(at, 1) for at in range(60))
    }
    assert made == {("calls", 0.05), ("meetings", 0.4), (None, 0)}


def test_repeated_audio_is_reported_once_for_all_domains(corpus):
    with pytest.warns(UserWarning, match="repeats audio") as caught:
        ots.SessionDataset(corpus, MIXED.replace(duration=900))
    assert len(caught) == 1


def test_an_export_names_the_domains(corpus, tmp_path):
    dataset = ots.SessionDataset(corpus, MIXED, seed=3)
    ots.export_sessions(dataset, tmp_path, 12, audio_format=None, jobs=1, progress=False)
    listed = map(json.loads, (tmp_path / "sessions.jsonl").read_text().splitlines())
    assert [entry["domain"] for entry in listed] == [one.domain for one in sessions(corpus, MIXED, 12)]
    assert ots.Config.load(tmp_path / "config.yaml") == MIXED


SHORTHAND = ots.Config.preset("diarization").replace(
    domains={
        "meetings": {"overlap": 0.4, "turns": "closed_loop", "effects": {"mix": ["gate"]}},
        "calls": {"reverb": None, "noise": None, "channel": [{"prob": 0.5}, {"prob": 0.5, "codec": None}]},
        "broadcasts": {"noise": {"layers": {"talk": None, "fan": {"source": "generated"}}}},
    }
)


@pytest.mark.parametrize("config", [MIXED, ots.Config.preset("diarization"), SHORTHAND])
@pytest.mark.parametrize(
    "changes",
    [
        {"speakers": 2},
        {"speakers": {2: 1, 5: 1}},
        {"overlap": 0.2, "duration": 20},
        {"overlap": {"mean": 0.15}},
        {"overlap": {"var": 0.001}},
        {"reverb": {"rt60": 0.3}},
        {"turns": {"model": "markov", "boost": 1}},
        {"targets": {"format": "sortformer"}, "sample_rate": 8000, "stems": True},
        {"noise": None, "reverb": None, "channel": None},
        {"noise": {"snr_db": [0, 5]}},
        {"noise": {"source": "musan"}},
        {"noise": {"layers": None}},
        {"noise": BASE.noise},
        {"reverb": {"prob": 1}},
        {"turns": {"model": "mixture"}},
        {"turns": "markov"},
    ],
)
def test_a_later_change_is_made_to_each_domain_and_leaves_its_other_keys(config, changes):
    expected = {name: (share, part.replace(**changes)) for name, (share, part) in config.by_domain.items()}
    changed = config.replace(**changes)
    assert changed.by_domain == expected
    assert ots.Config.from_dict(yaml.safe_load(yaml.safe_dump(changed.to_dict()))) == changed


def test_one_domain_can_be_changed_added_or_removed():
    changed = MIXED.replace(
        domains={"calls": {"noise": {"snr_db": 0}}, "meetings": None, "talks": {"prob": 0.1, "silence": 0.1}}
    )
    assert list(changed.by_domain.values()) == [
        (0.5, BASE.replace(**CALLS).replace(noise={"snr_db": 0})),
        (0.1, BASE.replace(silence=0.1)),
        (pytest.approx(0.4), BASE),
    ]
    assert MIXED.replace(domains=None) == BASE
    both = MIXED.replace(overlap=0.2, domains={"calls": {"overlap": 0}})
    assert [part.overlap.mean for _, part in both.by_domain.values()] == [0, 0.2, 0.2]


def test_domains_are_saved_extended_and_pickled(tmp_path):
    config = MIXED.replace(domains={"calls": {"bridge": (0.2, 0.4), "noise": {"source": tmp_path}}})
    config.save(tmp_path / "saved.yaml")
    assert ots.Config.load(tmp_path / "saved.yaml") == config == pickle.loads(pickle.dumps(config))
    (tmp_path / "mine.yaml").write_text("extends: saved.yaml\nspeakers: 2\ndomains: {calls: {prob: 0.75}}")
    mine = ots.Config.load(tmp_path / "mine.yaml")
    assert [(share, part.speakers) for share, part in mine.by_domain.values()] == [
        (0.75, {2: 1}),
        (0.25, {2: 1}),
    ]


@pytest.mark.parametrize(
    ("domains", "message"),
    [
        ({"talks": {"speakers": 1}}, "no 'talks', and a new one needs a `prob`"),
        ({"meeting": {"speakers": 1}}, "did you mean 'meetings'"),
        ({"calls": {"prob": 0.9}}, "calls 0.9, meetings 0.25. add up to over 1"),
        ({"calls": {"prob": -1}}, "calls: prob: -1 is out of range"),
        ({"calls": {"sample_rate": 8000}}, "calls: sample_rate is the same for all"),
        (
            {"calls": {"overlap": {"var": 0.001, "min": 0.2}}},
            "calls: overlap: mean 0.05 is not between min 0.2",
        ),
        ({"calls": {"overlpa": 0}}, "domains: calls: unknown key 'overlpa'; did you mean 'overlap'"),
        ({"calls": {"reverb": {"prob": 2}}}, "domains: calls: reverb: prob"),
        ({"calls": {"domains": {"long": {"prob": 1}}}}, "calls: domains is the same for all"),
        ({"calls": 0.3}, "calls: expected keys and values"),
        ({"call": None}, "no 'call'.*did you mean 'calls'"),
        (["calls"], "domains: expected keys and values"),
    ],
)
def test_mistakes_name_the_domain(domains, message):
    with pytest.raises(ots.ConfigError, match=message):
        MIXED.replace(domains=domains)


def test_a_run_resumes_after_a_domains_noise_has_moved_and_not_after_its_share_has_changed(corpus, tmp_path):
    (tmp_path / "here").mkdir()
    soundfile.write(tmp_path / "here" / "fan.wav", np.random.default_rng(0).normal(0, 0.1, 32000), 16000)
    shutil.copytree(tmp_path / "here", tmp_path / "there")

    def dataset(folder, prob=0.5):
        calls = {"prob": prob, "noise": {"source": tmp_path / folder}}
        return ots.SessionDataset(corpus, MIXED.replace(domains={"calls": calls}))

    state = dataset("here").state_dict()
    dataset("there").load_state_dict(state)
    with pytest.raises(ots.ConfigError, match="config"):
        dataset("here", 0.6).load_state_dict(state)


def test_stats_asks_for_what_the_domains_add_up_to(corpus, tmp_path, capsys):
    MIXED.save(tmp_path / "mixed.yaml")
    assert not main(
        ["stats", str(corpus.stores[0].path), "--config", str(tmp_path / "mixed.yaml"), "--sessions", "40"]
    )
    rows = {
        line.split("  ")[0]: line.split("  ", 1)[1].split()
        for line in capsys.readouterr().out.splitlines()
        if "  " in line
    }
    overlaps = [0.05, 0.05, 0.3]
    assert rows["overlap of 2 or more: mean (variance)"][:2] == [
        f"{np.mean(overlaps):.4f}",
        f"({np.var(overlaps):.4f})",
    ]
    assert [rows[f"share with {count} speaking"][0] for count in (1, 2, 3, 4)] == [
        "0.250",
        "0.500",
        "0.125",
        "0.125",
    ]
