from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest

from likeminded.core.errors import DataError, UsageError
from likeminded.data.dataset import Dataset
from likeminded.io.times import parse_instant

MIDNIGHT = datetime(2015, 8, 30, tzinfo=UTC)
AFTERNOON = datetime(2015, 8, 30, 14, 5, tzinfo=UTC)
SPELLINGS = {
    MIDNIGHT: [
        *(
            "2015-08-30",
            "20150830",
            "2015/8/30",
            "30 Aug 2015",
            "August 30th, 2015",
            "30-AUG-15",
            "30/08/2015",
        ),
        *("8/30/15", "30.08.2015", "30-08-15", "42246", "8/30/2015 12:00 AM"),
    ],
    AFTERNOON: [
        *("2015-08-30T14:05:00", "2015-08-30 14:05", "2015-08-30T14:05:00.000Z", "2015-08-30 14:05:00 UTC"),
        *("2015-08-30T19:35:00+05:30", "2015-08-30 07:05:00-07", "20150830T140500Z", "20150830140500"),
        *("1440943500", "1440943500.0", "1440943500000", "1440943500000000", "1440943500000000000"),
        *("8/30/2015 2:05 PM", "Sun, 30 Aug 2015 16:05:00 +0200", "42246.586805556", "42246,586805556"),
    ],
}


def events(*times):
    return "user_id;item_id;time\n" + "".join(f"a;{row};{time}\n" for row, time in enumerate(times))


def times(data):
    return data.tables["events"]["time"].to_list()


@pytest.mark.parametrize(
    ("text", "instant"), [(text, at) for at, texts in SPELLINGS.items() for text in texts]
)
def test_spellings_of_a_time(read, text, instant):
    assert times(read(events(text))) == [instant]
    assert parse_instant(text) == instant


def test_spellings_and_units_may_be_mixed(read):
    data = read(events("2015-08-30 14:05", "30 Aug 2015 14:05", 1440943500, 1440943500, 1440943500000))
    assert times(data) == [AFTERNOON] * 5
    assert data.sources["events"].time_format.endswith("epoch seconds and milliseconds")


def test_stray_times_do_not_change_the_unit(read):
    data = read(events(0, 0, 0, 1440943500, 1440943500, 253402300799))
    assert [time.year for time in times(data)] == [1970, 1970, 1970, 2015, 2015, 9999]
    assert data.sources["events"].time_format == "epoch seconds"


def test_microseconds_survive(read):
    for text in ("1440943500000001", "1440943500.000001", "30/08/2015 14:05:00.000001"):
        assert times(read(events(text))) == [AFTERNOON + timedelta(microseconds=1)]


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([1440943500], dtype=pl.Int32),
        pl.Series([1440943500.0]),
        pl.Series([AFTERNOON]).dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns"),
        pl.Series([AFTERNOON.replace(tzinfo=None)]),
    ],
)
def test_typed_columns(column):
    assert times(Dataset(pl.DataFrame({"user_id": [1], "item_id": [1], "time": column}))) == [AFTERNOON]


def test_an_infinite_date_is_refused():
    infinity = pl.Series([2**31 - 1], dtype=pl.Int32).cast(pl.Date)
    with pytest.raises(DataError, match=r"row 1, column time: .* outside the years"):
        Dataset(pl.DataFrame({"user_id": [1], "item_id": [1], "time": infinity}))


def test_one_clear_date_decides_the_order_for_the_column(read):
    assert times(read(events("01/02/2024", "13/02/2024")))[0].month == 2
    assert times(read(events("01/02/2024", "02/13/2024")))[0].month == 1


def test_a_column_that_fits_both_orders_needs_the_setting(read, refusal):
    text = events("01/01/2024", "01/02/2024")
    assert "line 3, column time: '01/02/2024' could be day-first or month-first. Set date_order" in refusal(
        text
    )
    assert times(read(text, 'date_order = "month-first"'))[1].day == 2


def test_small_numbers_need_a_unit(read, refusal):
    assert "time_unit" in refusal(events(1, 2))
    assert times(read(events(1, 2), 'time_unit = "days"'))[1] == datetime(1970, 1, 3, tzinfo=UTC)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        *(
            ("2015-08-30", bad)
            for bad in ("2015-02-30", "", "soon", "2015-08-30 25:00", "2015-08-30 10:00 CST")
        ),
        ("30/08/2015", "08/30/2015"),
        ("20150830", "20151330"),
        ("1440943500", "1.44094E+12"),
        ("1440943500", "9" * 30),
    ],
)
def test_an_impossible_time_is_refused(refusal, good, bad):
    assert refusal(events(good, good, bad)).startswith("events.csv, line 4, column time")


def test_parse_instant_takes_dates_and_datetimes():
    assert parse_instant(date(2015, 8, 30)) == parse_instant(datetime(2015, 8, 30)) == MIDNIGHT
    assert parse_instant(datetime(2015, 8, 30, 2, tzinfo=timezone(timedelta(hours=2)))).hour == 0


@pytest.mark.parametrize("text", ["", "yesterday", "2015", "01/02/2024", "2015-02-30"])
def test_parse_instant_refuses_what_is_unclear(text):
    with pytest.raises(UsageError, match="2015-08-30"):
        parse_instant(text)
