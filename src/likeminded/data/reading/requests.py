"""The ids that a question is about, cleaned as the tables' ids are, so that they match."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from likeminded.data.reading.files import read_file
from likeminded.data.reading.frames import read_frame, series_of
from likeminded.data.reading.ids import few_and_clean
from likeminded.data.reading.raw import Header, RawTable, row_numbers
from likeminded.data.reading.settings import Settings
from likeminded.data.reading.tables import clean_id_table, clean_rows
from likeminded.data.schema import Table, link_table
from likeminded.forks import refuse_if_forked

_SETTINGS = Settings(in_folder=False)


def read_ids(
    source: object, columns: Sequence[str], optional: Sequence[str] = (), *, may_be_empty: bool = False
) -> pl.DataFrame:
    """Id columns of a file or a frame, row for row, with any repeats."""
    refuse_if_forked()
    is_pairs = tuple(columns) == ("user_id", "other_id")
    table = (
        link_table("request", "other_id") if is_pairs else Table("request", tuple(columns), tuple(optional))
    )
    if isinstance(source, str | os.PathLike):
        raw = read_file(Path(source), table, _SETTINGS)
    else:
        raw = read_frame(source, table, _SETTINGS)
    return clean_id_table(raw) if may_be_empty else clean_rows(raw)


def clean_ids(values: Iterable[object], name: str) -> pl.Series:
    """Ids of any types as text, in order. `name` is the series' name, and names the argument in errors."""
    refuse_if_forked()
    is_one = isinstance(values, str | bytes) or hasattr(values, "columns") or not hasattr(values, "__iter__")
    given = series_of([values] if is_one else values)
    if given.is_empty() or few_and_clean(given):
        return pl.Series(name, given.to_list(), pl.String)
    cells = given.to_frame("user_id")
    table, header = Table("request", ("user_id",)), Header(name, [name], {"user_id": 0})
    raw = RawTable(table, _SETTINGS, "The ids given", header, cells, row_numbers(cells.height))
    return clean_rows(raw).to_series().alias(name)
