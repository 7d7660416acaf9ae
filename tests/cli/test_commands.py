import io
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import likeminded as lm


def test_synth_then_fit_gives_the_model_that_python_gives(likeminded, model_path):
    assert likeminded("synth", "my [data]", "--user-count", 500, "--seed", 1).code == 0
    fitted = likeminded("fit", "my [data]", "-o", "m.lm", "--method", "paper")
    assert "window 7 days, past 210 days" in fitted.err
    assert Path("m.lm").read_bytes() == model_path.read_bytes()


@pytest.mark.parametrize("command", ["similar", "recommend"])
@pytest.mark.parametrize(
    ("name", "read"), [("o.csv", pl.read_csv), ("o.parquet", pl.read_parquet), ("o.jsonl", pl.read_ndjson)]
)
def test_lists_stream_to_a_file_as_python_gives_them(
    likeminded, model_path, monkeypatch, command, name, read
):
    monkeypatch.setattr("likeminded.answering._MOST_USERS_AT_ONCE", 200)
    model = lm.load(model_path)
    assert likeminded(command, model_path, "--all", "-k", 3, "-o", name).code == 0
    assert read(name).equals(getattr(model, command)(model.users, k=3))


def test_pairs_are_answered_row_for_row_and_typos_are_counted(likeminded, model_path):
    Path("pairs.csv").write_text("user_id;other_id\nu9;u1\noops;u2\nu9;u1\n")
    done = likeminded("score", model_path, "--pairs", "pairs.csv")
    expected = lm.load(model_path).score([("u9", "u1"), ("oops", "u2"), ("u9", "u1")])
    assert pl.read_csv(io.StringIO(done.out)).rows() == expected.rows()
    assert "Unknown users: 1 of 4, such as 'oops'" in done.err


def test_check_and_profile(likeminded):
    Path("d").mkdir()
    Path("d/events.csv").write_text("userId,movieId\nana,a\nana,a\nbo,a\n")
    Path("d/item_tags.csv").write_text("item_id,tag\na,[red]rock\n")
    report = likeminded("check", "d").out
    assert ["events", "events.csv", "3", "2", "utf-8"] in [line.split() for line in report.splitlines()]
    done = likeminded("profile", "d", "--user", "ana", "--user", "zed")
    assert done.out == "user_id,tag,weight,individuality\nana,[red]rock,1,1\n"
    assert "No profile for 1 of 2 users, such as 'zed'" in done.err


def test_the_demo_says_it_is_synthetic_and_its_next_steps_run(likeminded):
    shown = likeminded("demo").out
    assert "synthetic" in shown.splitlines()[0]
    steps = [
        line.split("likeminded ")[-1]
        for line in shown.splitlines()
        if "likeminded-demo/" in line and line.startswith("  ") and "likeminded " in line
    ]
    assert [likeminded(*shlex.split(step)).code for step in steps] == [0] * 5


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "likeminded", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "recommend" in done.stdout
    assert imported & {"typer", "numpy", "polars", "rich"} == {"typer"}


def test_people_and_item_lists_give_what_python_gives(likeminded, model_path):
    Path("new.jsonl").write_text(
        '{"user_id": "zoe", "age": 24, "friends": ["u1", "oops"]}\n{"events": ["v1"]}\n'
    )
    Path("only.csv").write_text("item_id\nv1\nv2\nv3\nv4\nnope\n")
    Path("not.csv").write_text("movieId\nv2\n")
    done = likeminded(
        *shlex.split(
            f"recommend {model_path} --person new.jsonl --user u3 --only only.csv --exclude not.csv"
        ),
        *("--person", '{"groups": ["g1"]}', "--include-seen"),
    )
    people = [lm.Person("zoe", age=24, friends=["u1"]), lm.Person(events=["v1"]), lm.Person(groups=["g1"])]
    expected = lm.load(model_path).recommend([*people, "u3"], only=["v1", "v3", "v4"], include_seen=True)
    assert pl.read_csv(io.StringIO(done.out)).rows() == expected.rows()
    assert "of 'zoe': 1 of 2 friends ('oops')" in done.err
    assert "Unknown items in only.csv: 1 of 5, such as 'nope'" in done.err


def test_a_person_can_be_scored_and_explained(likeminded, model_path):
    Path("pairs.csv").write_text("user_id,other_id\nu1,zoe\n")
    zoe = '{"user_id": "zoe", "friends": ["u1"]}'
    scored = pl.read_csv(
        io.StringIO(likeminded("score", model_path, "--pairs", "pairs.csv", "--person", zoe).out)
    )
    reasons = pl.read_csv(
        io.StringIO(likeminded("explain", model_path, "--person", zoe, "--other", "u1").out)
    )
    assert scored["basis"].item() == "circle"
    assert reasons["contribution"].sum() == pytest.approx(scored["similarity"].item(), abs=3e-5)


def test_a_goal_reaches_check_and_fit(likeminded, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/events.csv").write_text("user,item,action\na,x,buy\na,y,pv\nb,x,cart\nb,y,buy")
    checked = likeminded("check", "shop", "--goal", "buy").out
    assert ["buy", "-", "goal", "2"] in map(str.split, checked.splitlines())
    fitted = likeminded("fit", "shop", "-o", "m.lm", "--goal", "buy", "--goal", "cart")
    assert "read as goal: 'buy', 'cart'; positive: 'pv'" in fitted.err
    assert (
        "leave out --goal"
        in likeminded("fit", "shop", "-o", "m.lm", "--goal", "buy", "--method", "paper").err
    )
