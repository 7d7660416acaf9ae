"""SQLite files, through the standard library.

Each cell has a type of its own. The ADBC driver would fix a column's type by its first rows.
"""

import re
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from likeminded.io.sources.snapshot import Columns, Snapshot, empty_form, projected
from likeminded.io.values import plain_cells, with_stored_numbers
from likeminded.storage.addresses import stamp

T = TypeVar("T")

_ROWS_AT_ONCE = 50_000
_WAIT_SECONDS = 30
_TRIES_WITHOUT_LOCKS = 2
_TYPES = {int: pl.Int64, float: pl.Float64, str: pl.String, bytes: pl.Binary}
_EXACT = 2**53
_QUOTED = re.compile(r"""(?s)'[^']*'|`[^`]*`|\[[^]]*\]|--[^\n]*|/\*.*?\*/|"((?:[^"]|"")*)["]""")
"""Texts, names and comments. The group is a name in double quotes."""


def is_sqlite(path: Path) -> bool:
    """Asked of SQLite itself: to open and close the file would drop this process's locks on it."""
    try:
        with closing(_connect(path, "immutable=1")) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode != sqlite3.SQLITE_NOTADB
    return True


def read(path: Path, work: Callable[[Snapshot], T]) -> T:
    """Work in one transaction.

    Even a read-only connection leaves two new files beside a database in WAL mode. So one that nobody is
    writing is read without locks, and read again if that turns out to be wrong.
    """
    for _ in range(_TRIES_WITHOUT_LOCKS):
        version = stamp(path)
        if any(Path(f"{path}{ending}").exists() for ending in ("-wal", "-journal")):
            break
        try:
            result = _in_transaction(path, "immutable=1", work)
            if stamp(path) == version:
                return result
        except sqlite3.DatabaseError:
            if stamp(path) == version:
                raise
    return _in_transaction(path, "mode=ro", work)


def _connect(path: Path, option: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?{option}", _WAIT_SECONDS, isolation_level=None, uri=True)


def _in_transaction(path: Path, option: str, work: Callable[[Snapshot], T]) -> T:
    with closing(_connect(path, option)) as connection:
        connection.execute("BEGIN")
        return work(partial(_select, connection))


def _select(connection: sqlite3.Connection, select: str) -> tuple[list[str], Columns]:
    select = _QUOTED.sub(_in_backticks, select)
    names = [column[0] for column in connection.execute(empty_form(select)).description]

    def columns(places: Mapping[str, int], limit: int | None) -> pl.DataFrame:
        cursor = connection.execute(
            projected(select, len(names), (f"c{at}" for at in places.values()), limit)
        )
        pieces: list[list[pl.DataFrame]] = [[] for _ in places]
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            for at, column in enumerate(pieces):
                column.append(_piece([row[at] for row in rows]))
        return pl.DataFrame(dict(zip(places, map(_column, places, pieces), strict=True)))

    return names, columns


def _in_backticks(found: re.Match[str]) -> str:
    """SQLite takes an unknown name in double quotes for a text, but refuses one in backticks."""
    return found[0] if found[1] is None else "`" + found[1].replace('""', '"').replace("`", "``") + "`"


def _piece(values: list[Any]) -> pl.DataFrame:
    """Some cells of a column, with a series for each type among them."""
    kinds = set(map(type, values)) & _TYPES.keys() or {int}

    def of(kind: type) -> pl.Series:
        cells = values if len(kinds) == 1 else [value if type(value) is kind else None for value in values]
        return pl.Series(kind.__name__, cells, dtype=_TYPES[kind])

    return pl.DataFrame([of(kind) for kind in kinds])


def _column(name: str, pieces: list[pl.DataFrame]) -> pl.Series:
    """One series of the cells: of their type if they share one, and otherwise as the text of a file."""
    typed = pl.concat(pieces or [pl.DataFrame()], how="diagonal")
    if "str" in typed and typed.width > 1:  # An import from CSV leaves "" for a missing number.
        typed = typed.with_columns(pl.col("str").replace("", None))
    present = [cells for cells in typed if cells.count()]
    if len(present) < 2:
        return present[0] if present else pl.repeat(None, typed.height, dtype=pl.String, eager=True)
    if {cells.name for cells in present} == {"int", "float"} and typed["int"].is_between(
        -_EXACT, _EXACT
    ).all():
        return typed["float"].fill_null(typed["int"])
    text = pl.select(
        pl.coalesce(plain_cells(cells).cast(pl.String) for cells in present).alias(name)
    ).to_series()
    return with_stored_numbers(text, typed["float"].is_not_null()) if "float" in typed else text
