"""PostgreSQL, through its ADBC driver."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import polars as pl
import pyarrow as pa

from likeminded.io.frames import arrow_series
from likeminded.io.sources.extras import from_extra
from likeminded.io.sources.snapshot import Columns, Snapshot, empty_form, projected

T = TypeVar("T")

_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)  # SQLAlchemy adds its driver's name.
_PASSWORD = r"[^/?]*|[^/@=]*"
_BEFORE_HOST = re.compile(rf"^([^/]*://[^:/?@]*:)({_PASSWORD})(?=@)")
# Any other @, or a port that is no number, may mean that part of a password stands where the host should.
_REGULAR = re.compile(
    rf"""(?x) [^/]*:// ( [^:/?@]* (:({_PASSWORD}))? @ )?+
    ( \[[^]@/]*\] | [^][:/?@] | :(\d*|\$\{{\w+\}})(?![^,/?]) )* ( /[^?@]* )?
    ( (?=\?) ( [?&](user|\w*password|application_name|options)=[^&]* | [^@] )*+ )?"""
)
_AS_OPTION = re.compile(r"([?&]\w*password=)(.*?)(?=&\w+=|$)", re.DOTALL)

_NATIVE = {"bool", "bytea", "date", "float4", "float8", "int2", "int4", "int8", "timestamp", "timestamptz"}
_DECIMALS = ("numeric", "money")
_CASTS = {
    "interval": "extract(epoch FROM {})::float8",
    "money": "{}::numeric::text",
    "_numeric": "{}::float8[]",
}


def is_url(text: str) -> bool:
    return _SCHEME.match(text) is not None


def is_regular(url: str) -> bool:
    """Whether it is plain where the password ends and the host begins."""
    return _REGULAR.fullmatch(url) is not None


def with_passwords(url: str, replace: Callable[[str], str]) -> str:
    """The address, with each password in it replaced."""
    for pattern in _BEFORE_HOST, _AS_OPTION:
        url = pattern.sub(lambda found: found[1] + replace(found[2]), url)
    return url


def passwords(url: str) -> list[str]:
    """Every spelling of the passwords in an address."""
    written = [found[2] for pattern in (_BEFORE_HOST, _AS_OPTION) for found in pattern.finditer(url)]
    return [spelling for one in written for spelling in (one, unquote(one), _escaped(one))]


def read(url: str, work: Callable[[Snapshot], T]) -> T:
    driver = from_extra("adbc_driver_postgresql.dbapi", "postgres", "PostgreSQL")
    # libpq would take part of a badly escaped password for the host, and quote it in its error.
    start, _, options = with_passwords(_SCHEME.sub("postgresql://", url, 1), _escaped).partition("?")
    # Of an option that is given twice, the last counts. Without these, a silent server is awaited for hours.
    seconds = os.environ.get("PGCONNECT_TIMEOUT") or 20
    defaults = f"connect_timeout={seconds}&keepalives_idle=30&keepalives_interval=10"
    url = f"{start}?{defaults}&{options.replace('@', '%40')}&client_encoding=UTF8".replace("&&", "&")
    with driver.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        cursor.execute("SET LOCAL TIME ZONE 'UTC'")
        return work(partial(_select, cursor))  # Closing the connection rolls back.


def _select(cursor: Any, select: str) -> tuple[list[str], Columns]:
    schema = cursor.adbc_execute_schema(empty_form(select))
    types = [field.metadata[b"POSTGRESQL:type"].decode() for field in schema]

    def columns(places: Mapping[str, int], limit: int | None) -> pl.DataFrame:
        casts = (_cast(types[at], schema[at].type).format(f"c{at}") for at in places.values())
        cursor.execute(projected(select, len(schema), casts, limit))
        rows = pl.DataFrame(
            dict(zip(places, map(arrow_series, cursor.fetch_arrow_table().columns), strict=True))
        )
        return rows.with_columns(
            _numbers(rows[name]) for name, at in places.items() if types[at] in _DECIMALS
        )

    return schema.names, columns


def _cast(name: str, arrow_type: pa.DataType) -> str:
    """The SQL that fetches a type. Whatever a file would have as text, such as a UUID, comes as text."""
    if name.removeprefix("_") in _NATIVE:  # An array's name is its members' after an underscore.
        return "{}"
    return _CASTS.get(name, "{}::text[]" if pa.types.is_list(arrow_type) else "{}::text")


def _numbers(decimals: pl.Series) -> pl.Series:
    """Decimals as numbers. Whole ones may be ids with more digits than a float holds, and so stay exact."""
    whole = decimals.str.replace(r"\.0+$", "")
    if not whole.str.contains(r"^-?[0-9]+$").all():
        return decimals.cast(pl.Float64)
    integers = whole.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == whole.null_count() else whole


def _escaped(password: str) -> str:
    return quote(unquote(password, errors="surrogateescape"), safe="", errors="surrogateescape")
