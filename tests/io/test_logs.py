"""Folders of text parts, and the resolution of times."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import likeminded as lm
from likeminded.io.schema import read_settings, settings_text


def day(number, hour=0):
    return datetime(2024, 2, number, hour, tzinfo=UTC)


def test_one_part_settles_the_dates_of_another(read):
    header = "user_id,item_id,time\n"
    data = read({"events/a.csv": header + "a,x,01/02/2024", "events/b.csv": header + "b,x,13/02/2024"})
    assert data.tables["events"]["time"].to_list() == [day(1), day(13)]


def test_parts_as_spark_writes_json(read):
    data = read(
        {
            "events/_SUCCESS": "",
            "events/date=2024-02-01/part-0.json": "",
            "events/date=2024-02-01/part-1.json": '{"user": "a", "item": "x"}',
            "events/date=2024-02-02/part-0.json": '{"user": "a", "item": "x", "rating": 4}',
        }
    )
    assert data.tables["events"].rows() == [("a", "x", day(1), 1, None), ("a", "x", day(2), 1, 4)]


def test_a_fault_names_its_part_and_line(read):
    header = "user_id,item_id,plays\n"
    with pytest.raises(lm.DataError, match=r"^events/b.csv, line 3, column plays: 'many'"):
        read({"events/a.csv": header + "a,x,1\n", "events/b.csv": header + "b,x,1\nb,y,many\n"})


def test_parts_with_other_columns_are_refused(read):
    with pytest.raises(lm.DataError, match="its parts differ in their columns"):
        read({"events/a.csv": "user,item,rating\na,x,1\n", "events/b.csv": "user,item\nb,x\n"})


def test_resolution_merges_a_days_rows_in_logs_alone(read):
    data = read(
        {
            "likeminded.toml": 'resolution = "1d"',
            "events.csv": "user,item,time\na,x,2024-02-01 09:00\na,x,2024-02-01 23:59\na,x,2024-02-02 00:00",
            "messages.csv": "user,other,time\na,b,2024-02-01 09:00\na,b,2024-02-01 10:00",
            "friends.csv": "user,friend,time\na,b,2024-02-01 09:00",
        }
    )
    assert data.tables["events"].rows() == [("a", "x", day(1), 2), ("a", "x", day(2), 1)]
    assert data.tables["messages"].rows() == [("a", "b", day(1), 2)]
    assert data.tables["friends"].rows() == [("a", "b", day(1, 9))]
    assert sum("rounded down to 1d" in note for note in data.notes) == 2


@pytest.mark.parametrize("text", ['resolution = "soon"', '[friends]\nresolution = "1d"'])
def test_a_resolution_that_would_do_nothing_is_refused(read, text):
    with pytest.raises(lm.DataError, match="resolution"):
        read({"likeminded.toml": text, "events.csv": "user,item\na,x"})


def test_settings_can_be_written_back(tmp_path):
    path = tmp_path / "likeminded.toml"
    text = 'decimal = ","\n[users]\nfile = "a \\"é\\" \\\\.csv"\n[users.columns]\nage = ""\nuser_id = "who"'
    text += '\n[events]\nrating_scale = [0.5, 4]\n[events.types]\n"a.b é" = "negative"'
    path.write_text(text, encoding="utf-8")
    settings = read_settings(tmp_path)
    path.write_text(settings_text(settings), encoding="utf-8")
    assert read_settings(tmp_path) == settings


def test_a_type_is_part_of_the_key_and_wins_over_the_items_type(read):
    rows = "a,x,2,View,film", "a,x,2,Add to cart,film", "a,x,1,view,film", "a,x,2,VIEW!,film", "a,x,2,,film"
    data = read("\n".join(["user,item,time,Event Type,type", *rows]), 'time_unit = "days"')
    found = data.tables["events"].select(pl.col("time").dt.day(), "type", "weight")
    assert found.rows() == [(2, "view", 1), (3, "", 1), (3, "addtocart", 1), (3, "view", 2)]


def test_codes_for_types_keep_their_sign(read):
    data = read("user,item,action\na,x,1\na,x,-1", '[events.types]\n1 = "positive"\n-1 = "negative"')
    assert data.tables["events"]["type"].to_list() == ["-1", "1"]
    assert data.sources["events"].types == {"1": "positive", "-1": "negative"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[events.types]\nview = "good"', "events.types.view is 'good'"),
        ('[events.types]\nview = "positive"\nView = "ignored"', "two ways"),
        ('[messages.types]\nview = "positive"', "not a setting"),
        ("rating_scale = [5, 1]", "lowest and the highest"),
        ("[events]\nrating_scale = [1, 5]", "line 2, column rating: '7' is outside"),
    ],
)
def test_wrong_settings_for_feedback_are_refused(refusal, text, message):
    assert message in refusal("user,item,rating\na,x,7", text)


@pytest.mark.parametrize("name", ["watch_time", "Dwell Time", "duration", "playtime", "seconds_watched"])
def test_time_spent_is_a_weight_and_no_time(read, name):
    events = read(f"user,item,{name}\na,x,1700000000\na,y,\na,y,NULL\na,z,0").tables["events"]
    assert events.rows() == [("a", "x", 1.7e9), ("a", "y", 2), ("a", "z", 0)]


def test_a_column_that_only_sounds_like_time_spent_can_be_left_unread(read, refusal):
    text = "user,item,watch_time\na,x,2024-02-01"
    assert 'weight = "" under [events.columns]' in refusal(text)
    assert read(text, '[events.columns]\nweight = ""').tables["events"].rows() == [("a", "x", 1)]


def test_a_typed_duration_is_in_seconds():
    events = pl.DataFrame({"user": ["a"], "item": ["x"], "dwell_time": [timedelta(minutes=1.5)]})
    assert lm.Dataset(events).tables["events"]["weight"].to_list() == [90]
