import os

from onthefly_sim.io.cache import cached_folder


def test_without_a_writable_home_the_cache_is_a_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("ONTHEFLY_SIM_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = cached_folder("bank", 1, lambda draft: (draft / "made").touch())
    assert folder.is_relative_to(tmp_path) and (folder / "made").exists()
