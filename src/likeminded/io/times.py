"""A column of times, given as text, numbers or typed values, as UTC instants."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl

from likeminded.core.errors import UsageError
from likeminded.io.compact import coded
from likeminded.io.raw import POLARS_ERRORS, Cleaned, ColumnStatistics, Fault, best_reading, margins
from likeminded.io.schema import DATE_ORDERS
from likeminded.io.values import as_value_text, without

_DAY = 86_400_000_000
MICROSECONDS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3, "days": _DAY}
_EPOCH_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_SPREADSHEET_DAYS_AT_1970 = 25_569
_DIGIT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Every size at which the reading of a column changes. Unlike medians, counts between them add up.
_SIZES = (-np.inf, 20_000, 80_000, 1.9e7, 2.2e7, 1e8, 1e11, 1.9e11, 2.2e11, 1.9e13, 2.2e13, 1e14, 1e17)
_NO_SPREADSHEET_DATE = "no spreadsheet date"

_ISO_FORMATS = ("%Y-%m-%d", *(f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in "T " for zone in ("", "%#z")))
# Any other time is taken apart, and Polars reads its date and its clock from lists of formats.
_PARTS = r"""(?x)^
    (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
    (?<date>.+?)
    (?:
        (?:t|:|,?\s+(?:at\s+)?) (?<clock>[0-9]{1,2}:[0-9]{2} (?::[0-9]{2}(?:[.,][0-9]+)?)? (?:\s*[ap]m)?)
        \s*(?:
            (?:z|utc|gmt)? \s*(?<hours>[+-][01]?[0-9]) (?::?(?<minutes>[0-5][0-9]))?
            (?:\s+[a-z]+ | \s+[+-][0-9]+ | \s*\(.*\) | \[.*\])?
            | (?<zone>[a-z][a-z_/-]*) (?:\[.*\])?
        )?
        (?<year>\s+[0-9]{4})?
    )?$"""
_BASIC_ISO = r"^([0-9]{4})([0-9]{2})([0-9]{2})t([0-9]{2})([0-9]{2})([0-9]{2})"
_DATE_FORMATS = {
    "%Y-%m-%d": "ISO 8601",
    **dict.fromkeys(("%d-%B-%Y", "%B-%d-%Y", "%Y-%B-%d"), "dates with month names"),
    "%d-%m-%Y": "day-first dates",
    "%m-%d-%Y": "month-first dates",
}
_CLOCK_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")
# CST, IST and BST are left out, since each names several zones.
_ZONE_HOURS = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "west": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
    "est": -5,
    "edt": -4,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
    "hkt": 8,
    "sgt": 8,
    "jst": 9,
    "kst": 9,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
}
_ISO = r"^([0-9]{4})([0-9]{2})([0-9]{2})t([0-9]{2})([0-9]{2})([0-9]{2})"
_MOST_ZONES = 600
_ISO = "ISO 8601"

INSTANT = pl.Datetime("us", "UTC")
# Years 1 to 9999, in microseconds: what Python's datetime can hold.
_EARLIEST, _LATEST = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1
_NOT_ALL_INTEGERS = "not all integers"


def clean_times(
    cells: pl.Series,
    date_order: str | None = None,
    unit: str | None = None,
    stats: ColumnStatistics | None = None,
) -> Cleaned:
    """A column of any type as UTC instants, with its faults and a description of its format.

    `unit` is what numbers count since 1970. `stats` are those of the column that the cells are a piece of.
    """
    if cells.dtype in (pl.Datetime, pl.Date):
        parsed = Cleaned(cells.dt.epoch("us"), format="dates" if cells.dtype == pl.Date else "timestamps")
    elif cells.dtype.is_numeric():
        cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
        parsed = _from_numbers(cells, unit, stats)
    else:
        cells = as_value_text(cells)
        parsed = _from_strings(cells, date_order or best_reading(stats, DATE_ORDERS), unit, stats)
    readable = parsed.values.is_between(_EARLIEST, _LATEST).fill_null(False)
    reading = f" (the column holds {parsed.format})" if parsed.format and readable.any() else ""
    empty = Fault(cells.is_null(), "is empty. Give every row a time, or remove the column.", "no time")
    complaint = f"is not a possible time{reading}. Write it in one cell, like 2015-08-30 14:05:00+02:00."
    impossible = Fault(~readable & cells.is_not_null(), complaint)
    return Cleaned(parsed.values.cast(INSTANT), (empty, impossible, *parsed.faults), parsed.format)


def time_stats(cells: pl.Series) -> ColumnStatistics:
    """The counts from which `clean_times` decides how to read a column."""
    if cells.dtype in (pl.Datetime, pl.Date):
        return Counter()
    if cells.dtype.is_numeric():
        return _size_stats(cells)
    text = as_value_text(cells)
    if (integers := _integers(text)) is not None:
        return _size_stats(integers)
    numbers, dates = _numbers_and_dates(text)
    return _size_stats(numbers) + _date_stats(dates) + Counter([_NOT_ALL_INTEGERS])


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


def floored(times: pl.Series, step: int) -> pl.Series:
    """Each time as the start of its step of microseconds, counted from midnight in UTC."""
    return (times.to_physical() // step * step).cast(INSTANT)


def beyond_calendar(cells: pl.Series) -> Fault:
    """The fault of typed dates and times that no calendar shows, such as a database's "infinity"."""
    unit = cells.dtype.time_unit if isinstance(cells.dtype, pl.Datetime) else "d"
    microseconds = cells.to_physical() * {"d": 8.64e10, "ms": 1e3, "us": 1.0, "ns": 1e-3}[unit]
    return Fault(~microseconds.is_between(_EARLIEST, _LATEST), "is outside the years 1 to 9999. Correct it.")


def _from_strings(
    text: pl.Series, date_order: str | None, unit: str | None, stats: ColumnStatistics | None
) -> Cleaned:
    """Microseconds since 1970, from text that may mix numbers with written dates."""
    if not (stats and stats[_NOT_ALL_INTEGERS]) and (integers := _integers(text)) is not None:
        return _from_numbers(integers, unit, stats)
    numbers, dates = _numbers_and_dates(text)
    written = _from_dates(dates, date_order)
    if not numbers.count():
        return written
    counted = _from_numbers(numbers, unit, stats)
    formats = " and ".join(filter(None, (written.format, counted.format)))
    return Cleaned(counted.values.fill_null(written.values), counted.faults + written.faults, formats)


def _integers(text: pl.Series) -> pl.Series | None:
    """The texts as integers, or None unless all are."""
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None


def _numbers_and_dates(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split a column into its numbers and its other texts. Each cell is null in one of the two."""
    is_number = text.str.contains(r"^-?[0-9]+(?:[.,][0-9]+)?(?:[eE]\+?[0-9]+)?$").fill_null(False)
    if not is_number.any():
        return pl.Series(dtype=pl.Float64).extend_constant(None, len(text)), text
    # With few digits before its exponent, a time has been rounded by a spreadsheet to the nearest hours.
    is_number &= ~text.str.contains(r"^[0-9](?:[.,][0-9]{1,5})?E").fill_null(False)
    return text.set(~is_number, None).str.replace(",", ".").cast(pl.Float64), text.set(is_number, None)


def _from_numbers(numbers: pl.Series, unit: str | None, stats: ColumnStatistics | None) -> Cleaned:
    """Microseconds since 1970, from epoch times, spreadsheet dates, or dates such as 20150830.

    Without `unit`, the column's typical size tells which they are.
    """
    if unit:
        return Cleaned(_scaled(numbers, unit), format=f"epoch {unit}")
    counts = _size_stats(numbers) if stats is None else stats
    below = np.cumsum([counts[size] for size in _SIZES])
    typical = _SIZES[int(np.argmax(below > below[-1] // 2))]
    for digits, pattern in _DIGIT_FORMATS.items():
        if 1900 <= typical / 10 ** (digits - 4) < 2200:
            text = numbers.cast(pl.String).str.strip_suffix(".0")
            times = text.str.to_datetime(pattern, time_unit="us", strict=False).to_physical()
            return Cleaned(times.set(text.str.len_bytes() != digits, None), format="YYYYMMDDhhmmss"[:digits])
    if 20_000 <= typical < 80_000 and not counts[_NO_SPREADSHEET_DATE]:
        sizes = numbers.cast(pl.Float64).fill_nan(None)
        # A fraction of a day is only good to about a millisecond.
        milliseconds = ((sizes - _SPREADSHEET_DAYS_AT_1970) * (_DAY / 1000)).round()
        return Cleaned(_scaled(milliseconds, "milliseconds"), format="spreadsheet dates")
    if typical >= 1e8:
        return _epoch(numbers, typical)
    complaint = (
        "is too small for a date or an epoch time. Give real times, or say what the numbers count since 1970 "
        'with time_unit = "seconds" or "days" in likeminded.toml.'
    )
    return Cleaned(_scaled(numbers, "seconds"), (Fault(numbers.is_not_null(), complaint),))


def _size_stats(numbers: pl.Series) -> ColumnStatistics:
    """How many of the numbers lie in each band of `_SIZES`, and how many can be no spreadsheet date."""
    sizes = numbers.cast(pl.Float64).drop_nans().drop_nulls()
    # Zero often stands for "unknown", and says nothing about the unit.
    sizes = sizes.filter(sizes != 0)
    bands = np.bincount(np.searchsorted(_SIZES, sizes.to_numpy(), "right") - 1, minlength=len(_SIZES))
    counts: ColumnStatistics = Counter(dict(zip(_SIZES, bands.tolist(), strict=True)))
    counts[_NO_SPREADSHEET_DATE] = int((~sizes.is_between(10_000, 100_000)).sum())
    return counts


def _epoch(numbers: pl.Series, typical: float) -> Cleaned:
    """Microseconds from counts since 1970, in the unit that suits their `typical` size."""
    usual = next((unit for unit in _EPOCH_UNITS if typical * MICROSECONDS[unit] < 1e17), "nanoseconds")
    times, units = _scaled(numbers, usual), [usual]
    for unit in _EPOCH_UNITS:
        # Logs joined from two systems mix units. Only one unit puts a number between 1990 and 2100.
        fits = numbers.cast(pl.Float64).is_between(6.3e14 / MICROSECONDS[unit], 4.1e15 / MICROSECONDS[unit])
        if unit != usual and fits.any():
            times = _scaled(numbers, unit).zip_with(fits, times)
            units.append(unit)
    return Cleaned(times, format="epoch " + " and ".join(units))


def _scaled(numbers: pl.Series, unit: str) -> pl.Series:
    if unit == "nanoseconds" and numbers.dtype.is_integer():
        return (numbers // 1000).cast(pl.Int64, strict=False)
    return (numbers.cast(pl.Float64) * MICROSECONDS[unit]).round().cast(pl.Int64, strict=False)


def _from_dates(text: pl.Series, date_order: str | None) -> Cleaned:
    """Microseconds since 1970, and null where the text is no time.

    It reads ISO 8601, month names, and day-first or month-first dates. Without `date_order`, the order is the
    one that makes sense of more of the column.
    """
    if (times := _uniform_iso(text)) is not None:
        return Cleaned(times, format=_ISO)
    spellings = text.unique().drop_nulls()
    readings = _readings(spellings)
    order = date_order or max(DATE_ORDERS, key=lambda order: readings[order].count())
    styles = readings[f"{order} style"].drop_nulls().unique()
    times = text.replace_strict(spellings, readings[order], default=None, return_dtype=pl.Int64)
    faults: tuple[Fault, ...] = ()
    if not date_order and readings["day-first"].count() == readings["month-first"].count():
        unclear = spellings.filter(readings["day-first"] != readings["month-first"])
        complaint = (
            'could be day-first or month-first. Set date_order = "day-first" or "month-first", '
            "in likeminded.toml or as an argument of Dataset."
        )
        faults = (Fault(text.is_in(unclear.implode()), complaint),)
    return Cleaned(times, faults, " and ".join(styles.sort()))


def _date_stats(text: pl.Series) -> ColumnStatistics:
    """The margin by which the texts favour each date order."""
    if _uniform_iso(text) is not None:
        return Counter()
    readings = _readings(text.unique().drop_nulls())
    return margins({order: readings[order].count() for order in DATE_ORDERS})


def _readings(spellings: pl.Series) -> pl.DataFrame:
    """For each text, its microseconds in each date order, and the `style` in which that finds it written."""
    text = spellings.str.normalize("NFKC").str.to_lowercase().str.replace(_BASIC_ISO, "$1-$2-${3}t$4:$5:$6")
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    parts = parts.with_columns(place=spellings.str.extract(r" ([A-Z]\w+/[\w/-]+)$"))
    # Dates and clocks each repeat far more often than whole times do.
    dates, clocks = (
        coded(parts["date"] + parts["year"].fill_null("")),
        coded(parts["clock"].fill_null("0:00")),
    )
    clock = pl.lit(clocks.values).str.replace_many([",", " "], [".", ""])
    nanoseconds = pl.select(pl.coalesce(clock.str.to_time(one, strict=False) for one in _CLOCK_FORMATS))
    since_midnight = (nanoseconds.to_series().to_physical() // 1000).gather(clocks.places)
    readings: dict[str, pl.Series] = {}
    for order in DATE_ORDERS:
        days, styles = _days(dates.values, order)[dates.places].get_columns()
        readings |= {order: _in_utc(days * _DAY + since_midnight, parts), f"{order} style": styles}
    return pl.DataFrame(readings)


def _days(dates: pl.Series, order: str) -> pl.DataFrame:
    """Each date as days since 1970, and its style, by the first of the formats that fits it."""
    dates = dates.str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1").str.replace(r"\bsept\b", "sep")
    dates = dates.str.replace_all(r"[-/.,\s]+", "-").str.strip_suffix("-")
    # Polars takes any number for a year, so two digits get their century, and other lengths are refused.
    dates = dates.str.replace(r"^(\d\d?-\w+|[a-z]+-\w+)-(69|[7-9]\d)$", "$1-19$2")
    date = pl.lit(dates.str.replace(r"^(\d\d?-\w+|[a-z]+-\w+)-(\d\d)$", "$1-20$2"))
    found = []
    for pattern, style in _DATE_FORMATS.items():
        if "first" not in style or style.startswith(order):
            days = date.str.to_date(pattern, strict=False).cast(pl.Int64)
            fits = days.is_not_null() & date.str.contains(r"^\d{4}-" if pattern[1] == "Y" else r"-\d{4}$")
            found.append(pl.when(fits).then(pl.struct(days=days, style=pl.lit(style))))
    return pl.select(pl.coalesce(found).struct.unnest())


def _in_utc(local: pl.Series, parts: pl.DataFrame) -> pl.Series:
    """Local microseconds in UTC, by the offset or zone among their `_PARTS`. An unknown zone gives null."""
    hours, minutes = pl.col("hours"), pl.col("minutes").cast(pl.Int64).fill_null(0)
    offset = hours.cast(pl.Int64) * 60 + minutes * pl.when(hours.str.starts_with("-")).then(-1).otherwise(1)
    named = pl.col("zone").fill_null("utc").replace_strict(_ZONE_HOURS, default=None, return_dtype=pl.Int64)
    times = local - parts.select(offset.fill_null(named * 60)).to_series() * 60_000_000
    for place in parts["place"].drop_nulls().unique().sort().head(_MOST_ZONES):
        there = without(local, parts["place"].ne_missing(place)).cast(pl.Datetime("us"))
        with suppress(*POLARS_ERRORS):
            there = there.dt.replace_time_zone(place, ambiguous="null", non_existent="null")
            times = times.fill_null(there.to_physical())
    return times


def _uniform_iso(text: pl.Series) -> pl.Series | None:
    """Microseconds since 1970, or None unless the whole column has one ISO layout.

    Nearly all large files do, and Polars reads those far faster than `_PARTS` does.
    """
    for pattern in _ISO_FORMATS:
        if _parse(text.drop_nulls().head(10), pattern).null_count() == 0:
            times = _parse(text, pattern)
            # Polars would take 30-08-15 for a day in the year 30.
            sound = times.null_count() == text.null_count() and text.str.contains("^[0-9]{4}-").all()
            return times if sound else None
    return None


def _parse(text: pl.Series, pattern: str) -> pl.Series:
    times = text.str.to_datetime(pattern, time_unit="us", time_zone="UTC", strict=False, cache=False)
    return times.to_physical()
