import argparse

import pytest

import onthefly_sim as ots
from onthefly_sim.cli.options import add_config_options, config_from


def parse(*words):
    parser = argparse.ArgumentParser()
    add_config_options(parser)
    return config_from(parser.parse_args(words))


def test_file_preset_or_default(tmp_path):
    (tmp_path / "mine.yaml").write_text("duration: 12\n")
    assert parse("--config", str(tmp_path / "mine.yaml")) == ots.Config(duration=12)
    assert parse("--config", "CallHome") == ots.Config.preset("callhome")
    assert parse() == ots.Config()


def test_changes_are_applied_together():
    changes = [
        "max_simultaneous=1",
        "overlap=0",
        "silence.mean=0.3",
        "reverb.prob=1",
        "reverb.rt60=[0.2, 0.4]",
    ]
    config = parse("--config=callhome", *(f"--set={change}" for change in changes))
    assert (config.max_simultaneous, config.overlap.mean) == (1, 0)
    assert (config.silence.mean, config.silence.var) == (0.3, ots.Config.preset("callhome").silence.var)
    assert (config.reverb.prob, config.reverb.rt60) == (1, (0.2, 0.4))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--config=amy.yaml"], "no such file or preset"),
        (["--set=duration"], "KEY=VALUE"),
        (["--set=reverb..prob=1"], "KEY=VALUE"),
        (["--set=durration=3"], "did you mean 'duration'"),
        (["--set=speakers=[2"], "not valid YAML"),
        (["--set=reverb=null", "--set=reverb.prob=1"], "keep one"),
    ],
)
def test_mistakes_are_named(words, message):
    with pytest.raises(ots.ConfigError, match=message):
        parse(*words)
