import json
import os
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from evaluation.stand_ins import stand_in


@pytest.fixture
def folder(tmp_path):
    """Forty users view one of fifteen items on each of ten days."""
    rows = [f"u{user},i{(user + day) % 15},2024-01-{day + 1:02}" for user in range(40) for day in range(10)]
    (tmp_path / "[red]shop").mkdir()
    (tmp_path / "[red]shop/events.csv").write_text("\n".join(["user_id,item_id,time", *rows]))
    return Path("[red]shop")


def test_it_prints_the_summary_and_writes_the_page_and_strict_json(likeminded, folder):
    fits = []
    with stand_in(fits):
        flags = "-k 3 --as-of 2024-01-06 --window 2 --past 4 --profile RTP --seed 5 --threads 1 --quick"
        outcome = likeminded("evaluate", folder, "-o", "r.html", *flags.split())
    figures = json.loads(Path("r.json").read_text(), parse_constant=pytest.fail)
    assert (outcome.code, outcome.out.splitlines()) == (0, figures["summary"])
    assert "Wrote r.html and r.json" in outcome.err
    assert "<h1>Backtest of [red]shop</h1>" in Path("r.html").read_text("utf-8")
    expected = {"k": 3, "cut": "2024-01-05T00:00:00Z", "test_users": 40, "known_events": 160}
    assert expected.items() <= figures["setup"].items()
    expected = {"window": timedelta(2), "past": timedelta(4), "profile": "rtp", "seed": 5, "threads": 1}
    assert expected.items() <= fits[0].settings.items()


def test_a_pipeline_writes_the_split_and_fails_on_a_tie_with_the_report_written(likeminded, folder):
    outcome = likeminded("evaluate", folder, "--write-split", "split")
    assert (outcome.code, outcome.out) == (0, "")
    assert sorted(path.name for path in Path("split").iterdir()) == ["events.parquet", "test_users.parquet"]
    assert likeminded("fit", "split", "-o", "m.lm", "--method", "paper").code == 0
    assert likeminded("recommend", "m.lm", "--users", "split/test_users.parquet", "-o", "a=b.csv").code == 0
    words = "evaluate", folder, "-o", "r.html", "--compare", "old=a=b.csv", "--compare", "<b>=a=b.csv"
    with stand_in([]):
        assert likeminded(*words).code == 0
        Path("r.html").unlink()
        outcome = likeminded(*words, "--require-win")
    assert outcome.code == 3
    assert "No win: likeminded does not clearly beat" in outcome.err
    assert {"old", "<b>"} < set(json.loads(Path("r.json").read_text())["unbeaten"])
    assert "&lt;b&gt;" in Path("r.html").read_text("utf-8")


def test_a_clear_win_passes(likeminded, folder):
    with stand_in([], lambda data: lambda user: [f"i{(int(user[1:]) + day) % 15}" for day in (8, 9)]):
        assert likeminded("evaluate", folder, "-o", "r.html", "-k", 2, "--require-win").code == 0


def test_the_report_never_replaces_compared_lists(likeminded, folder):
    Path("r.json").write_text("lists")
    outcome = likeminded("evaluate", folder, "-o", "r.html", "--compare", "old=r.json")
    assert (outcome.code, Path("r.json").read_text()) == (2, "lists")


def test_a_closed_pipe_does_not_cost_the_report(likeminded, folder, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with stand_in([]), os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        outcome = likeminded("evaluate", folder, "-o", "r.html")
    assert (outcome.err, Path("r.html").exists(), Path("r.json").exists()) == ("", True, True)


@pytest.mark.parametrize("name", ["r.html", "r.json"])
def test_neither_file_replaces_an_input(likeminded, folder, name):
    before = (folder / "events.csv").read_text()
    Path(name).symlink_to(folder / "events.csv")
    outcome = likeminded("evaluate", folder, "-o", "r.html")
    assert (outcome.code, (folder / "events.csv").read_text()) == (2, before)
    assert f"{name} is also an input" in outcome.err


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("-o r.json", 2, "end it with .html"),
        ("-o nowhere/r.html", 1, "its folder does not exist"),
        ("--quick", 2, "say where the report goes"),
        ("--write-split split --require-win", 2, "say where the report goes"),
        ("--write-split [red]shop", 2, "already holds other files"),
        ("-o r.html --compare lists.csv", 2, "give a name and a file"),
        ("-o r.html --compare a=x.csv --compare a=y.csv", 2, "names 'a' twice"),
        ("-o r.html -k 5000", 2, "k is 5000"),
        ("-o r.html --as-of 2023-01-01", 1, "no event before"),
    ],
)
def test_a_hopeless_run_ends_with_advice_and_no_file(likeminded, folder, words, code, message):
    outcome = likeminded("evaluate", folder, *words.split())
    assert (outcome.code, outcome.out, list(Path().iterdir())) == (code, "", [folder])
    assert message in outcome.err


def test_study_prints_its_findings_and_writes_both_files(likeminded, folder):
    flags = "--full --pairs 1000 --targets 10 --candidates 20 --window 2 --seed 5"
    outcome = likeminded("study", folder, "-o", "r.html", *flags.split())
    figures = json.loads(Path("r.json").read_text(), parse_constant=pytest.fail)
    assert (outcome.code, outcome.out.splitlines()) == (0, figures["summary"])
    expected = {"active_users": 40, "pairs": 1000, "folds": 10, "targets": 10, "candidates": 20, "seed": 5}
    assert expected.items() <= figures["setup"].items()
    assert "<h1>Study of [red]shop</h1>" in Path("r.html").read_text("utf-8")
