"""Text from the data stays text."""

import sys
from pathlib import Path

import polars as pl
import pytest

import likeminded as lm
from likeminded.io.cleaning import read_ids

USERS = ["=1+1", "-5", "[red]x[/red]", "@me"]


@pytest.fixture
def odd_model(tmp_path):
    events = pl.DataFrame({"user_id": USERS, "item_id": "a"})
    items = pl.DataFrame({"item_id": ["a"], "title": ["[bold]Up\x1b[2J:smile:"]})
    lm.LikeMinded().fit(lm.Dataset(events, items=items)).save(tmp_path / "odd.lm")
    return "odd.lm"


def test_csv_cells_are_inert_and_our_reader_gets_the_ids_back(likeminded, odd_model):
    likeminded("similar", odd_model, "--all", "-k", 1, "-o", "out.csv")
    written = [line.split(",")[0] for line in Path("out.csv").read_text().splitlines()[1:]]
    assert written == ["-5", "'=1+1", "'@me", "[red]x[/red]"]
    assert read_ids("out.csv", ["user_id"])["user_id"].to_list() == sorted(USERS)


def test_a_terminal_gets_a_table_with_titles_and_no_markup_or_control_codes(
    likeminded, odd_model, monkeypatch
):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "120")
    shown = likeminded("recommend", odd_model, "--user", "[red]new").out
    assert "[bold]Up\\x1b[2J:smile:" in shown
    assert "[red]new" in shown
    assert "\x1b[2J" not in shown
