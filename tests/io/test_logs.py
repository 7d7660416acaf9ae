"""Folders of text parts, and the resolution of times."""

from datetime import UTC, datetime

import pytest

import likeminded as lm
from likeminded.io.schema import read_settings, settings_text


@pytest.fixture
def read(tmp_path):
    def call(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return lm.Dataset.read(tmp_path)

    return call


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
    path.write_text(text, encoding="utf-8")
    settings = read_settings(tmp_path)
    path.write_text(settings_text(settings), encoding="utf-8")
    assert read_settings(tmp_path) == settings
