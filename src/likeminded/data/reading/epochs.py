"""Times given as numbers: counts since 1970, spreadsheet dates, and dates such as 20150830."""

from collections import Counter

import numpy as np
import polars as pl

from likeminded.data.reading.raw import Cleaned, Fault
from likeminded.data.reading.tallies import Tally

_DAY = 86_400_000_000
_MICROSECONDS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3, "days": _DAY}
_EPOCH_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_SPREADSHEET_DAYS_AT_1970 = 25_569
_DIGIT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Every size at which the reading of a column changes. Unlike medians, counts between them add up.
_SIZES = (-np.inf, 20_000, 80_000, 1.9e7, 2.2e7, 1e8, 1e11, 1.9e11, 2.2e11, 1.9e13, 2.2e13, 1e14, 1e17)
_NO_SPREADSHEET_DATE = "no spreadsheet date"


def times_from_numbers(numbers: pl.Series, unit: str | None, whole: Tally | None = None) -> Cleaned:
    """Microseconds since 1970. Without `unit`, the column's typical size tells what its numbers count."""
    if unit:
        return Cleaned(_scaled(numbers, unit), format=f"epoch {unit}")
    tally = tally_sizes(numbers) if whole is None else whole
    below = np.cumsum([tally[size] for size in _SIZES])
    typical = _SIZES[int(np.argmax(below > below[-1] // 2))]
    for digits, pattern in _DIGIT_FORMATS.items():
        if 1900 <= typical / 10 ** (digits - 4) < 2200:
            text = numbers.cast(pl.String).str.strip_suffix(".0")
            times = text.str.to_datetime(pattern, time_unit="us", strict=False).to_physical()
            return Cleaned(times.set(text.str.len_bytes() != digits, None), format="YYYYMMDDhhmmss"[:digits])
    if 20_000 <= typical < 80_000 and not tally[_NO_SPREADSHEET_DATE]:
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


def tally_sizes(numbers: pl.Series) -> Tally:
    sizes = numbers.cast(pl.Float64).drop_nans().drop_nulls()
    # Zero often stands for "unknown", and says nothing about the unit.
    sizes = sizes.filter(sizes != 0)
    bands = np.bincount(np.searchsorted(_SIZES, sizes.to_numpy(), "right") - 1, minlength=len(_SIZES))
    tally: Tally = Counter(dict(zip(_SIZES, bands.tolist(), strict=True)))
    tally[_NO_SPREADSHEET_DATE] = int((~sizes.is_between(10_000, 100_000)).sum())
    return tally


def _epoch(numbers: pl.Series, typical: float) -> Cleaned:
    usual = next((unit for unit in _EPOCH_UNITS if typical * _MICROSECONDS[unit] < 1e17), "nanoseconds")
    times, units = _scaled(numbers, usual), [usual]
    for unit in _EPOCH_UNITS:
        # Logs joined from two systems mix units. Only one unit puts a number between 1990 and 2100.
        fits = numbers.cast(pl.Float64).is_between(6.3e14 / _MICROSECONDS[unit], 4.1e15 / _MICROSECONDS[unit])
        if unit != usual and fits.any():
            times = _scaled(numbers, unit).zip_with(fits, times)
            units.append(unit)
    return Cleaned(times, format="epoch " + " and ".join(units))


def _scaled(numbers: pl.Series, unit: str) -> pl.Series:
    if unit == "nanoseconds" and numbers.dtype.is_integer():
        return (numbers // 1000).cast(pl.Int64, strict=False)
    return (numbers.cast(pl.Float64) * _MICROSECONDS[unit]).round().cast(pl.Int64, strict=False)
