"""Tables that `likeminded.toml` places in a database, as a `table` or a `query`.

All of one database's tables are fetched together, in one read-only snapshot, when the first is asked for.
A message never repeats the `database` setting's secrets, and keeps no library's error as its cause.
"""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import quote

from likeminded.core.errors import DataError, brief
from likeminded.io.raw import RawTable
from likeminded.io.schema import SETTINGS_FILE, TABLES, Settings
from likeminded.io.sources import duck, postgres, sqlite
from likeminded.io.sources.snapshot import Snapshot, fetch_table, quoted
from likeminded.storage.addresses import joined
from likeminded.storage.atomic import fetched, real
from likeminded.storage.secrets import safe_reason

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_FILE_URL = re.compile(r"^(sqlite|duckdb):///")
_NO_FILE = re.compile(r"^(?!s3:|gs:)[\w+:]+://|password\s*=|:.*@", re.IGNORECASE)
_SIDE_FILES = ("-wal", "-shm", "-journal", ".wal")

_Results = dict[str, RawTable | DataError]


def is_in_database(settings: Settings) -> bool:
    return settings.query is not None or settings.table is not None


def database_readers(folder: Path, tables: Mapping[str, Settings]) -> dict[str, Callable[[], RawTable]]:
    """For each of these tables, a function that gives it once."""
    waiting: _Results = {}

    def read(name: str) -> RawTable:
        if name not in waiting:
            own = _identity(folder, tables[name])
            together = {other: one for other, one in tables.items() if _identity(folder, one) == own}
            # A database that fails is one problem, which the first of its tables reports.
            waiting.update(dict.fromkeys(together.keys() - {name}, DataError()))
            waiting.update(_read_database(_place(folder, tables[name]), together))
        if isinstance(found := waiting.pop(name), DataError):
            raise found
        return found

    return {name: partial(read, name) for name in tables}


def database_files(folder: Path, tables: Mapping[str, Settings]) -> list[Path]:
    """The files of these tables' databases, with those that may lie beside them."""
    places = {_identity(folder, one) for one in tables.values()}
    return [file for place in places if isinstance(place, Path) for file in _with_side_files(place)]


def without_password(database: str) -> str:
    """The setting as it may be shown: with a variable for any password that it spells out."""
    if postgres.is_url(database) and postgres.is_regular(database):
        return postgres.with_passwords(
            database, lambda old: old if _VARIABLE.fullmatch(old) else "${PGPASSWORD}"
        )
    return "${DATABASE_URL}" if _NO_FILE.search(_FILE_URL.sub("", database)) else database


def _place(folder: Path, settings: Settings) -> Path | str:
    """The file of a table's database, or its PostgreSQL address."""
    if settings.database is None:
        raise DataError(
            f'{SETTINGS_FILE} has a query or a table, but no database. Add database = "shop.sqlite", or '
            '"postgresql://..." at its top.'
        )
    text = _VARIABLE.sub(_value, settings.database)
    if postgres.is_url(text):
        if not postgres.is_regular(text):
            raise DataError(
                f"{SETTINGS_FILE}: the database's address does not show where its host begins. Write it as "
                "postgresql://user:password@host:port/name, with %40 for @, %2F for / and %3F for ?."
            )
        return text
    if _NO_FILE.search(text := _FILE_URL.sub("", text)):
        raise DataError(
            f"{SETTINGS_FILE}: database is of a kind that is not read. Give a SQLite or DuckDB file, or "
            "postgresql://user@host/name."
        )
    return joined(folder, text)


def _identity(folder: Path, settings: Settings) -> Path | str | None:
    """What is equal for the tables of one database, however they spell its path."""
    try:
        place = _place(folder, settings)
    except DataError:
        return settings.database  # Reading the table will say what is wrong with it.
    return real(place) if isinstance(place, Path) else place


def _value(variable: re.Match[str]) -> str:
    """What `${NAME}` stands for. As the password in an address, it may hold any character."""
    if (value := os.environ.get(variable[1])) is None:
        raise DataError(f"{SETTINGS_FILE} uses {variable[0]}, which is not set. Set it in the environment.")
    before, after = variable.string[: variable.start()], variable.string[variable.end() :]
    is_password = before.endswith("password=") or (before.endswith(":") and after.startswith("@"))
    return quote(value, safe="") if is_password else value


def _with_side_files(path: Path) -> list[Path]:
    return [path, *(path.parent / (path.name + ending) for ending in _SIDE_FILES)]


def _read_database(place: Path | str, tables: Mapping[str, Settings]) -> _Results:
    """Read the tables in one snapshot. Any fault but a table's lack of columns fails them all."""
    setting = next(iter(tables.values())).database or ""
    label = "PostgreSQL" if isinstance(place, str) else brief(without_password(setting))
    failure, advice = f"{label} cannot be opened", f"Check the database setting in {SETTINGS_FILE}"

    def fetch(snapshot: Snapshot) -> _Results:
        nonlocal failure, advice
        results: _Results = {}
        for name, settings in tables.items():
            failure = f"{_name(name, settings)} cannot be read from the database"
            advice = "Check its name" if settings.query is None else "A query is one SELECT that only reads"
            try:
                results[name] = _read_table(snapshot, name, settings)
            except DataError as error:
                results[name] = error
        return results

    try:
        return postgres.read(place, fetch) if isinstance(place, str) else _read_file(place, label, fetch)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # Each driver has errors of its own, and a stream's come from Arrow.
        secrets = postgres.passwords(place) if isinstance(place, str) else []
        reason = safe_reason(error, *secrets)
    raise DataError(f"{failure} ({reason}). {advice}. If the connection failed, try again.")


def _read_file(path: Path, label: str, fetch: Callable[[Snapshot], _Results]) -> _Results:
    if not path.is_file():
        raise DataError(f"{label} is no file. Check the database setting in {SETTINGS_FILE}.")
    with fetched(path, [file for file in _with_side_files(path) if file.exists()]) as local:
        local = local.resolve()
        return sqlite.read(local, fetch) if sqlite.is_sqlite(local) else duck.read(local, fetch)


def _read_table(snapshot: Snapshot, name: str, settings: Settings) -> RawTable:
    if settings.query is None:
        select = f"SELECT * FROM {'.'.join(map(quoted, (settings.table or '').split('.')))}"
    else:
        select = re.sub(r";\s*(--[^\n']*\s*)*$", "", settings.query.rstrip())
    return fetch_table(*snapshot(select), TABLES[name], settings, _name(name, settings))


def _name(name: str, settings: Settings) -> str:
    return f"{name} query" if settings.table is None else f"table {brief(settings.table)}"
