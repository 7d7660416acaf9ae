import os
import stat
from pathlib import Path

import pytest

import likeminded as lm
from likeminded.storage.atomic import filling, replacing


def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    (tmp_path / "real").touch(0o640)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o640


def test_a_special_file_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(lm.OutputError, match="folder or a device"), replacing(tmp_path / "pipe"):
        pass


def test_a_write_leaves_the_draft_of_another_file_alone(tmp_path):
    first, second = (tmp_path / f"{'long' * 60}{number}" for number in (1, 2))
    with replacing(first), replacing(second):
        pass
    assert sorted(tmp_path.iterdir()) == [first, second]


def test_a_folder_that_exists_is_filled_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with filling(tmp_path, private=True) as draft:
        (draft / "users.csv").touch()
        (draft / "events").mkdir()
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path().iterdir()}
    assert modes == {"users.csv": 0o600, "events": 0o700}
