"""Numbers with a decimal point or a decimal comma, decided for a whole column at once."""

from collections import Counter

import polars as pl

from likeminded.data.reading.ids import as_text
from likeminded.data.reading.raw import Cleaned, Fault
from likeminded.data.reading.tallies import Tally, lead

# Keeps sums and squares of any number of rows finite.
_LARGEST = 1e18
DECIMAL_MARKS = (".", ",")


def parse_numbers(cells: pl.Series, decimal: str | None = None, separator: str | None = None) -> Cleaned:
    """Floats, null where a cell is empty or no number. The only fault is a column that reads two ways."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return Cleaned(cells.cast(pl.Float64))
    text = as_text(cells)
    plain = text.cast(pl.Float64, strict=False)
    # Semicolons are what spreadsheets use where 1.234 means more than a thousand.
    point_is_trusted = decimal == "." or (decimal is None and separator != ";")
    if plain.null_count() == text.null_count() and (point_is_trusted or not text.str.contains(r"\.").any()):
        return Cleaned(plain)
    by_point, by_comma = _readings(text)
    if decimal:
        return Cleaned(by_point if decimal == "." else by_comma)
    if by_point.count() != by_comma.count():
        return Cleaned(max(by_point, by_comma, key=pl.Series.count))
    complaint = (
        "could have a decimal mark or a thousands mark. Write the numbers without thousands marks, "
        'or set decimal = "." or decimal = "," in likeminded.toml.'
    )
    unclear = by_point.ne_missing(by_comma) & (text.str.contains(",") | (not point_is_trusted))
    return Cleaned(by_point, (Fault(unclear, complaint),))


def tally_numbers(cells: pl.Series) -> Tally:
    if cells.dtype != pl.String:
        return Counter()
    counts = (reading.count() for reading in _readings(as_text(cells)))
    return lead(dict(zip(DECIMAL_MARKS, counts, strict=True)))


def _readings(text: pl.Series) -> list[pl.Series]:
    spellings = text.unique()
    return [
        text.replace_strict(spellings, _with_decimal(spellings, mark), return_dtype=pl.Float64)
        for mark in DECIMAL_MARKS
    ]


def _with_decimal(text: pl.Series, mark: str) -> pl.Series:
    thousands = "[, ']" if mark == "." else "[. ']"
    text = text.str.normalize("NFKC").str.replace_many(["\u2212", "\u2019"], ["-", "'"])
    fits = text.str.contains(
        rf"^[+-]?(?:[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?$"
    )
    numbers = text.str.replace_all(thousands, "").str.replace(",", ".").cast(pl.Float64, strict=False)
    return numbers.set(~fits.fill_null(False), None)


def clean_measure(cells: pl.Series, column: str, decimal: str | None, separator: str | None) -> Cleaned:
    """A weight, a count or a rating. Only a rating may be empty or negative."""
    parsed = parse_numbers(cells, decimal, separator)
    # Adding zero turns -0.0 into 0.0, which would otherwise depend on the order of rows.
    values = parsed.values + 0.0
    empty = cells.is_null() if cells.dtype.is_numeric() else as_text(cells).is_null()
    usable = (values.abs() <= _LARGEST).fill_null(False)
    fix = "Write a plain number" + (", or nothing for an unrated event." if column == "rating" else ".")
    faults = [*parsed.faults, Fault(values.is_finite() & ~usable, f"is beyond {_LARGEST:g}. Scale it down.")]
    if not any(fault.rows.any() for fault in parsed.faults):
        faults.append(Fault(~values.is_finite().fill_null(False) & ~empty, f"is not a finite number. {fix}"))
    if column != "rating":
        faults.append(Fault(empty, f"is empty or NaN. Give every row a {column}; an ordinary row has 1."))
        faults.append(Fault(usable & (values < 0), f"is negative. A {column} is zero or more."))
    return Cleaned(values, tuple(faults))
