import os

import pytest

import likeminded as lm
from likeminded.reports import write_report
from likeminded.reports.page import Page

PAGE = Page("caf\udce9", "", [], [])


@pytest.mark.parametrize("failing", [".html", ".json"])
def test_a_disk_that_is_found_full_at_the_last_step_leaves_both_earlier_files(tmp_path, monkeypatch, failing):
    for name in "r.html", "r.json":
        (tmp_path / name).write_text("earlier")
    sync = os.fsync

    def full(number):
        if any(os.path.samestat(os.fstat(number), draft.stat()) for draft in tmp_path.glob(f".*/r{failing}")):
            raise OSError(28, "No space left on device")
        sync(number)

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(lm.OutputError, match="No space left"):
        write_report(PAGE, {}, tmp_path / "r.html")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        ("r.html", "r.json"), "earlier"
    )


def test_a_title_that_is_not_unicode_is_still_written(tmp_path):
    write_report(PAGE, {"a": None}, tmp_path / "r.HTM")
    assert "<h1>caf?</h1>" in (tmp_path / "r.HTM").read_text("utf-8")
    assert (tmp_path / "r.json").read_text().split() == ["{", '"a":', "null", "}"]
