"""Reading pandas, Polars and Arrow tables, and plain Python values."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from likeminded.core.errors import DataError
from likeminded.io.raw import POLARS_ERRORS, RawTable, match_columns, row_numbers
from likeminded.io.schema import Settings, Table


class Frame(Protocol):
    """A pandas or Polars `DataFrame`, or an Arrow `Table`."""

    @property
    def columns(self) -> Any: ...


def read_frame(frame: object, table: Table, settings: Settings) -> RawTable:
    """The table's columns of a frame, with their types kept. The frame is left untouched."""
    name = f"{table.name} frame"
    names, column_at = _columns(frame, name)
    header = match_columns(names, table, settings, name)
    cells = pl.DataFrame({column: column_at(place) for column, place in header.positions.items()})
    return RawTable(table, settings, name, header, cells, row_numbers(cells.height))


def series_of(values: Any) -> pl.Series:
    """Any sequence as a series. Python objects become text one by one, so that mixed types lose nothing."""
    if isinstance(values, pl.Series):
        return values if values.dtype != pl.Object else series_of(values.to_list())
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return arrow_series(values)
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuf":
        return pl.Series(values)
    if not _is_pandas(values, "Series") and not _is_pandas(values, "Index"):
        return _texts(values)
    with suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
        array = pa.array(values, pa.large_string() if values.dtype == object else None)
        # Types that only pandas knows, such as the intervals of `pd.cut`, mean most as their text.
        if "pandas." not in str(array.type):
            return arrow_series(array)
    return _texts(None if missing else value for value, missing in zip(values, values.isna(), strict=True))


def arrow_series(values: Any) -> pl.Series:
    """An Arrow array as a series, or as text if Polars lacks its type."""
    if isinstance(values.type, pa.BaseExtensionType):
        return _texts(values.to_pylist())
    try:
        return pl.Series(values)
    except POLARS_ERRORS:
        return _texts(values.to_pylist())


def _columns(frame: Any, name: str) -> tuple[list[str], Callable[[int], pl.Series]]:
    """The column names, and a way to convert one, so that a column nobody reads cannot fail."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = frame.lazy().collect()
        return frame.columns, lambda place: series_of(frame.to_series(place))
    if _is_pandas(frame, "DataFrame"):
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        return [str(column) for column in frame.columns], lambda place: series_of(frame.iloc[:, place])
    try:
        data = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"{name}: a {type(frame).__name__} cannot be used as a table. Give a pandas, Polars or Arrow "
            "table, or use Dataset.read for a folder of files."
        ) from error
    return data.column_names, lambda place: arrow_series(data.column(place))


def _texts(values: Iterable[object]) -> pl.Series:
    """Python objects as a series of text."""
    cells = list(values)
    nested = [isinstance(cell, Iterable) and not isinstance(cell, str | bytes) for cell in cells]
    if any(nested):
        # Only the nested cells are kept, as lists. Where lists are refused, the error then points at them.
        return _lists([cell if keep else None for cell, keep in zip(cells, nested, strict=True)])
    return pl.Series([_text(cell) for cell in cells], dtype=pl.String)


def _lists(cells: list[Any]) -> pl.Series:
    """Nested objects as a series of lists: of their own type if they share one, and else of text."""
    with suppress(pa.ArrowException, TypeError, ValueError, OverflowError, *POLARS_ERRORS):
        return pl.Series(pa.array(cells))
    members = (cell if isinstance(cell, list | tuple | None) else np.ravel(cell) for cell in cells)
    return pl.Series(
        [None if some is None else list(map(_text, some)) for some in members], dtype=pl.List(pl.String)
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
