from dataclasses import dataclass

import numpy as np
import pytest

import onthefly_sim as ots
from onthefly_sim.base.settings import choices
from onthefly_sim.config.files import preset_names

FULL = """\
duration: 90
sample_rate: 16000
speakers: {1: 1, 2: 3, 3: 6, 4: 10}
silence: {mean: 0.1814, var: 81e-4}
overlap: {mean: 0.1473, var: 0.0047}
reverb: {prob: 0.5, rt60: [0.2, 0.7]}
noise: {prob: 0.5, snr_db: [3, 20], source: /data/noise}
noise_floor_db: [-75, -55]
channel: [{prob: 0.2}, {prob: 0.1, band_hz: [50, 7000], codec: null}]
targets: {frame_shift: 0.08}
stems: false
"""


@pytest.mark.parametrize(
    "saved",
    [FULL.encode(), FULL.encode("utf-8-sig"), FULL.encode("utf-16"), FULL.replace("\n", "\r\n\r\n").encode()],
)
def test_a_file_is_read_however_it_was_saved_and_survives_a_round_trip(tmp_path, saved):
    (tmp_path / "a.yaml").write_bytes(saved)
    config = ots.Config.load(tmp_path / "a.yaml")
    assert (config.silence.var, config.speakers[4], config.channel[1].band_hz) == (0.0081, 10, (50, 7000))
    config.save(tmp_path / "b.yaml")
    assert ots.Config.load(tmp_path / "b.yaml") == config == ots.Config.from_dict(config.to_dict())


@pytest.mark.parametrize(
    ("value", "weights"), [(4, {4: 1}), ([2, 4], {2: 1, 3: 1, 4: 1}), ({"2": 3, 5: 0}, {2: 3})]
)
def test_speakers_are_a_count_a_range_or_weights(value, weights):
    assert ots.Config(speakers=value).speakers == weights


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"silense": 0.1}, "unknown key 'silense'; did you mean 'silence'"),
        ({"reverb": {"rt_60": 0.3}}, "reverb: unknown key 'rt_60'; did you mean 'rt60'"),
        ({"silence": {"mean": 0.2, "var": 0.5}}, r"silence: var 0.5 is impossible for mean 0.2; use .* 0.16"),
        ({"overlap": {"mean": 0, "var": 0.01}}, "overlap: var 0.01 is impossible for mean 0; use 0"),
        ({"silence": 1.2}, "silence: mean 1.2 is not a possible ratio"),
        ({"silence": {"var": 0.01}}, "'mean' is missing"),
        ({"max_simultaneous": 1}, "impossible with max_simultaneous 1; set overlap to 0"),
        ({"speakers": 17}, "speakers: 17 is out of range; use counts from 0 to 16"),
        ({"speakers": [1, 10**12]}, "out of range"),
        ({"speakers": 2.5}, "whole number"),
        ({"duration": float("nan")}, "duration: expected a number"),
        ({"duration": 1e9}, "duration: .* out of range"),
        ({"duration": [30, 10]}, "runs backwards"),
        ({"duration": 1, "speakers": 16}, "too short for 16 speakers"),
        ({"duration": 10, "crop": 20}, "crop: 20.0 is out of range"),
        ({"stems": "no"}, "stems: expected true or false"),
        ({"turns": "markow"}, "unknown model 'markow'; use one of .*closed_loop"),
        ({"targets": {"width": 2}}, "width 2 cannot hold 4 speakers"),
        ({"channel": [{"prob": 0.7}, {"prob": 0.7}]}, "add up to 1 or less"),
    ],
)
def test_a_bad_value_is_named_with_its_remedy(values, message):
    with pytest.raises(ots.ConfigError, match=message):
        ots.Config.from_dict(values)


def test_an_unknown_keyword_is_refused_like_an_unknown_key():
    with pytest.raises(ots.ConfigError, match="unknown key 'durration'; did you mean 'duration'"):
        ots.Config(durration=3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("duration: 5\nstems: true\nduration: 6\n", "line 3: 'duration' is given twice"),
        ("a: [1\n", "line 1"),
        ("- 1", "keys"),
        ("# nothing", "is empty"),
        ("duration: " + "[" * 3000 + "]" * 3000, "line 1: values are nested over 32 deep"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)), "nested over"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "line 7: over 1,000,000 values",
        ),
        ("duration: &a [*a]", "inside its own value"),
        ("duration: 1" + "0" * 400, "expected a number"),
        ("duration: 2020-13-45", "month must be"),
        ("extends: bad.yaml", "extends itself"),
        ("extends:", "extends: got None; name one preset"),
        ("extends: diarisation", "did you mean 'diarization'"),
        ("extends: gone.yaml", "gone.yaml does not exist"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_the_place(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(ots.ConfigError, match=f"bad.yaml: .*{message}"):
        ots.Config.load(tmp_path / "bad.yaml")


def test_replace_changes_only_what_it_names():
    config = ots.Config(reverb={"rt60": 0.3}, turns={"turn_prob": 0.5}, speakers=[1, 4])
    changed = config.replace(reverb={"prob": 1}, turns={"dominance": 9}, speakers={2: 1})
    assert changed == ots.Config(
        reverb={"rt60": 0.3, "prob": 1}, turns={"turn_prob": 0.5, "dominance": 9}, speakers=2
    )


def test_presets_load_and_an_unknown_one_lists_them():
    assert ots.Config.preset("CallHome").overlap.mean == 0.0754
    assert all(isinstance(ots.Config.preset(name), ots.Config) for name in preset_names())
    with pytest.raises(ots.ConfigError, match="the presets are ami"):
        ots.Config.preset("../ami")


def test_replace_changes_the_one_channel_and_asks_which_of_several():
    wideband = ots.Config(channel={"prob": 0.2, "band_hz": [50, 7000], "codec": None})
    assert wideband.replace(channel={"prob": 1}) == ots.Config(
        channel={"prob": 1, "band_hz": [50, 7000], "codec": None}
    )
    with pytest.raises(ots.ConfigError, match=r"channel: there are 2.*whole list"):
        ots.Config(channel=[{"prob": 0.1}, {"prob": 0.2}]).replace(channel={"prob": 0.5})


def test_a_file_extends_a_preset_or_a_file_and_names_paths_beside_it(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "base.yaml").write_text("extends: vad\nnoise: {source: '{config}/hum'}\n")
    (tmp_path / "mine.yaml").write_text("extends: shared/base.yaml\nnoise: {prob: 1}\nduration: 12\n")
    expected = ots.Config.preset("vad", duration=12, noise={"prob": 1, "source": tmp_path / "shared" / "hum"})
    assert ots.Config.load(tmp_path / "mine.yaml") == expected


class Plain(ots.TurnModel):
    def __init__(self, pause):
        self.pauses = np.array([pause, pause])


@dataclass(frozen=True)
class Listed(ots.TurnModel):
    source: str
    lengths: list[float]


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        (Plain(0.1), Plain(pause=0.1), Plain(0.2)),
        (Listed("a", [1, 2]), Listed("a", (1.0, 2.0)), Listed("b", [1, 2])),
        (Listed("a", [1]), ots.Config(turns=Listed("a", 1).to_dict()).turns, Listed("a", [3])),
    ],
)
def test_a_users_models_are_equal_and_fingerprinted_by_what_they_hold(one, same, other):
    one, same, other = (ots.Config(turns=model) for model in (one, same, other))
    assert one == same != other
    assert choices(one) == choices(same) != choices(other)
    assert len({one, same, other}) == 2
