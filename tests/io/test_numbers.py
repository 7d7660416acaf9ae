import pandas as pd
import pytest

from likeminded.core.errors import DataError
from likeminded.data.dataset import Dataset


def events(values, separator=",", column="weight"):
    rows = [("user_id", "item_id", column), *(("a", row, f'"{value}"') for row, value in enumerate(values))]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("values", "separator", "expected"),
    [
        (["1.234", "5"], ",", [1.234, 5]),
        (["1,234", "2.5"], ",", [1234, 2.5]),
        (["1,234", "2,5"], ",", [1.234, 2.5]),
        (["1.234", "2,5"], ";", [1234, 2.5]),
        (["1.234", "0.500"], ";", [1.234, 0.5]),
        (["1.234.567", "1.000"], ";", [1234567, 1000]),
        (["1\u202f234,5", "1e3"], ";", [1234.5, 1000]),
        (["1'234.5", "0"], ";", [1234.5, 0]),
    ],
)
def test_the_whole_column_decides_the_decimal_mark(read, values, separator, expected):
    assert read(events(values, separator)).tables["events"]["weight"].to_list() == expected


@pytest.mark.parametrize(("value", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_a_column_that_reads_two_ways_needs_the_setting(read, refusal, value, separator):
    text = events(["5", value], separator)
    assert f"line 3, column weight: '{value}'" in refusal(text)
    assert 'decimal = ","' in refusal(text)
    for mark in ".,":
        weight = read(text, f'decimal = "{mark}"').tables["events"]["weight"][1]
        assert weight == (1.234 if mark in value else 1234)


@pytest.mark.parametrize("column", ["weight", "rating"])
@pytest.mark.parametrize("value", ["NaN", "inf", "-Infinity", "good", "1,2,3", "1e300"])
def test_what_is_no_usable_number_is_refused(refusal, column, value):
    message = refusal(events(["1.5", value], column=column))
    assert message.startswith(f"events.csv, line 3, column {column}: '{value}'")


def test_only_a_rating_may_be_empty_or_negative(read, refusal):
    assert read(events(["", "\u22121"], column="rating")).tables["events"]["rating"].to_list() == [None, -1]
    assert "is empty" in refusal(events([""]))
    assert "is negative" in refusal(events(["-1"]))
    with pytest.raises(DataError, match="row 1, column weight"):
        Dataset(pd.DataFrame({"user_id": [1], "item_id": [1], "weight": [float("nan")]}))
