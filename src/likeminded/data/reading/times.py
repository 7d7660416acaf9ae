"""A column of times of any type, as UTC instants."""

from collections import Counter
from datetime import UTC, date, datetime, time

import polars as pl

from likeminded.data.reading.dates import DATE_ORDERS, tally_dates, times_from_text
from likeminded.data.reading.epochs import tally_sizes, times_from_numbers
from likeminded.data.reading.ids import as_text
from likeminded.data.reading.raw import Cleaned, Fault
from likeminded.data.reading.tallies import Tally, favoured
from likeminded.errors import UsageError

INSTANT = pl.Datetime("us", "UTC")
# Years 1 to 9999, in microseconds: what Python's datetime can hold.
_EARLIEST, _LATEST = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1
_NOT_ALL_INTEGERS = "not all integers"


def clean_times(
    cells: pl.Series, date_order: str | None = None, unit: str | None = None, whole: Tally | None = None
) -> Cleaned:
    """`whole` is the tally of the column that the cells are a piece of."""
    if cells.dtype in (pl.Datetime, pl.Date):
        parsed = Cleaned(cells.dt.epoch("us"), format="dates" if cells.dtype == pl.Date else "timestamps")
    elif cells.dtype.is_numeric():
        parsed = times_from_numbers(cells, unit, whole)
    else:
        cells = as_text(cells)
        parsed = _from_strings(cells, date_order or favoured(whole, DATE_ORDERS), unit, whole)
    readable = parsed.values.is_between(_EARLIEST, _LATEST).fill_null(False)
    reading = f" (the column holds {parsed.format})" if parsed.format and readable.any() else ""
    faults = (
        Fault(cells.is_null(), "is empty. Give every row a time, or remove the column."),
        Fault(
            ~readable & cells.is_not_null(),
            f"is not a possible time{reading}. Write it like 2015-08-30 14:05:00.",
        ),
    )
    return Cleaned(parsed.values.cast(INSTANT), faults + parsed.faults, parsed.format)


def beyond_calendar(cells: pl.Series) -> Fault:
    """Typed dates and times that no calendar shows, such as a database's "infinity"."""
    unit = cells.dtype.time_unit if isinstance(cells.dtype, pl.Datetime) else "d"
    microseconds = cells.to_physical() * {"d": 8.64e10, "ms": 1e3, "us": 1.0, "ns": 1e-3}[unit]
    return Fault(~microseconds.is_between(_EARLIEST, _LATEST), "is outside the years 1 to 9999. Correct it.")


def tally_times(cells: pl.Series) -> Tally:
    if cells.dtype in (pl.Datetime, pl.Date):
        return Counter()
    if cells.dtype.is_numeric():
        return tally_sizes(cells)
    text = as_text(cells)
    if (integers := _integers(text)) is not None:
        return tally_sizes(integers)
    numbers, dates = _numbers_and_dates(text)
    return tally_sizes(numbers) + tally_dates(dates) + Counter([_NOT_ALL_INTEGERS])


def floored(times: pl.Series, step: int) -> pl.Series:
    """Each time as the start of its step of microseconds, counted from midnight in UTC."""
    return (times.to_physical() // step * step).cast(INSTANT)


def _integers(text: pl.Series) -> pl.Series | None:
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None


def _numbers_and_dates(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell is in one of the two, and null in the other."""
    is_number = text.str.contains(r"^-?[0-9]+(?:[.,][0-9]+)?(?:[eE]\+?[0-9]+)?$").fill_null(False)
    if not is_number.any():
        return pl.Series(dtype=pl.Float64).extend_constant(None, len(text)), text
    # With few digits before its exponent, a time has been rounded by a spreadsheet to the nearest hours.
    is_number &= ~text.str.contains(r"^[0-9](?:[.,][0-9]{1,5})?E").fill_null(False)
    return text.set(~is_number, None).str.replace(",", ".").cast(pl.Float64), text.set(is_number, None)


def _from_strings(text: pl.Series, date_order: str | None, unit: str | None, whole: Tally | None) -> Cleaned:
    if not (whole and whole[_NOT_ALL_INTEGERS]) and (integers := _integers(text)) is not None:
        return times_from_numbers(integers, unit, whole)
    numbers, dates = _numbers_and_dates(text)
    written = times_from_text(dates, date_order)
    if not numbers.count():
        return written
    counted = times_from_numbers(numbers, unit, whole)
    formats = " and ".join(filter(None, (written.format, counted.format)))
    return Cleaned(counted.values.fill_null(written.values), counted.faults + written.faults, formats)


def parse_instant(value: str | date | datetime) -> datetime:
    """One instant in UTC. A time without a zone is UTC, and a bare date is its midnight."""
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, date):
        return datetime.combine(value, time(), UTC)
    cleaned = clean_times(pl.Series([str(value).encode(errors="replace").decode()]))
    if any(fault.rows.any() for fault in cleaned.faults):
        raise UsageError(
            f"{value!r} is not a time, or can be read in two ways. Write it like 2015-08-30 or "
            "2015-08-30T14:05:00+02:00."
        )
    instant: datetime = cleaned.values[0]
    return instant.astimezone(UTC)
