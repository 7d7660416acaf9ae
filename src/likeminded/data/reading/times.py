"""A column of times of any type, as UTC instants."""

from datetime import UTC, date, datetime, time

import polars as pl

from likeminded.data.reading.dates import times_from_text
from likeminded.data.reading.epochs import times_from_numbers
from likeminded.data.reading.ids import as_text
from likeminded.data.reading.raw import Cleaned, Fault
from likeminded.errors import UsageError

INSTANT = pl.Datetime("us", "UTC")
# Years 1 to 9999, in microseconds: what Python's datetime can hold.
_EARLIEST, _LATEST = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1


def clean_times(cells: pl.Series, date_order: str | None = None, unit: str | None = None) -> Cleaned:
    if cells.dtype in (pl.Datetime, pl.Date):
        parsed = Cleaned(cells.dt.epoch("us"), format="dates" if cells.dtype == pl.Date else "timestamps")
    elif cells.dtype.is_numeric():
        parsed = times_from_numbers(cells, unit)
    else:
        cells = as_text(cells)
        parsed = _from_strings(cells, date_order, unit)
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


def _from_strings(text: pl.Series, date_order: str | None, unit: str | None) -> Cleaned:
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.null_count() == text.null_count():
        return times_from_numbers(numbers, unit)
    is_number = text.str.contains(r"^-?[0-9]+(?:[.,][0-9]+)?(?:[eE]\+?[0-9]+)?$").fill_null(False)
    if not is_number.any():
        return times_from_text(text, date_order)
    # With few digits before its exponent, a time has been rounded by a spreadsheet to the nearest hours.
    is_number &= ~text.str.contains(r"^[0-9](?:[.,][0-9]{1,5})?E").fill_null(False)
    numbers = text.set(~is_number, None).str.replace(",", ".").cast(pl.Float64)
    counted, written = (
        times_from_numbers(numbers, unit),
        times_from_text(text.set(is_number, None), date_order),
    )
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
