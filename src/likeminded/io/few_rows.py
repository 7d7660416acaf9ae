"""Cleaning a few rows of Python values, such as a person's, to lists.

Each step in Polars costs as much for one row as for thousands. So a table whose cells need no cleaning, and
can be read in only one way, is taken as it is. Any other goes through `io/cleaning.py`, which alone mends
cells and finds faults.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, TypeAlias

import polars as pl

from likeminded.io.cleaning import clean_ids, clean_rows
from likeminded.io.frames import read_frame, series_of
from likeminded.io.schema import Table, frame_settings, type_word
from likeminded.io.times import MICROSECONDS, parse_instant
from likeminded.io.values import LARGEST, NULLS, are_plain

Columns: TypeAlias = dict[str, list[Any]]
"""A table as a list for each column. Times are microseconds since 1970, and a missing rating is NaN."""

_TIME = re.compile(
    r"""(?ax) (?P<seconds> [1-3]\d{9} (\.\d+)? ) | (?P<milliseconds> [1-3]\d{12} )
    | (19|20)\d\d-\d\d-\d\d ( [T\ ] ([01]\d|2[0-3]) :\d\d:\d\d (\.\d{1,6})? (Z | [+-][01]\d:[0-5]\d)? )?"""
)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def clean_id_list(values: Any, name: str) -> list[str]:
    """As `clean_ids`."""
    try:
        return _plain_ids(values if isinstance(values, list | tuple) else [values])
    except ValueError:
        pass
    return clean_ids(values, name).to_list()


def clean_cells(columns: Mapping[str, Sequence[Any]], table: Table) -> Columns:
    """The clean columns, row for row, of a table that is given as lists."""
    key = table.required[0]
    if key in columns and all(name in table.columns for name in columns):
        try:
            return {
                name: _plain_ids(cells) if name == key else list(map(_PLAIN_CELLS[name], cells))
                for name, cells in columns.items()
            }
        except ValueError:
            pass
    return clean_frame(pl.DataFrame({name: series_of(cells) for name, cells in columns.items()}), table)


def clean_frame(frame: object, table: Table) -> Columns:
    """The clean columns of a frame, row for row."""
    return as_columns(clean_rows(read_frame(frame, table, frame_settings(None))))


def as_columns(rows: pl.DataFrame) -> Columns:
    """Rows that are clean already."""
    return {
        cells.name: (cells.fill_null(math.nan) if cells.name == "rating" else cells.to_physical()).to_list()
        for cells in rows
    }


# Each of these raises `ValueError` at a cell that is not plain.


def _plain_ids(cells: Sequence[Any]) -> list[str]:
    ids = [cell if type(cell) is str else str(cell) if type(cell) is int else "" for cell in cells]
    if not are_plain(ids):
        raise ValueError
    return ids


def _plain_time(cell: object) -> int:
    if not isinstance(cell, str | int | float | date) or not (found := _TIME.fullmatch(text := str(cell))):
        raise ValueError
    if unit := found.lastgroup:
        return round(float(text) * MICROSECONDS[unit])
    return (parse_instant(datetime.fromisoformat(text)) - _EPOCH) // _MICROSECOND


def _plain_type(cell: object) -> str:
    return "" if cell is None or str(cell) in NULLS else type_word(_plain_ids([cell])[0])


def _plain_amount(cell: Any) -> float:
    if type(cell) not in (int, float) or not 0 <= cell <= LARGEST:
        raise ValueError
    return float(cell) + 0.0


def _plain_rating(cell: object) -> float:
    return math.nan if cell is None else _plain_amount(cell)


_PLAIN_CELLS: dict[str, Callable[[Any], object]] = {
    "time": _plain_time,
    "type": _plain_type,
    "weight": _plain_amount,
    "count": _plain_amount,
    "rating": _plain_rating,
}
