import pytest

import onthefly_sim as ots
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
        ({"speakers": 17}, "speakers: 17 is out of range; use counts from 1 to 16"),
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
    ],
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
