import pytest

from onthefly_sim.io.atomic import atomic_write


def fill(path, text, is_folder):
    if is_folder:
        path.mkdir()
    (path / "file" if is_folder else path).write_text(text)


@pytest.mark.parametrize("is_folder", [False, True])
def test_the_old_content_stays_until_the_new_is_whole(tmp_path, is_folder):
    path = tmp_path / "new" / "target"
    file = path / "file" if is_folder else path
    with atomic_write(path) as draft:
        fill(draft, "first", is_folder)
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as draft:
        fill(draft, "half", is_folder)
        raise KeyboardInterrupt
    with atomic_write(path) as draft:
        fill(draft, "second", is_folder)
        assert file.read_text() == "first"
    assert file.read_text() == "second"
    assert list(path.parent.iterdir()) == [path]


def test_a_file_never_replaces_a_folder(tmp_path):
    fill(tmp_path / "mine", "kept", is_folder=True)
    with pytest.raises(OSError), atomic_write(tmp_path / "mine") as draft:
        draft.write_text("new")
    assert (tmp_path / "mine/file").read_text() == "kept"
