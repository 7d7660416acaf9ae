"""Text from the data in `check`, in notes and in errors."""

import io
import sys
from pathlib import Path

import pytest

from likeminded.cli.terminal import say

ODD = "[red]\x1b[2J\x07\u202e:smile:"
SHOWN = "[red]\\x1b[2J\\x07\\u202e:smile:"


@pytest.fixture(autouse=True)
def folder(likeminded):
    Path("d").mkdir()
    Path("d/events.csv").write_text(f"user_id,item_id\n{ODD},a\n", encoding="utf-8")


def test_check_shows_what_it_could_read_and_then_the_problems(likeminded):
    Path("d/groups.csv").write_text(f"user_id,group_id,time\na,b,{ODD}\n", encoding="utf-8")
    done = likeminded("check", "d")
    assert done.code == 1
    assert ["items", "per", "user", "1", "1", "1", SHOWN] in map(str.split, done.out.splitlines())
    assert f"Error: groups.csv, line 2, column time: '{SHOWN}'" in done.err


def test_notes_and_errors_that_name_a_file(likeminded):
    Path(f"d/{ODD}").touch()
    assert f"Note: Not read, having no table's name and format: '{SHOWN}'" in (
        likeminded("profile", "d", "--all").err
    )
    assert f"Error: {SHOWN} is not a folder" in likeminded("check", ODD).err


def test_letters_that_the_terminal_lacks_are_spelled_out(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(stream := io.BytesIO(), "cp1252"))
    say("é Ж")
    assert stream.getvalue() == b"\xe9 \\u0416\n"
