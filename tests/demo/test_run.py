import re
import shlex

import soundfile
import torch
from matplotlib.image import imread

from onthefly_sim.cli.main import main


def test_the_demo_learns_and_its_suggestions_work(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    assert main(["demo", "--steps=40"]) == 0
    torch.set_num_threads(threads)
    printed = capsys.readouterr().out
    before, after = map(float, re.search(r"([\d.]+)% before, ([\d.]+)% after", printed).groups())
    assert before < 75 < 88 < after
    assert [path.name for path in tmp_path.iterdir()] == ["onthefly_demo"]
    assert soundfile.info("onthefly_demo/session.wav").duration == 40
    assert imread("onthefly_demo/session.png").std() > 0.1
    suggestions = re.findall(r"onthefly-sim ((?:preview|export) .*)", printed)
    assert [main(shlex.split(command)) for command in suggestions] == [0, 0]


def test_a_folder_of_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "session.wav").write_text("mine")
    assert main(["demo", f"--out={tmp_path}"]) == 1
    assert "left as it is" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
