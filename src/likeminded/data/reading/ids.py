"""Ids, tags and titles as text, whatever type a file or a frame gave them."""

import re

import polars as pl

from likeminded.data.reading.limits import MAX_FIELD_LENGTH
from likeminded.data.reading.raw import Cleaned, Fault

_WHOLE_WITH_POINT = r"^(-?(?:0|[1-9][0-9]*))(?:\.00?|,0)$"
_EXPONENT = r"^-?[1-9](?:[.,][0-9]+)?[eE]\+[0-9]+$"
# From here on, spreadsheets keep only six digits and an exponent. Below, as in R's 1e+05, it is exact.
_ROUNDED_FROM = 1e11
# White space, and the invisible padding that fixed-width exports and joined files leave.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\ufeff"
# Printable ASCII with no point, comma or plus sign has no padding, and has been through no float.
_PLAIN = r"^[!-*\-/-~]+$"
FEW_IDS = 32
"""Up to here Python is quicker than Polars, which wakes a pool of threads for each step."""


def as_text(cells: pl.Series) -> pl.Series:
    """Trimmed text, and null for an empty cell."""
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = cells.cast(pl.String).str.strip_chars(_PADDING)
    return text.replace("", None) if (text == "").any() else text


def clean_id_column(cells: pl.Series) -> Cleaned:
    """Undo what passing through a float did to an id, and refuse one that lost digits on the way."""
    if cells.dtype == pl.String and not cells.has_nulls() and cells.str.contains(_PLAIN).all():
        return Cleaned(cells)
    ids = as_text(cells) if cells.dtype.is_numeric() else as_text(cells).str.normalize("NFC")
    empty = Fault(ids.is_null(), "is empty. Fill in the id, or remove the row.")
    if cells.dtype.is_float():
        rounded = cells.abs() >= (2**53 if cells.dtype == pl.Float64 else 2**24)
        rounded &= ids.is_not_null()
    elif not cells.dtype.is_integer() and ids.str.contains(f"{_WHOLE_WITH_POINT}|{_EXPONENT}").any():
        ids, rounded = _from_float_text(ids)
    else:
        return Cleaned(ids, (empty,))
    complaint = "has been through a floating-point number and may have lost digits. Export the ids as text."
    return Cleaned(ids, (empty, Fault(rounded, complaint)))


def few_and_clean(cells: pl.Series) -> bool:
    if cells.dtype != pl.String or len(cells) > FEW_IDS or cells.has_nulls():
        return False
    return all(len(text) <= MAX_FIELD_LENGTH and re.fullmatch(_PLAIN, text) for text in cells.to_list())


def _from_float_text(ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    number = ids.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    pointed, exponent = ids.str.contains(_WHOLE_WITH_POINT), ids.str.contains(_EXPONENT)
    rounded = (pointed & (number.abs() >= 2**53)) | (exponent & (number.abs() >= _ROUNDED_FROM))
    whole = (pointed | exponent) & (number == number.floor())
    return number.cast(pl.Int64, strict=False).cast(pl.String).zip_with(whole, ids), rounded


def clean_label_column(cells: pl.Series) -> Cleaned:
    """Tags and titles. As in ids, an accent typed as one character or as two is the same text."""
    return Cleaned(as_text(cells).str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True))
