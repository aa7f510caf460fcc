import pickle
import shutil
from collections import Counter

import numpy as np
import pytest
import soundfile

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
    kinds = Counter((min(len(one.speakers), 3), one.target_overlap, one.snr_db) for one in made)
    shares = {(2, 0.05, 10): 0.5, (3, 0.3, None): 0.25, (1, 0, None): 0.25}
    assert {kind: count / 400 for kind, count in kinds.items()} == pytest.approx(shares, abs=0.06)
    blend = ots.Blend([BASE.replace(**CALLS), BASE.replace(**MEETINGS), BASE], [2, 1, 1])
    assert [one.segments for one in sessions(corpus, blend, 30)] == [one.segments for one in made[:30]]
    dataset = ots.SessionDataset(corpus, MIXED)
    assert (dataset.config, MIXED.max_speakers, MIXED.width) == (MIXED, 4, 4)
    assert dataset.collate(made[:8], "cpu").targets.shape == (8, 75, 4)


@pytest.mark.parametrize("config", [MIXED, ots.Config.preset("diarization")])
@pytest.mark.parametrize(
    "changes",
    [
        {"speakers": 2},
        {"speakers": {2: 1, 5: 1}},
        {"overlap": 0.2, "duration": 20},
        {"overlap": {"mean": 0.15}},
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
    expected = [(share, part.replace(**changes)) for share, part in config.by_domain]
    assert config.replace(**changes).by_domain == expected


def test_one_domain_can_be_changed_added_or_removed():
    changed = MIXED.replace(
        domains={"calls": {"noise": {"snr_db": 0}}, "meetings": None, "talks": {"prob": 0.1, "silence": 0.1}}
    )
    assert changed.by_domain == [
        (0.5, BASE.replace(**CALLS).replace(noise={"snr_db": 0})),
        (0.1, BASE.replace(silence=0.1)),
        (pytest.approx(0.4), BASE),
    ]
    assert MIXED.replace(domains=None) == BASE
    both = MIXED.replace(overlap=0.2, domains={"calls": {"overlap": 0}})
    assert [part.overlap.mean for _, part in both.by_domain] == [0, 0.2, 0.2]


def test_domains_are_saved_extended_and_pickled(tmp_path):
    config = MIXED.replace(domains={"calls": {"bridge": (0.2, 0.4), "noise": {"source": tmp_path}}})
    config.save(tmp_path / "saved.yaml")
    assert ots.Config.load(tmp_path / "saved.yaml") == config == pickle.loads(pickle.dumps(config))
    (tmp_path / "mine.yaml").write_text("extends: saved.yaml\nspeakers: 2\ndomains: {calls: {prob: 0.75}}")
    mine = ots.Config.load(tmp_path / "mine.yaml")
    assert [(share, part.speakers) for share, part in mine.by_domain] == [(0.75, {2: 1}), (0.25, {2: 1})]


@pytest.mark.parametrize(
    ("domains", "message"),
    [
        ({"talks": {"speakers": 1}}, "talks: prob: got None"),
        ({"calls": {"prob": 0.9}}, "add up to 1 or less"),
        ({"calls": {"overlpa": 0}}, "domains: calls: unknown key 'overlpa'; did you mean 'overlap'"),
        ({"calls": {"reverb": {"prob": 2}}}, "domains: calls: reverb: prob"),
        ({"calls": {"domains": {}}}, "no domains of its own"),
        ({"calls": {"noise": BASE.noise}}, "got a Noise; give keys and values"),
        ({"calls": 0.3}, "calls: expected keys and values"),
        ({"call": None}, "no 'call' to remove; did you mean 'calls'"),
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
