"""DuckDB files. While one is open for reading nobody can write it, so all queries see one state."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from likeminded.io.frames import arrow_series
from likeminded.io.sources.extras import from_extra
from likeminded.io.sources.snapshot import Columns, Snapshot, empty_form, projected
from likeminded.storage.atomic import DRAFT_PREFIX, scratch_folder

T = TypeVar("T")

_NO_DOWNLOADS = {"autoinstall_known_extensions": False}
_CASTS = {"INTERVAL": "epoch({})"} | {
    name + brackets: "{}::VARCHAR" + brackets  # Arrow has no type for these numbers.
    for name in ("BIGNUM", "VARINT", "UHUGEINT")
    for brackets in ("", "[]")
}


def read(path: Path, work: Callable[[Snapshot], T]) -> T:
    duckdb = from_extra("duckdb", "duckdb", f"{path.name} is no SQLite file. If it is DuckDB's: DuckDB")
    with (
        scratch_folder(DRAFT_PREFIX) as spill,
        duckdb.connect(path, read_only=True, config=_NO_DOWNLOADS) as connection,
    ):
        # Even a read-only database would spill into a folder beside it, and let a query write other files.
        connection.execute("SET temp_directory = ?", [str(spill)])
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        connection.execute("SET enable_external_access = false")
        return work(partial(_select, connection))


def _select(connection: Any, select: str) -> tuple[list[str], Columns]:
    if len(connection.extract_statements(empty_form(select))) != 1:
        raise ValueError("it has several statements")
    empty = connection.sql(empty_form(select))

    def columns(places: Mapping[str, int], limit: int | None) -> pl.DataFrame:
        casts = (_CASTS.get(str(empty.types[at]), "{}").format(f"c{at}") for at in places.values())
        rows = connection.sql(projected(select, len(empty.columns), casts, limit)).to_arrow_table()
        return pl.DataFrame(dict(zip(places, map(arrow_series, rows.columns), strict=True)))

    return empty.columns, columns
