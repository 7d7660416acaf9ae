import random
from datetime import date

import pandas as pd
import polars as pl
import pytest

from likeminded.core.errors import DataError
from likeminded.data.dataset import Dataset
from likeminded.io.attributes import clean_attribute

EVENTS = pl.DataFrame({"user_id": ["u00"], "item_id": ["x"]})


def dataset(**columns):
    ids = [f"u{number:02}" for number in range(len(next(iter(columns.values()))))]
    return Dataset(EVENTS, users=pl.DataFrame({"user_id": ids} | columns))


def test_impossible_ages_are_missing_and_counted_and_case_makes_no_category(read):
    users = "user_id,Sex,AGE\na,F,25\nb,f,\nc, F,n/a\nd,M,-1\ne,,999\n"
    data = read({"events.csv": "user_id,item_id\na,x\n", "users.csv": users})
    assert data.tables["users"].drop("user_id").to_dict(as_series=False) == {
        "age": [25.0, None, None, None, None],
        "gender": ["f", "f", "f", "m", None],
    }
    assert data.notes == (
        "users.csv: age is missing or impossible for 4 users.",
        "users.csv: gender is missing for 1 user.",
    )


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("location", ["02139", "10115"], ["02139", "10115"]),
        ("location", [10115.0, None], ["10115", None]),
        ("gender", [1, 2], ["1", "2"]),
        ("branch", ["01", "12"], ["01", "12"]),
        ("plan_id", [1, 2], ["1", "2"]),
        ("city", ["Gießen", "GIESSEN ", "N/A"], ["giessen", "giessen", None]),
        ("job", ["none", "cook"], ["none", "cook"]),
        ("paying", [True, False], ["true", "false"]),
        ("height", ["1,8", "unknown", "#DIV/0!"], [1.8, None, None]),
        ("height", ["170", "180", "190", "18o"], [170.0, 180.0, 190.0, None]),
        ("height", [1.5, float("inf"), float("nan")], [1.5, None, None]),
        ("joined", ["1970-01-11", "13/01/1970", ""], [10.0, 12.0, None]),
        ("joined", [date(1969, 12, 31), None], [-1.0, None]),
    ],
)
def test_kinds_and_values(name, given, expected):
    assert dataset(**{name: given}).tables["users"][name].to_list() == expected


def test_what_only_identifies_users_is_left_out_and_measurements_stay():
    rng = random.Random(0)
    data = dataset(
        handle=[f"person {number}" for number in range(50)],
        position=rng.sample(range(1, 51), 50),
        income=rng.sample(range(100_000), 50),
        height=[rng.gauss(170, 10) for _ in range(50)],
        city=[f"city {number % 25}" for number in range(50)],
    )
    assert data.tables["users"].columns == ["user_id", "city", "height", "income"]
    assert [note.split(",")[0] for note in data.notes] == [
        "users frame: left out handle",
        "users frame: left out position",
    ]


def test_a_tiny_table_loses_only_what_is_plainly_personal():
    columns = {"Full Name": ["Ana", "Bo"], "contact": ["a@b.org", "c@d.org"], "Home Town": ["Oslo", "Rome"]}
    assert dataset(**columns, pets=[0, 1]).tables["users"].columns == ["user_id", "home_town", "pets"]


def test_pandas_intervals_are_categories():
    users = pd.DataFrame({"user_id": ["u00"], "band": pd.cut([25], [18, 30])})
    assert Dataset(EVENTS, users=users).tables["users"].rows() == [("u00", "(18, 30]")]


def test_repeated_users_are_merged_unless_they_conflict():
    users = pl.DataFrame({"user_id": ["u00"] * 3, "age": [None, 30, 30], "gender": ["F", "f", "m"]})
    assert Dataset(EVENTS, users=users[:2]).tables["users"].rows() == [("u00", 30.0, "f")]
    with pytest.raises(DataError, match="row 3, column gender: 'm' contradicts"):
        Dataset(EVENTS, users=users)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"joined": ["01/02/2020"]}, "date_order"),
        ({"hobbies": [["go", "tea"]]}, "is a list"),
        ({"Town": ["a"], "town": ["b"]}, "same name"),
    ],
)
def test_unclear_attributes_are_refused(columns, cause):
    with pytest.raises(DataError, match=cause):
        dataset(**columns)


@pytest.mark.parametrize(
    ("name", "kind", "given", "expected"),
    [
        ("age", "numeric", 999, None),
        ("joined", "numeric", "1970-01-03", 2.0),
        ("height", "numeric", "tall", None),
        ("height", "numeric", None, None),
        ("branch", "categorical", 12.0, "12"),
        ("branch", "categorical", None, None),
    ],
)
def test_one_value_of_a_known_kind(name, kind, given, expected):
    values = clean_attribute(pl.Series(name, [given]), kind).values
    assert values.to_list() == [expected]
    assert (values.name, values.dtype) == (name, pl.Float64 if kind == "numeric" else pl.String)
