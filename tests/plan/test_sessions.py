import hashlib
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

import onthefly_sim as ots
from onthefly_sim.simulator import Simulator
from tests.support import FEW_ROOMS, activity, sessions, write_corpus

OPTIONS = {
    "reverb": FEW_ROOMS | {"move_prob": 0.2},
    "noise": {"prob": 1, "events": {"per_minute": 20}},
    "noise_floor_db": [-70, -60],
    "levels": {"speaker_db": [-5, 5]},
    "channel": {"prob": 0.5},
    "stems": True,
}


def draws(session):
    room, noise, floor = session.room, session.noise, session.noise_floor
    return {
        "timing": (session.segments, session.words),
        "reverb": room and (room.number, room.positions.tolist(), room.position_of_turn.tolist()),
        "noise": noise and (noise.snr_db, noise.clips.table.tolist()),
        "noise_floor_db": floor and (floor.power, floor.draws.tolist()),
        "levels": session.clips.gain.tolist(),
        "channel": session.channel,
    }


@pytest.mark.parametrize("option", OPTIONS)
def test_switching_an_option_off_changes_no_other_draw(corpus, option):
    off = OPTIONS | {option: False if option == "stems" else None}
    for with_it, without in zip(
        sessions(corpus, 6, duration=20, **OPTIONS), sessions(corpus, 6, duration=20, **off), strict=True
    ):
        assert draws(with_it) | {option: None} == draws(without) | {option: None}


def test_speed_changes_neither_the_cast_nor_the_targets_nor_the_acoustics(corpus):
    def others(session):
        return (
            set(session.speakers),
            session.target_silence,
            session.level,
            session.snr_db,
            session.room.number,
        )

    plain, fast = (sessions(corpus, 6, duration=20, speed=speed, **OPTIONS) for speed in (None, [0.9, 1.1]))
    assert list(map(others, plain)) == list(map(others, fast))


def test_a_session_depends_on_its_key_alone(corpus):
    simulator = Simulator(corpus, ots.Config(duration=10, **OPTIONS), seed=42)
    first = draws(simulator.session(10**9, 3))
    np.random.seed(1)
    random.seed(1)
    simulator.session(5)
    assert draws(pickle.loads(pickle.dumps(simulator)).session(10**9, 3)) == first


def test_neighbouring_seeds_and_epochs_share_nothing(corpus):
    simulators = [Simulator(corpus, ots.Config(duration=10), seed) for seed in (42, 43)]
    made = [
        tuple(one.session(index, epoch).segments)
        for one in simulators
        for epoch in (-1, 0, 1)
        for index in range(50)
    ]
    assert len(set(made)) == len(made)


GOLDEN = {"closed_loop": "bfeed68ab2b93cc6", "markov": "16a749135507d457"}


@pytest.mark.parametrize("turns", GOLDEN)
def test_the_sessions_of_a_seed_are_pinned(corpus, turns):
    """A change here changes what users train on: make it on purpose, and say so in CHANGELOG.md."""
    checksum = hashlib.sha256()
    for session in sessions(corpus, 20, seed=7, duration=30, speakers=[1, 4], turns=turns, **OPTIONS):
        picks = session.room.number, round(session.snr_db, 6), round(session.level, 8), bool(session.channel)
        checksum.update(repr((session.segments, session.words, picks)).encode())
    assert checksum.hexdigest()[:16] == GOLDEN[turns]


def test_lengths_cover_their_range(corpus):
    lengths = [session.duration for session in sessions(corpus, 100, duration=[5, 15])]
    assert np.histogram(lengths, 5, (5, 15))[0] == pytest.approx([20] * 5, abs=2)


def test_a_crop_is_a_window_of_the_longer_session(corpus):
    cut_words = 0
    for whole, crop in zip(
        sessions(corpus, 40, duration=60), sessions(corpus, 40, duration=60, crop=5), strict=True
    ):
        assert crop.duration == 5
        assert crop.speakers == tuple(dict.fromkeys(segment.speaker for segment in crop.segments))
        if not crop.words:
            continue
        first = crop.words[0]

        def shifted(items, by):
            return [
                (item[0], round(item.start - by, 7), round(item.end - by, 7), *item[3:]) for item in items
            ]

        offsets = [word.start - first.start for word in whole.words if word.text == first.text]
        offset = next(by for by in offsets if set(shifted(crop.words, 0)) <= set(shifted(whole.words, by)))
        window = [
            (who, max(a, 0), min(b, 5)) for who, a, b in shifted(whole.segments, offset) if b > 0 and a < 5
        ]
        assert np.allclose([one[1:] for one in crop.segments], [one[1:] for one in window], atol=2e-6)
        heard = [word for word in shifted(whole.words, offset) if word[2] > 0 and word[1] < 5]
        assert len(crop.words) == sum(word[1] >= 0 and word[2] <= 5 for word in heard)
        cut_words += len(heard) - len(crop.words)
    assert cut_words > 10


def test_no_level_is_tied_to_a_column(corpus):
    made = sessions(corpus, 600, duration=8)
    levels = np.zeros((len(made), 4))
    for row, session in enumerate(made):
        clips = session.speech.clips
        played = session.clips.gain * corpus.stores[0].level[clips[:, 7]]
        levels[row, session.timeline[clips[:, 6], 0]] = 20 * np.log10(played / session.level)
    assert np.abs(levels.mean(0)).max() < 0.3
    assert levels.std(0) == pytest.approx([np.sqrt(36 / 12 + 9 / 12)] * 4, rel=0.1)


def test_impossible_wishes_fail_when_the_dataset_is_built(corpus, tmp_path):
    with pytest.raises(ots.ConfigError, match=r"5 speakers .* only 3; ask for at most 3"):
        ots.SessionDataset(corpus.select(corpus.speakers[:3]), ots.Config(speakers={1: 1000, 5: 1}))
    slow = write_corpus(tmp_path / "s", [(name, np.full(48000, 0.1), [(0, 48000)]) for name in "ab"])
    with pytest.raises(ots.ConfigError, match="2 speakers do not fit 2 s"):
        ots.SessionDataset(slow, ots.Config(duration=2, speakers=2))
    with pytest.raises(ots.ConfigError, match=r"use Corpus\.open"):
        ots.SessionDataset("store", ots.Config())
    with pytest.raises(ots.ConfigError, match="sessions_per_epoch: got 0"):
        ots.SessionDataset(corpus, ots.Config(), sessions_per_epoch=0)


def test_the_hot_path_loads_no_library_of_the_edges(store):
    script = f"""
import sys, onthefly_sim as ots
dataset = ots.SessionDataset(ots.Corpus.open({str(store)!r}), ots.Config(duration=5, noise={{"prob": 1}}))
next(iter(ots.SessionLoader(dataset, 2)))
edges = "lhotse pyroomacoustics torchaudio pytorch_lightning lightning matplotlib soundfile soxr praatio"
print([name for name in edges.split() if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_bounded_ratio_keeps_its_mean_and_variance():
    ratio = ots.Config(silence={"mean": 0.3, "var": 0.05, "min": 0.1, "max": 0.9}).silence
    drawn = np.array([ratio.quantile(share) for share in np.arange(0.0005, 1, 0.001)])
    assert (drawn.mean(), drawn.var(), drawn.min(), drawn.max()) == pytest.approx(
        (0.3, 0.05, 0.1, 0.9), abs=2e-3
    )


@pytest.mark.parametrize("name", ["diarization", "vad"])
def test_the_task_presets_meet_their_ratios_and_keep_speech_inside_its_labels(speech_corpus, name):
    config = ots.Config.preset(name, duration=40, stems=True, reverb=None, noise=None)
    dataset = ots.SessionDataset(speech_corpus, config)
    made = [session for session in map(dataset.session, range(60)) if session.speakers]
    misses = [(one.silence - one.target_silence, one.overlap - one.target_overlap) for one in made]
    assert np.abs(misses).mean() < 0.002
    for session, stems in zip(made, dataset.collate(made[:4], "cpu").stems.numpy(), strict=False):
        heard = stems[: len(session.speakers)]
        assert np.square(heard[~activity(session)]).sum() < 1e-3 * np.square(heard).sum()


@pytest.mark.parametrize("name", ["diarization", "vad", "asr"])
def test_the_task_presets_take_the_short_lengths_that_models_train_on(speech_corpus, name):
    for seconds in (3, 5, 10):
        dataset = ots.SessionDataset(
            speech_corpus, ots.Config.preset(name, duration=seconds, reverb=None, noise=None)
        )
        assert {dataset.session(index).duration for index in range(20)} == {seconds}
