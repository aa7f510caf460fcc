import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from onthefly_sim import ConfigError, DataError
from onthefly_sim.cli.main import main
from onthefly_sim.store.store import Store
from onthefly_sim.store.upkeep import verify


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_shared_librispeech(shop, shared_data):
    speech = shared_data / "speech"
    store = shop.prepare(speech / "LibriSpeech", alignments=speech / "alignments", index_only=True)
    assert (len(store.speakers), len(store.recordings), store.header["left_out"]) == (72, 712, {})


def test_faults_are_listed_and_the_rest_goes_on(shop, capsys):
    shop.speakers(8)
    whole = {kind: shop.audio(f"zz/half_{kind}.{kind}") for kind in ("flac", "wav")}
    for path in whole.values():
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    shop.text("zz/junk.wav", "not audio")
    shop.audio("zz/silent.wav", np.zeros(48000))
    shop.audio("zz/nan.wav", shop.sound() * np.nan, subtype="FLOAT")
    for name in ("late", "garbled", "unaligned"):
        shop.audio(f"zz/{name}.wav")
    names = ["half_flac", "half_wav", "junk", "silent", "nan", "gone", "garbled"]
    lines = "".join(map(shop.ctm_lines, names)) + "garbled 1 2.7 oops word\n"
    shop.text("all.ctm", lines + shop.ctm_lines("late", [*shop.words, (2.8, 3.5, "over")]))
    shop.text("zz/broken.TextGrid", "File type")
    assert main(["prepare", str(shop.source), str(shop.store), "--no-progress"]) == 0
    with (shop.store / "left_out.tsv").open() as file:
        listed = {Path(row["file"]).name: row["reason"] for row in csv.DictReader(file, dialect="excel-tab")}
    assert listed == {
        **dict.fromkeys(["half_flac.flac", "junk.wav", "nan.wav"], "audio is truncated or cannot be decoded"),
        **dict.fromkeys(["half_wav.wav", "late.wav"], "alignment runs past the end of its audio"),
        **dict.fromkeys(["garbled.wav", "broken.TextGrid"], "alignment cannot be read"),
        "silent.wav": "audio is silent where the words are",
        "unaligned.wav": "audio has no alignment",
        "all.ctm (gone)": "alignment has no audio file of its name",
    }
    assert shop.spoken(Store(shop.store))["zz"] == shop.words
    summary = capsys.readouterr().out
    assert "9 speakers" in summary
    assert "36 words" in summary
    assert "cannot be decoded: 12 words in 3 files" in summary
    assert main(["info", str(shop.store)]) == 0
    assert capsys.readouterr().out == summary + "Speakers: aa, bb, cc, dd, ee, ff, gg, hh, zz\n"
    assert main(["info", str(shop.store), "--speakers"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == ["0.0", "4", "zz"]


def test_mostly_unusable_input_fails_and_harms_nothing(shop):
    shop.speakers(3)
    shop.prepare()
    for name in ("aa/a1.flac", "bb/b1.flac"):
        shop.text(name, "ruined")
    before = contents(shop.source) | contents(shop.store)
    with pytest.raises(DataError, match=r"(?s)67% of .* is unusable.*a1\.flac"):
        shop.prepare()
    assert contents(shop.source) | contents(shop.store) == before
    assert list(shop.spoken(shop.prepare(max_unusable=1))) == ["cc"]


def test_two_alignments_of_one_recording_must_agree(shop):
    shop.speakers(3)
    shop.text("aa/a1.TextGrid", shop.textgrid({"words": shop.words}))
    shop.text("bb/b1.TextGrid", shop.textgrid({"words": [(a + 0.1, b + 0.1, w) for a, b, w in shop.words]}))
    store = shop.prepare()
    assert shop.spoken(store) == {"aa": shop.words, "cc": shop.words}
    assert list(store.header["left_out"]) == ["aligned twice, differently"]


def test_nothing_to_prepare(shop):
    with pytest.raises(DataError, match="has no audio"):
        shop.prepare()
    shop.audio("ann/a.wav")
    with pytest.raises(DataError, match=r"(?s)nothing .* is usable.*onthefly-sim align"):
        shop.prepare()
    with pytest.raises(ConfigError, match="sample_rate: 16 "):
        shop.prepare(sample_rate=16)


def test_only_a_store_is_ever_replaced(shop):
    shop.speakers(2)
    shop.prepare()
    (shop.store / "notes.txt").write_text("mine")
    before = contents(shop.source) | contents(shop.store)
    for target in (shop.store, shop.source, shop.source / "aa", shop.source / "aa/a1.flac"):
        with pytest.raises((DataError, ConfigError), match="choose a new"):
            shop.prepare(store=target, sample_rate=8000)
    assert {path: path.read_bytes() for path in before} == before


def test_the_same_input_is_not_prepared_twice(shop):
    shop.speakers(2)
    first = shop.prepare(jobs=1)
    written = (shop.store / "audio.bin").stat().st_ino
    shop.prepare(jobs=3)
    assert (shop.store / "audio.bin").stat().st_ino == written
    assert shop.prepare(store=shop.store.with_name("other"), jobs=3).fingerprint == first.fingerprint
    shop.audio("aa/a1.flac", shop.sound(pitch=300))
    assert shop.prepare().fingerprint != first.fingerprint


def test_ranks_that_prepare_together_get_one_good_store(shop):
    shop.speakers(4)
    command = [sys.executable, "-m", "onthefly_sim", "prepare", shop.source, shop.store, "--no-progress"]
    ranks = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [rank.wait() for rank in ranks] == [0, 0, 0]
    verify(Store(shop.store))
    assert len(Store(shop.store).speakers) == 4


@pytest.mark.parametrize("moment", ["StoreWriter.finish", "Path.rename"])
def test_a_killed_prepare_loses_no_store(shop, moment):
    shop.speakers(2)
    fingerprint = shop.prepare().fingerprint
    script = f"""
import os, sys
from onthefly_sim.ingest.prepare import Path, StoreWriter, prepare
step = {moment}
{moment} = lambda *args, **options: (step(*args, **options), os._exit(9))
prepare(*sys.argv[1:], sample_rate=8000, progress=False)
"""
    assert subprocess.run([sys.executable, "-c", script, shop.source, shop.store]).returncode == 9
    assert Store(shop.store).fingerprint == fingerprint
    assert shop.prepare(sample_rate=8000).sample_rate == 8000
    assert {path.name for path in shop.store.parent.iterdir() if path.is_dir()} == {"source", "store"}


def test_a_packed_store_moves_and_needs_no_sources(shop):
    shop.speakers(2)
    samples = shop.prepare().samples(1)
    shutil.rmtree(shop.source)
    assert np.array_equal(Store(shop.store.rename(shop.store.with_name("moved"))).samples(1), samples)


def test_an_index_only_store_follows_its_sources_and_notices_changes(shop, capsys):
    shop.speakers(2)
    samples = shop.prepare(index_only=True).samples(0)
    assert (shop.store / "audio.bin").stat().st_size == 0
    moved = shutil.copytree(shop.source, shop.source.with_name("moved"), copy_function=shutil.copy)
    shutil.rmtree(shop.source)
    with pytest.raises(DataError, match=r"is missing.*--source-root"):
        Store(shop.store).samples(0)
    assert np.array_equal(Store(shop.store, source_root=moved).samples(0), samples)
    assert main(["info", str(shop.store), "--source-root", str(moved / "aa")]) == 1
    assert main(["info", str(shop.store), "--source-root", str(moved), "--verify"]) == 0
    data = bytearray((moved / "bb/b1.flac").read_bytes())
    data[-100] ^= 1
    (moved / "bb/b1.flac").write_bytes(data)
    assert np.array_equal(Store(shop.store).samples(0), samples)
    with pytest.raises(DataError, match=r"b1\.flac has changed"):
        Store(shop.store).samples(1)
    assert main(["info", str(shop.store), "--verify"]) == 1
    assert "b1.flac has changed" in capsys.readouterr().err


@pytest.mark.parametrize("loss", ["audio", "alignment"])
def test_most_files_lost_or_unreadable_fails(shop, loss):
    shop.speakers(4)
    for name in ("aa/a1", "bb/b1", "cc/c1"):
        (shop.source / f"{name}.flac").unlink() if loss == "audio" else shop.text(f"{name}.ctm", b"\xff\xfe")
    with pytest.raises(DataError, match="75% of"):
        shop.prepare(speakers="folder")


def test_a_store_inside_its_source_folder(shop):
    shop.speakers(2)
    shop.prepare(store=shop.source / "store")
    assert shop.prepare(store=shop.source / "store", sample_rate=8000).header["left_out"] == {}
