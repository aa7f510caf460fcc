"""Resuming, sharing out, and leaving alone what is not ours."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import onthefly_sim as ots
from onthefly_sim.cli.main import main
from onthefly_sim.export import writer
from onthefly_sim.simulator import Simulator


@pytest.fixture
def export(corpus):
    def run(out, sessions=6, seed=0, duration=4, split="test", **options):
        simulator = Simulator(corpus, ots.Config(duration=duration), seed, split=split)
        return ots.export_sessions(simulator, out, sessions, **{"jobs": 1, "progress": False} | options)

    return run


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".onthefly-sim" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "an export"


@pytest.fixture
def whole(export, out):
    """The files of one undisturbed run into `out`."""
    export(out)
    files = contents(out)
    shutil.rmtree(out)
    return files


def test_processes_change_nothing(export, out, whole):
    export(out, jobs=2)
    assert contents(out) == whole


def test_ranges_in_one_folder(export, out, whole):
    assert export(out, 2, first=4)[1:3] == (2, 2)
    assert export(out, 4, jobs=2)[1:3] == (4, 6)
    assert contents(out) == whole


def test_ranges_copied_together(export, out, whole, tmp_path):
    for first in (0, 3):
        export(tmp_path / str(first), 3, first=first)
        shutil.copytree(tmp_path / str(first), out, dirs_exist_ok=True)
    assert export(out).written == 0
    assert contents(out) == whole


def test_only_missing_files_are_written(export, out, whole):
    export(out)
    (out / "audio/session-000002.wav").unlink()
    inodes = {path: path.stat().st_ino for path in out.glob("*/session-*")}
    assert export(out).written == 1
    assert contents(out) == whole
    assert all(path.stat().st_ino == inode for path, inode in inodes.items())


def test_labels_first_and_audio_later(export, out, whole):
    export(out, audio_format=None)
    labels = contents(out)
    assert {name for name in labels if labels[name] != whole[name]} == {"export.json"}
    assert not (out / "audio").exists()
    assert export(out, 2).listed == 2
    export(out)
    assert contents(out) == whole


def test_no_audio_needs_no_torch(store, out):
    check = "import sys; from onthefly_sim.cli.main import main; main(); assert 'torch' not in sys.modules"
    options = ["export", store, out, "--config=ami", "--sessions=3", "--no-audio", "--jobs=1"]
    subprocess.run([sys.executable, "-c", check, *options], check=True)
    assert len(list((out / "rttm").iterdir())) == 3


def test_a_full_disk_leaves_only_whole_files(export, out, whole, monkeypatch):
    write_audio, calls = writer.write_audio, iter(range(9))

    def until_full(file, *arguments):
        if next(calls) == 3:
            file.write(b"RIFF")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_audio(file, *arguments)

    monkeypatch.setattr(writer, "write_audio", until_full)
    with pytest.raises(ots.DataError, match=r"No space left.*run again"):
        export(out)
    assert contents(out).items() < whole.items()
    assert export(out).written == 3
    assert contents(out) == whole


@pytest.mark.skipif(sys.platform != "linux", reason="uses SIGKILL")
def test_a_killed_export_resumes_and_leaves_no_process(export, store, out):
    options = ["export", store, out, "--set=duration=4", "--sessions=100000", "--jobs=2", "--no-progress"]
    process = subprocess.Popen([sys.executable, "-m", "onthefly_sim", *options], stdout=subprocess.PIPE)
    while not (out / "rttm/session-000005.rttm").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    # The pipe closes only when the workers have gone too.
    process.communicate(timeout=60)
    left = contents(out)
    assert "sessions.jsonl" not in left
    count = 1 + max(int(path.stem[-6:]) for path in out.glob("*/session-*"))
    export(out, count)
    assert not list(out.glob(".onthefly-sim/run-*"))
    resumed = contents(out)
    shutil.rmtree(out)
    export(out, count)
    assert left.items() <= resumed.items() == contents(out).items()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "another seed"),
        ({"duration": 5}, "another config"),
        ({"split": "train"}, "another split"),
        ({"split": "train", "epoch": 1}, "another split and epoch"),
        ({"audio_format": "float"}, "another audio format"),
    ],
)
def test_another_export_is_refused(export, out, change, message):
    export(out, 1)
    before = contents(out)
    with pytest.raises(ots.DataError, match=message):
        export(out, **change)
    assert contents(out) == before


@pytest.mark.parametrize("name", ["config.yaml", "export.json", "rttm/session-000000.rttm", "nemo/mine.txt"])
def test_files_of_others_are_left_alone(export, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("[1]")
    with pytest.raises(ots.DataError, match="left as it is"):
        export(out)
    assert contents(out) == {name: b"[1]"}
    assert len(list(out.iterdir())) == 1


def test_unrelated_files_and_edited_manifests_survive(export, out):
    out.mkdir()
    (out / "job.log").write_text("mine")
    export(out, 2)
    manifest = out / "nemo/manifest.jsonl"
    manifest.write_text(edited := manifest.read_text().splitlines()[0])
    with pytest.raises(ots.DataError, match="move it away"):
        export(out)
    assert (manifest.read_text(), (out / "job.log").read_text()) == (edited, "mine")
    manifest.unlink()
    export(out)
    assert all(
        Path(json.loads(line)["audio_filepath"]).exists() for line in manifest.read_text().splitlines()
    )


@pytest.mark.parametrize("option", ["--sessions=0", "--first=-1", "--prefix=../up", "--jobs=0", "--seed=-1"])
def test_bad_options_write_nothing(store, out, option, capsys):
    assert main(["export", str(store), str(out), "--sessions=1", option]) == 1
    assert option[2:].split("=")[0] in capsys.readouterr().err
    assert not out.exists()
