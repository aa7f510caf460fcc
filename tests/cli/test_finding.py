import pytest

import onthefly_sim as ots
from onthefly_sim.cli.main import main
from onthefly_sim.config.files import preset_names


def test_presets_have_a_whole_sentence_each(capsys):
    assert main(["presets"]) == 0
    lines = dict(line.split(None, 1) for line in capsys.readouterr().out.splitlines())
    assert list(lines) == preset_names()
    assert all(line.endswith(".") and not line.endswith("et al.") for line in lines.values())


def test_a_printed_config_loads_as_the_same_config(capsys, tmp_path):
    assert main(["config", "diarization", "--set", "duration=12"]) == 0
    (tmp_path / "mine.yaml").write_text(text := capsys.readouterr().out)
    assert ots.Config.load(tmp_path / "mine.yaml") == ots.Config.preset("diarization", duration=12)
    assert main(["config", str(tmp_path / "mine.yaml")]) == 0
    assert capsys.readouterr().out == text


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("perpare", "prepare"),
        ("prepare in out --vad silreo", "silero"),
        ("prepare in out --alignmnets=x", "--alignments"),
        ("prepare . {out} --speakers fodler", "folder"),
        ("config diarisation", "diarization"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(capsys, tmp_path, words, meant):
    try:
        status = main([word.format(out=tmp_path / "store") for word in words.split()])
    except SystemExit as stop:
        status = stop.code
    assert status
    assert f"did you mean {meant!r}?" in capsys.readouterr().err
