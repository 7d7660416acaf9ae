"""One file or frame of events in place of a folder, and the settings that `check` suggests."""

import json
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from sources.places import refusal, same_tables

import likeminded as lm

EVENTS = "user_id,item_id\nana,s1\nbo,s2\n"


@pytest.fixture(scope="module")
def events():
    return lm.synthesize(60, seed=2).tables["events"]


def users_of(data):
    return lm.Dataset.read(data).tables["events"]["user_id"].to_list()


@pytest.mark.parametrize("name", ["ratings.csv", "u.data", "ratings.parquet", "parts.parquet/0.parquet"])
def test_one_file_is_the_events(tmp_path, events, name):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    (events.write_parquet if path.suffix == ".parquet" else events.write_csv)(path)
    (tmp_path / "events.csv").write_text(EVENTS)
    (tmp_path / "users.csv").write_text("not a table")
    (tmp_path / "removed").mkdir()
    (tmp_path / "removed/events.csv").write_text(EVENTS)
    data = lm.Dataset.read(tmp_path / Path(name).parts[0])
    assert same_tables(data, lm.Dataset(events))
    assert data.notes == ()


def test_a_data_folder_may_have_any_name_or_be_given_by_its_settings(tmp_path):
    (folder := tmp_path / "export.csv").mkdir()
    (folder / "events.csv").write_text(EVENTS)
    (folder / "friends.csv").write_text("user_id,friend_id\nana,bo\n")
    assert list(lm.Dataset.read(folder).tables) == ["events", "friends"]
    (folder / "likeminded.toml").touch()
    assert list(lm.Dataset.read(folder / "likeminded.toml").tables) == ["events", "friends"]


def test_erased_users_beside_one_file_stay_out(tmp_path):
    (tmp_path / "ratings.csv").write_text(EVENTS)
    (tmp_path / "erased.csv").write_text("user_id\nbo\n")
    assert users_of(tmp_path / "ratings.csv") == ["ana"]


def test_files_that_are_no_events(tmp_path):
    assert "absent.csv cannot be opened (No such file" in refusal(tmp_path / "absent.csv")
    (tmp_path / "shop.sqlite").touch()
    assert "shop.sqlite is a database" in refusal(tmp_path / "shop.sqlite")


@pytest.mark.parametrize("kind", [lm.LikeMinded, lm.SharedInterests])
def test_a_frame_is_the_events(events, kind):
    expected = kind(method="paper").fit(lm.Dataset(events))
    model = kind(method="paper").fit(events.with_columns(device=pl.lit("tv")).to_pandas())
    assert model.id == expected.id
    assert "columns not read: 'device'" in model.notes[0]
    with pytest.raises(lm.UsageError, match=r"Dataset\.read"):
        kind().fit("ratings.csv")


def test_the_commands(likeminded, events):
    events.write_csv("ratings.csv")
    Path("today.csv").write_text("user_id,item_id,time\nzoe,v1,2025-03-01 12:00\n")
    for command in (
        "check ratings.csv",
        "fit ratings.csv -o model.lm --method paper",
        "update model.lm today.csv -o model.lm",
        "ratings fit ratings.csv -o ratings.lm --method paper",
    ):
        outcome = likeminded(*command.split())
        assert outcome.code == 0, outcome.err
    assert lm.load("model.lm").unknown(["u2", "zoe", "typo"]).to_list() == ["typo"]


@pytest.mark.parametrize(
    "command",
    [
        "fit log.json -o log.json",
        "fit log.json -o ./link.lm",
        "fit log.json -o likeminded.toml",
        "ratings fit log.json -o log.json",
        "update model.lm log.json -o log.json",
        "evaluate log.json -o log.html",
        "study log.json -o log.html",
        "ratings evaluate log.json -o log.html",
    ],
)
def test_no_output_overwrites_the_file(likeminded, command):
    Path("log.json").write_text(content := '{"user_id": "ana", "item_id": "s1"}\n')
    Path("likeminded.toml").touch()
    Path("link.lm").symlink_to("log.json")
    outcome = likeminded(*command.split())
    assert (outcome.code, "is also an input" in outcome.err) == (2, True)
    assert Path("log.json").read_text() == content


@pytest.mark.parametrize(
    "text",
    [
        "listener,song\nana,s1\nbo,s2\n",
        "id,listener,song,heard\n1,ana,s1,2024-01-01 10:00\n2,bo,s2,2024-01-02 11:00\n",
        '"a ""listener"" \\ \x9b#",item_id\nana,s1\nbo,s2\n',
        "listener,movieId,rating\nana,s1,4\nbo,s2,5\n",
        "user_id,customer_id,movie_id,film_id\nana,x,s1,y\nbo,x,s2,y\n",
        "ana,s1,4\nbo,s2,5\n",
        "ana::s1::4::978300760\nbo::s2::5::978300761\n",
    ],
)
@pytest.mark.parametrize("data", ["export", "export/events.csv", "export/plays.csv"])
def test_the_suggested_settings_work(likeminded, text, data):
    Path("export").mkdir()
    Path(data if data.endswith(".csv") else "export/events.csv").write_text(text)
    shown, as_json = likeminded("check", data), likeminded("check", data, "--json")
    assert shown.code == as_json.code == 1
    assert shown.out == json.loads(as_json.out)["suggested_settings"]
    assert "\x9b" not in shown.out

    Path("export/likeminded.toml").write_text(shown.out)
    for way in data, "export":
        assert lm.Dataset.read(way).tables["events"]["user_id", "item_id"].rows() == [
            ("ana", "s1"),
            ("bo", "s2"),
        ]
    assert lm.check(data).suggested_settings == ""


def test_the_suggestion_keeps_present_settings(tmp_path):
    (tmp_path / "plays.csv").write_text("listener,song,day\nana,s1,01/02/2025\n")
    (tmp_path / "friends.csv").write_text("me,you\nana,bo\n")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE gone AS SELECT 'cy' AS who")
    (tmp_path / "likeminded.toml").write_text(
        'date_order = "day-first"\nerased = {database = "shop.db", table = "gone"}\n'
        '[events]\nfile = "plays.csv"\ncolumns = {user_id = "typo", item_id = "song", time = "day"}'
    )
    text = lm.check(tmp_path).suggested_settings
    assert text.count("day-first") == 1
    (tmp_path / "likeminded.toml").write_text(text)
    data = lm.Dataset.read(tmp_path)
    assert data.tables["events"]["time"][0].month == 2
    assert (data.tables["friends"].rows(), data.erased.to_list()) == ([("ana", "bo")], ["cy"])


def test_no_time_is_suggested_as_an_id(tmp_path):
    (tmp_path / "events.csv").write_text(
        "event_date,event_timestamp,user_id,user_pseudo_id,thing\n1,2,a,b,c\n"
    )
    assert tomllib.loads(lm.check(tmp_path).suggested_settings)["events"]["columns"] == {"item_id": "thing"}


def test_the_suggestion_holds_no_password(tmp_path):
    (tmp_path / "events.csv").write_text("listener,song\nana,s1\n")
    (tmp_path / "likeminded.toml").write_text('database = "postgresql://ana:hunter2@127.0.0.1:1/shop"')
    suggested = tomllib.loads(lm.check(tmp_path).suggested_settings)
    assert suggested["database"] == "postgresql://ana:${PGPASSWORD}@127.0.0.1:1/shop"
