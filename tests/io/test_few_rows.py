"""A few rows of Python values are read just as a frame of them is."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import likeminded as lm
from likeminded.io.cleaning import clean_ids
from likeminded.io.few_rows import clean_cells, clean_frame, clean_id_list
from likeminded.io.frames import series_of
from likeminded.io.schema import TABLES, Table

EVENTS = Table("events", ("item_id",), TABLES["events"].optional)
ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=-9, minutes=-30))])
INSTANTS = st.datetimes(datetime(1900, 1, 1), datetime(2099, 1, 1), timezones=ZONES)
IDS = st.text("a7-_/", min_size=1) | st.integers()
AMOUNTS = st.integers(0, 10**18) | st.floats(-0.0, 1e18)
PLAIN = {
    "time": st.one_of(
        INSTANTS,
        INSTANTS.map(datetime.date),
        INSTANTS.map(lambda one: one.isoformat().replace("+00:00", "Z")),
        st.integers(10**9, 4 * 10**9),
        st.integers(10**12, 4 * 10**12),
        st.floats(1e9, 4e9),
    ),
    "type": st.sampled_from(["View", "add_to_cart", "-1", 5, None]),
    "weight": AMOUNTS,
    "rating": AMOUNTS | st.none(),
}
ODD = st.sampled_from(
    [None, "", " a", "a\n", "7.0", 7.0, True, -1, 1e19, np.nan, [1], "2025-02-30", 20250101]
)


def outcome(clean, *arguments):
    try:
        return repr(clean(*arguments))  # In which NaN equals NaN, and 0.0 differs from -0.0.
    except lm.DataError as error:
        return error.problems


@settings(max_examples=150)
@given(
    st.data(),
    st.sets(st.sampled_from(list(PLAIN))),
    st.integers(1, 3),
    st.none() | st.none() | ODD.map(lambda one: [one]),
)
def test_cells_are_read_as_in_a_frame(data, names, count, odd):
    cells = {"item_id": IDS} | {name: PLAIN[name] for name in PLAIN if name in names}
    columns = {name: data.draw(st.lists(one, min_size=count, max_size=count)) for name, one in cells.items()}
    if odd:
        columns[data.draw(st.sampled_from(list(columns)))][:1] = odd
    frame = pl.DataFrame({name: series_of(column) for name, column in columns.items()})
    assert outcome(clean_cells, columns, EVENTS) == outcome(clean_frame, frame, EVENTS)


@given(IDS | ODD | st.lists(IDS | ODD, max_size=3))
def test_ids_are_read_as_in_a_series(ids):
    assert outcome(clean_id_list, ids, "ids") == outcome(lambda: clean_ids(ids, "ids").to_list())
