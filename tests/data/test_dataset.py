import pickle
import random
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pages import Parsed

from likeminded.core.errors import DataError, UsageError
from likeminded.core.progress import watch
from likeminded.data.dataset import Dataset
from likeminded.io.raw import Source

EVENTS = pl.DataFrame({"user_id": ["a", "b"], "item_id": ["x", "y"]})


def day(number):
    return datetime(2020, 1, number, tzinfo=UTC)


def frame(columns, *rows):
    return pl.DataFrame([tuple(row) for row in rows], columns.split(), orient="row")


def test_events_with_one_key_add_weights_and_average_ratings():
    data = Dataset(
        frame(
            "rating weight time item_id user_id",
            (None, 1, day(2), "x", "a"),
            (5, 2, day(1), "x", "a"),
            (None, 3, day(1), "x", "a"),
            (2, 4, day(1), "x", "a"),
        )
    )
    assert data.tables["events"].rows() == [("a", "x", day(1), 9.0, 3.5), ("a", "x", day(2), 1.0, None)]
    assert data.tables["events"].dtypes == [pl.String] * 2 + [pl.Datetime("us", "UTC")] + [pl.Float64] * 2
    assert data.sources == {
        "events": Source(
            "frame", 4, None, "timestamps", columns=("user_id", "item_id", "time", "weight", "rating")
        )
    }
    assert "merged 2 rows" in data.notes[0]


def test_each_row_counts_once_by_default():
    data = Dataset(pl.concat([EVENTS, EVENTS[0]]), messages=frame("user_id other_id", *["ab", "ba", "ab"]))
    assert data.tables["events"].rows() == [("a", "x", 2.0), ("b", "y", 1.0)]
    assert data.tables["messages"].rows() == [("a", "b", 2.0), ("b", "a", 1.0)]


def test_row_order_leaves_no_trace_even_in_float_sums():
    rng = random.Random(0)
    rows = [
        (rng.randrange(12), rng.randrange(3), 10 ** rng.uniform(-8, 8), rng.random()) for _ in range(2000)
    ]
    one, other = (
        Dataset(frame("user_id item_id weight rating", *rng.sample(rows, len(rows)))).tables["events"]
        for _ in range(2)
    )
    assert one.equals(other)
    assert one.select("user_id", "item_id").rows() == sorted({(str(u), str(i)) for u, i, *_ in rows})
    assert one["weight"][0] == pytest.approx(sum(row[2] for row in rows if row[:2] == (0, 0)))


def test_links_are_kept_once_from_their_earliest_time():
    rows = [("b", "a", day(2)), ("a", "b", day(3)), ("a", "a", day(1)), ("a", "b", day(4))]
    data = Dataset(
        EVENTS,
        friends=frame("user_id friend_id time", *rows),
        follows=frame("user_id followee_id time", *rows),
        groups=frame("user_id group_id time", *rows),
    )
    assert data.tables["friends"].rows() == [("a", "b", day(2))]
    assert data.tables["follows"].rows() == [("a", "b", day(3)), ("b", "a", day(2))]
    assert data.tables["groups"].rows() == [("a", "a", day(1)), ("a", "b", day(3)), ("b", "a", day(2))]
    assert sum("dropped 1 row" in note for note in data.notes) == 2


def test_a_table_of_nothing_but_self_links_is_empty():
    assert Dataset(EVENTS, friends=frame("user_id friend_id", "aa")).tables["friends"].is_empty()


def test_items_have_one_title_and_distinct_tags():
    data = Dataset(
        EVENTS,
        items=frame("item_id title", ("x", "Z"), ("x", "A"), ("x", None), ("y", " ")),
        item_tags=frame("item_id tag", ("x", "caf\u00e9"), ("x", "cafe\u0301 "), ("y", "")),
    )
    assert data.tables["items"].rows() == [("x", "A"), ("y", "y")]
    assert data.tables["item_tags"].rows() == [("x", "caf\u00e9")]
    assert "item_tags frame: dropped 1 row with an empty tag." in data.notes


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_every_kind_of_frame_gives_the_same_table(make):
    given = make({"userId": [7.0, 8.0], "movieId": [" x", "y"], "date": [date(2020, 1, 1), date(2020, 1, 2)]})
    assert Dataset(given).tables["events"].rows() == [("7", "x", day(1), 1.0), ("8", "y", day(2), 1.0)]


def test_pandas_indexes_mixed_objects_and_categories_are_read_and_left_untouched():
    given = pd.DataFrame(
        {
            "user_id": pd.Categorical([1, 2, 3]),
            "item_id": [2**53 + 1, "x", 7.0],
            "time": [pd.Timestamp("2020-01-01 01:00+01:00"), date(2020, 1, 2), "2020-01-03"],
            "rating": [1, None, 3],
            "unread": [[1], {}, object],
        }
    ).set_index("user_id")
    before = given.copy()
    assert Dataset(given).tables["events"].rows() == [
        ("1", "9007199254740993", day(1), 1.0, 1.0),
        ("2", "x", day(2), 1.0, None),
        ("3", "7", day(3), 1.0, 3.0),
    ]
    assert given.equals(before)


@pytest.mark.parametrize("events", [None, "events.csv", 7, [1, 2], EVENTS.clear(), pd.DataFrame()])
def test_what_is_no_table_is_refused(events):
    with pytest.raises(DataError, match="events frame"):
        Dataset(events)


def test_problems_of_all_tables_come_together_and_are_bounded():
    with pytest.raises(DataError) as caught:
        Dataset(
            frame("user_id item_id weight", *[("a", "x", float("nan"))] * 100),
            friends=frame("user_id friend_id", ("a", "b"), ("a", None)),
            groups=pd.DataFrame({"user_id": ["a", ["a", "b"]], "group_id": ["g", "g"]}),
        )
    *firsts, rest, friend, group = caught.value.problems
    assert [problem.split(":")[0] for problem in firsts] == [
        f"events frame, row {row}, column weight" for row in range(1, 6)
    ]
    assert "95 more rows" in rest
    assert friend.startswith("friends frame, row 2, column friend_id")
    assert group.startswith("groups frame, row 2, column user_id")


@pytest.mark.parametrize(("table", "columns"), [("friends", "user_id friend_id"), ("items", "item_id title")])
def test_a_table_that_shares_no_id_is_refused_with_samples_of_both(table, columns):
    with pytest.raises(
        DataError, match=rf"{table} frame shares no .*'u1'.*events frame has '[ax]'"
    ) as caught:
        Dataset(EVENTS, **{table: frame(columns, ("u1", "u2"))})
    assert len(caught.value.problems) == 1


def test_a_table_may_be_joined_to_events_through_another():
    data = Dataset(EVENTS, friends=frame("user_id friend_id", "ca"), users=frame("user_id", "c"))
    assert data.tables["users"].rows() == [("c",)]


def test_before_cuts_every_dated_table_strictly():
    data = Dataset(
        frame("user_id item_id time", ("a", "x", day(1)), ("a", "y", day(2))),
        friends=frame("user_id friend_id time", ("a", "b", day(3))),
        groups=frame("user_id group_id", "ag"),
        users=frame("user_id time", ("a", "evening")),
    )
    heights = {name: table.height for name, table in data.before(day(2)).tables.items()}
    assert heights == {"events": 1, "users": 1, "friends": 0, "groups": 1}
    assert pickle.loads(pickle.dumps(data)).tables["events"].height == 2


def test_date_order_is_an_argument_for_frames():
    events = frame("user_id item_id time", ("a", "x", "02/01/2020"))
    assert Dataset(events, date_order="day-first").tables["events"]["time"][0] == day(2)
    with pytest.raises(UsageError, match="month-first"):
        Dataset(events, date_order="american")


def test_reading_reports_progress_and_prints_nothing(capfd):
    steps = []
    with watch(lambda task, done, total: steps.append((done, total))):
        Dataset(EVENTS, users=EVENTS.select("user_id"))
    assert steps == [(0, 2), (1, 2), (2, 2)]
    assert capfd.readouterr() == ("", "")


def test_a_notebook_shows_each_tables_columns(community):
    assert "user_id, friend_id, time" in Parsed(community._repr_html_()).texts
