import errno
import os
import stat

import pytest

import likeminded as lm
from likeminded.storage.atomic import replacing


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), lm.OutputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, fault, raised):
    def write_half():
        with replacing(tmp_path / "out") as draft:
            draft.write_text("half")
            raise fault

    (tmp_path / "out").write_text("earlier")
    with pytest.raises(raised):
        write_half()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "earlier"}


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
