"""Research sets' own kind of text: a fixed row of fields, never quoted, the first of them a number."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from likeminded.data.reading.raw import Fault, Header, RawTable, row_numbers
from likeminded.data.reading.settings import Settings
from likeminded.data.reading.text import read_text
from likeminded.data.schema import Table, plain_name
from likeminded.errors import DataError

SETTINGS = Settings(time_unit="seconds", in_folder=False)


def read_unquoted(path: Path, separator: str, columns: Sequence[str], header: str = "") -> RawTable:
    """`header` is the published first line, if there is one."""
    # Published as Latin-1 or UTF-8, and often saved again as the other.
    text, encoding = read_text(path, None, code_pages=["cp1252", "latin-1"])
    lines = pl.Series([text.decode()]).str.replace_all("\r\n?", "\n").str.split("\n")[0]
    rows = pl.DataFrame({"text": lines, "line": row_numbers(len(lines))})
    rows = rows.filter(pl.col("text").str.strip_chars(f" \t{separator}") != "")
    if rows.height < 1 + bool(header):
        raise DataError(f"{path.name} has no rows. Get the set again.")
    if header:
        if plain_name(rows["text"][0]) != plain_name(header):
            raise DataError(
                f"{path.name} does not start with the published header, {header}. Get the set again."
            )
        rows = rows.slice(1)
    fields, width = rows["text"].str.strip_chars(" ").str.split(separator), len(columns)
    cells = pl.DataFrame({name: fields.list.get(at, null_on_oob=True) for at, name in enumerate(columns)})
    names = Header(path.name, columns, {name: at for at, name in enumerate(columns)})
    table, settings = Table(path.name, tuple(columns)), replace(SETTINGS, encoding=encoding)
    raw = RawTable(table, settings, path.name, names, cells, rows["line"], "line", encoding)
    sound = (fields.list.len() >= width) & (fields.list.slice(width).list.join("") == "")
    sound &= cells.to_series().str.contains(r"^\s*[0-9]+\s*$")
    if not sound.all():
        complaint = (
            f"is not a row as published: {width} fields with {separator!r} between. Get the set again."
        )
        whole = replace(raw, cells=rows.select(pl.col("text").alias(columns[0])))
        raise DataError(*whole.describe(columns[0], Fault(~sound, complaint)))
    return raw
