import random

import numpy as np
import pytest
from scipy.stats import wasserstein_distance

import onthefly_sim as ots
from onthefly_sim.cli.main import main
from onthefly_sim.simulator import Simulator
from tests.conversations import TRANSITIONS, meeting, ratios, runs, talkers, windows, write_rttm
from tests.support import sessions


def simulate(corpus, config, count):
    simulator = Simulator(corpus, config)
    return [simulator.session(index) for index in range(count)]


@pytest.fixture
def small(tmp_path):
    return write_rttm(tmp_path / "small.rttm", {"a": meeting(1), "b": meeting(2, speakers=2)})


@pytest.mark.parametrize(("window", "distance"), [(20, 0.15), (90, 0.1)])
def test_sessions_are_like_the_windows(corpus, tmp_path, window, distance):
    # Lively meetings and slow dialogues, so that the two ratios vary together.
    recordings = {f"lively{seed}": meeting(seed, 900, 4, 0.2, 0.8) for seed in range(10)}
    recordings |= {f"slow{seed}": meeting(seed, 900, 2, 2.0, 0) for seed in range(10)}
    real = [count for one in recordings.values() for count in windows(one, window) if count.any()]
    config = ots.fit(write_rttm(tmp_path / "domain.rttm", recordings), window=window)
    made = [talkers(one.segments, window) for one in simulate(corpus, config, 500)]

    wanted, got = (np.array([ratios(count) for count in side]) for side in (real, made))
    assert got.mean(0) == pytest.approx(wanted.mean(0), abs=0.005)
    assert got.var(0) == pytest.approx(wanted.var(0), rel=0.2)
    assert np.corrcoef(got.T)[0, 1] == pytest.approx(np.corrcoef(wanted.T)[0, 1], abs=0.1)
    for holds in (lambda count: count == 0, lambda count: count > 1):
        sides = (np.log(np.concatenate([runs(holds(count)) for count in side])) for side in (real, made))
        assert wasserstein_distance(*sides) < distance


def test_talk_with_little_silence_and_much_overlap_keeps_its_lengths(corpus, tmp_path):
    def two_dialogues_at_once(seed):
        other = [(f"{who}b", start, end) for who, start, end in meeting(100 + seed, 900, 2, 0.5)]
        return meeting(seed, 900, 2, 0.5) + other

    recordings = {f"party{seed}": two_dialogues_at_once(seed) for seed in range(10)}
    real = [count for one in recordings.values() for count in windows(one, 90)]
    config = ots.fit(write_rttm(tmp_path / "party.rttm", recordings))
    made = [talkers(one.segments, 90) for one in simulate(corpus, config, 200)]
    sides = (np.log(np.concatenate([runs(count > 1) for count in side])) for side in (real, made))
    assert wasserstein_distance(*sides) < 0.15
    without_pause = [np.mean([not len(runs(count == 0)) for count in side]) for side in (real, made)]
    assert without_pause[0] > 0.05
    assert without_pause[1] == pytest.approx(without_pause[0], abs=0.04)


@pytest.mark.parametrize("model", ["fitted", "markov"])
def test_fitting_the_markov_models_output_recovers_it(corpus, tmp_path, model):
    turns = ots.Config.preset("callhome_markov").turns
    made = sessions(corpus, 1000, turns=turns, speakers=[1, 4], silence=None, overlap=None)
    path = write_rttm(tmp_path / "own.rttm", {one.index: one.segments for one in made})
    found = ots.fit(path, window=90, model=model).turns
    for last in TRANSITIONS:
        assert found.transitions[f"after_{last}"] == pytest.approx(
            turns.transitions[f"after_{last}"], abs=0.02
        )
    if model == "markov":
        assert (found.hold_pause, found.switch_pause) == pytest.approx((0.57, 0.40), abs=0.03)


def test_a_file_as_people_save_it_gives_the_same_config(small, tmp_path):
    lines = small.read_text().splitlines()
    speaker, start, end = meeting(1)[0]
    lines += [f"SPEAKER a 1 {start + 0.1} {end - start - 0.2} <NA> <NA> {speaker} <NA> <NA>"]
    lines = [
        line.removesuffix(" <NA>").replace(" ", "\t") if at % 2 else line for at, line in enumerate(lines)
    ]
    lines += [";; a comment", "", "SPKR-INFO a 1 <NA> <NA> <NA> unknown s0 <NA> <NA>"]
    random.Random(0).shuffle(lines)
    (tmp_path / "messy.rttm").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert ots.fit(tmp_path / "messy.rttm") == ots.fit(small)


def test_lhotse_supervisions_give_the_same_config(small, tmp_path):
    import lhotse

    supervisions = lhotse.SupervisionSet.from_rttm(small)
    supervisions.to_file(tmp_path / "supervisions.jsonl.gz")
    assert ots.fit(supervisions) == ots.fit(tmp_path / "supervisions.jsonl.gz") == ots.fit(small)
    cut = lhotse.MonoCut("a", 0, 300, 0, list(supervisions.filter(lambda one: one.recording_id == "a")))
    assert sum(ots.fit([cut], window=30).speakers.values()) == 10


def test_only_windows_inside_the_uem_count(small, tmp_path):
    (tmp_path / "some.uem").write_text("a 1 100 195\na 1 300 330\nb 1 0 70\n")
    count = talkers(meeting(1), 600), talkers(meeting(2, speakers=2), 600)
    places = [(0, 100), (0, 130), (0, 160), (0, 300), (1, 0), (1, 30)]
    silence = np.mean([ratios(count[which][at * 1000 :][:30_000])[0] for which, at in places])
    config = ots.fit(small, window=30, uem=tmp_path / "some.uem", model="markov")
    assert sum(config.speakers.values()) == len(places)
    assert config.silence.mean == pytest.approx(silence, abs=0.001)


@pytest.mark.parametrize("model", ["fitted", "markov"])
def test_one_speaker_is_a_domain_too(corpus, tmp_path, model):
    config = ots.fit(write_rttm(tmp_path / "talk.rttm", {"talk": meeting(0, 1800, speakers=1)}), model=model)
    silence = np.mean([ratios(count)[0] for count in windows(meeting(0, 1800, speakers=1), 90)])
    made = simulate(corpus, config, 100)
    assert {len(one.speakers) for one in made} == {1}
    assert np.mean([one.silence for one in made]) == pytest.approx(silence, abs=0.005)
    assert len(simulate(corpus, config.replace(speakers=2), 1)[0].speakers) == 2


def test_short_recordings_get_a_short_window_and_tight_labels_a_short_bridge(tmp_path):
    words = [("s", at * 0.5, at * 0.5 + 0.42) for at in range(60)]
    config = ots.fit(write_rttm(tmp_path / "words.rttm", dict.fromkeys("abc", words)))
    assert config.duration == 30
    assert 0.07 < config.bridge < 0.08


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("SPEAKER a 1 0 1 <NA> <NA> s <NA> <NA>\n", [], "too little data"),
        ("SPEAKER a 1 0 0 <NA> <NA> s <NA> <NA>\n", [], "too little data"),
        ("SPEAKER a 1 0 1 <NA> <NA> s <NA> <NA>\nSPEAKER a 1 x\n", [], "bad.rttm:2"),
        ("SPEAKER a 1 0 1e15 <NA> <NA> s <NA> <NA>\n", [], "give times in seconds"),
        ("SPEAKER a 1 0 1 <NA> <NA> s <NA> <NA>\n", ["--window", "0"], "window: 0.0 is out of range"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(tmp_path, capsys, text, options, message):
    (tmp_path / "bad.rttm").write_text(text)
    assert main(["fit", str(tmp_path / "bad.rttm"), "--out", str(tmp_path / "out.yaml"), *options]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.yaml").exists()


def test_the_command_writes_the_config_and_keeps_the_users_edits(small, tmp_path):
    out = tmp_path / "out.yaml"
    command = ["fit", str(small), "--out", str(out), "--window", "30"]
    assert main(command) == main(command) == 0
    assert ots.Config.load(out) == ots.fit(small, window=30)
    out.write_text(edited := out.read_text() + "stems: true\n")
    assert main(command) == 1
    assert out.read_text() == edited
    assert main([*command, "--force"]) == 0
    assert not ots.Config.load(out).stems


@pytest.mark.parametrize("folder", ["ami/train", "voxconverse/dev"])
def test_a_real_corpus_gives_a_small_file(shared_data, tmp_path, folder):
    assert main(["fit", str(shared_data / "rttm" / folder), "--out", str(tmp_path / "out.yaml")]) == 0
    assert (tmp_path / "out.yaml").stat().st_size < 50_000
