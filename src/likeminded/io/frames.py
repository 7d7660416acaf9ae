"""Reading pandas, Polars and Arrow tables, and plain Python values."""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from likeminded.core.errors import DataError
from likeminded.io.raw import POLARS_ERRORS, SAMPLE_ROWS, RawTable, match_columns, row_numbers, unread_places
from likeminded.io.schema import LOGS, Settings, Table


class Frame(Protocol):
    """A pandas or Polars `DataFrame`, or an Arrow `Table`."""

    @property
    def columns(self) -> Any: ...


def read_frame(frame: object, table: Table, settings: Settings) -> RawTable:
    """The table's columns of a frame, with their types kept. The frame is left untouched."""
    name = f"{table.name} frame"
    names, column_at = _columns(frame, name)
    header = match_columns(names, table, settings, name)
    cells = pl.DataFrame(
        {
            column: series_of(column_at(place), takes_lists(table, settings, column))
            for column, place in header.positions.items()
        }
    )
    others = unread_places(header) if table.name in LOGS else {}
    unread = pl.DataFrame({name: series_of(column_at(at)[:SAMPLE_ROWS]) for name, at in others.items()})
    return RawTable(table, settings, name, header, cells, row_numbers(cells.height), unread=unread)


def takes_lists(table: Table, settings: Settings, column: str) -> bool:
    """Whether a column's cells may be lists or records."""
    return (
        column == table.list_column
        or table.is_cleaned_apart(column)
        or "." in settings.columns.get(column, "")
    )


def series_of(values: Any, may_nest: bool = False) -> pl.Series:
    """Any sequence as a series. Python objects become text one by one, so that mixed types lose nothing."""
    if isinstance(values, pl.Series):
        return values if values.dtype != pl.Object else series_of(values.to_list(), may_nest)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return arrow_series(values)
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuf":
        return pl.Series(values)
    if not _is_pandas(values, "Series") and not _is_pandas(values, "Index"):
        return _texts(values, may_nest)
    with suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
        array = pa.array(values, pa.large_string() if values.dtype == object else None)
        # Types that only pandas knows, such as the intervals of `pd.cut`, mean most as their text.
        if "pandas." not in str(array.type):
            return arrow_series(array)
    present = (None if missing else value for value, missing in zip(values, values.isna(), strict=True))
    return _texts(present, may_nest)


def arrow_series(values: Any) -> pl.Series:
    """An Arrow array as a series, or as text if Polars lacks its type."""
    if isinstance(values.type, pa.BaseExtensionType):
        return _texts(values.to_pylist())
    try:
        return pl.Series(values)
    except POLARS_ERRORS:
        return _texts(values.to_pylist())


def _columns(frame: Any, name: str) -> tuple[list[str], Callable[[int], Any]]:
    """The column names, and a way to get the column at a place."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = frame.lazy().collect()
        return frame.columns, frame.to_series
    if _is_pandas(frame, "DataFrame"):
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        return [str(column) for column in frame.columns], lambda place: frame.iloc[:, place].reset_index(
            drop=True
        )
    try:
        data = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"{name}: a {type(frame).__name__} cannot be used as a table. Give a pandas, Polars or Arrow "
            "table, or use Dataset.read for a folder of files."
        ) from error
    return data.column_names, data.column


def _texts(values: Iterable[object], may_nest: bool = False) -> pl.Series:
    """Python objects as a series of text, or of lists or records if it has some."""
    cells = list(values)
    nested = [
        cell if isinstance(cell, Iterable) and not isinstance(cell, str | bytes) else None for cell in cells
    ]
    if all(cell is None for cell in nested):
        return pl.Series([_text(cell) for cell in cells], dtype=pl.String)
    pairs = list(zip(cells, nested, strict=True))
    # Where lists are refused, only the nested cells are kept, so that the error points at them.
    if not may_nest or all(some is not None or _text(cell) is None for cell, some in pairs):
        with suppress(pa.ArrowException, TypeError, ValueError, OverflowError, *POLARS_ERRORS):
            return pl.Series(pa.array(nested))
    texts = pl.Series([_text(cell if some is None else _json(some)) for cell, some in pairs], dtype=pl.String)
    return texts if may_nest else pl.Series([None if some is None else [_text(some)] for some in nested])


def _json(nested: object) -> str:
    """A list or a record as JSON, in which any other iterable is a list and any other object is text."""
    return json.dumps(
        nested, default=lambda one: list(one) if isinstance(one, Iterable) else _text(one), skipkeys=True
    )


def _text(value: object) -> str | None:
    """A value as valid UTF-8, or None for any library's missing value."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return None if str(value) in ("None", "nan", "NaT", "<NA>") else str(value)


def _is_pandas(value: object, kind: str) -> bool:
    # Whoever holds a pandas object has imported pandas already.
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))
