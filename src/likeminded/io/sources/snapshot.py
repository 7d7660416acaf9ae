"""What each kind of source offers, how that becomes a table, and the SQL that the databases share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

import polars as pl

from likeminded.io.raw import SAMPLE_ROWS, RawTable, match_columns, row_numbers, unread_places
from likeminded.io.schema import LOGS, Settings, Table

Columns: TypeAlias = Callable[[Mapping[str, int], int | None], pl.DataFrame]
"""Fetches the columns at these places under these names, in types that a file could have, up to a limit."""

Snapshot: TypeAlias = Callable[[str], tuple[list[str], Columns]]
"""Takes a SELECT, and gives the names of its columns and the way to fetch some. All calls see one state."""


def fetch_table(
    names: Sequence[str], columns: Columns, table: Table, settings: Settings, name: str
) -> RawTable:
    """Fetch the columns that are ours, and of a log's others enough to tell whether one holds its times."""
    header = match_columns(names, table, settings, name)
    others = unread_places(header) if table.name in LOGS and "time" not in settings.columns else {}
    cells, unread = (
        columns(header.positions, None),
        columns(others, SAMPLE_ROWS) if others else pl.DataFrame(),
    )
    return RawTable(table, settings, name, header, cells, row_numbers(cells.height), unread=unread)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def empty_form(select: str) -> str:
    """The query without its rows. Within brackets, nothing but a query is valid SQL."""
    return f"SELECT * FROM ({select}\n) AS likeminded_rows LIMIT 0"


def projected(select: str, width: int, expressions: Iterable[str], limit: int | None) -> str:
    """A query for expressions of another's `width` columns, which they call `c0`, `c1` and so on."""
    columns = ", ".join(f"c{place}" for place in range(width))
    wanted = ", ".join(f"{expression} AS e{place}" for place, expression in enumerate(expressions))
    query = f"WITH likeminded_rows({columns}) AS ({select}\n) SELECT {wanted} FROM likeminded_rows"
    return query if limit is None else f"{query} LIMIT {limit}"
