"""JSON Lines. Polars reads flat, valid files at speed; the `json` module reads the rest, and finds faults."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from likeminded.core.errors import DataError, brief, counted
from likeminded.io.frames import series_of
from likeminded.io.raw import POLARS_ERRORS, SHOWN_FAULTS, Header, RawTable, match_columns, row_numbers
from likeminded.io.schema import Settings, Table
from likeminded.io.text import check_width, open_text, read_text


def read_json_lines(path: Path, table: Table, settings: Settings, name: str) -> RawTable:
    """Read a whole file. `name` is what messages call it."""
    text, encoding = read_text(path, settings.encoding)
    if not text or text.isspace():
        raise DataError(f"{name}, line 1: the file is empty. Export it again with its rows.")
    header = match_columns(_keys(text, 1, name), table, settings, name)
    return replace(_read_rows(text, 1, header, table, settings), encoding=encoding)


def json_pieces(path: Path, name: str, table: Table, settings: Settings, size: int) -> Iterator[RawTable]:
    """Read a file of any size, about `size` bytes at a time.

    It takes two passes, since any line may bring a new key.
    """
    keys: dict[str, None] = {}
    for text, line in _blocks(path, settings, size):
        keys |= dict.fromkeys(_keys(text, line, name))
        check_width(name, len(keys))
    header = match_columns(list(keys), table, settings, name)
    for text, line in _blocks(path, settings, size):
        yield _read_rows(text, line, header, table, settings)


def _blocks(path: Path, settings: Settings, size: int) -> Iterator[tuple[bytes, int]]:
    """Runs of whole lines, each with the number of its first."""
    with open_text(path, settings.encoding) as stream:
        line = 1
        while block := stream.readlines(size):
            yield "".join(block).encode(), line
            line += len(block)


def _keys(text: bytes, line: int, name: str) -> list[str]:
    """Every key of the objects in `text`, whose first line has the number `line`."""
    with suppress(*POLARS_ERRORS):
        if keys := pl.scan_ndjson(text, infer_schema_length=None).collect_schema().names():
            return keys
    return list(dict.fromkeys(key for record in _records(text, line, name).values() for key in record))


def _read_rows(text: bytes, line: int, header: Header, table: Table, settings: Settings) -> RawTable:
    """The rows of `text`, whose first line has the number `line`."""
    keys = {column: header.names[place] for column, place in header.positions.items()}
    if (cells := _read_regular(text, keys, table)) is not None:
        lines = row_numbers(cells.height, line)
    else:
        records = _records(text, line, header.where)
        lines = pl.Series(list(records), dtype=pl.UInt64)
        columns = {column: [record.get(key) for record in records.values()] for column, key in keys.items()}
        cells = pl.DataFrame({column: series_of(values) for column, values in columns.items()})
    return RawTable(table, settings, header.where, header, cells, lines, unit="line")


def _read_regular(text: bytes, keys: dict[str, str], table: Table) -> pl.DataFrame | None:
    """The cells as text, if every line is one object and no cell can be nested that must not be."""
    try:
        cells = pl.read_ndjson(text, schema=dict.fromkeys(keys.values(), pl.String))
    except POLARS_ERRORS:
        return None
    lines = text.count(b"\n") + (not text.endswith(b"\n"))
    cells.columns = list(keys)
    flat = (column for column in cells if not table.is_cleaned_apart(column.name))
    if cells.height != lines or any(column.str.contains(r"^[\[{]").any() for column in flat):
        return None
    # A line that is valid JSON but no object would come out as a row of nothing.
    return None if cells.to_series().has_nulls() else cells


def _records(text: bytes, first_line: int, name: str) -> dict[int, dict[str, object]]:
    """Each line's object, by line number. Any other line that is not blank is an error."""
    records, problems, broken = {}, [], 0
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(text), "utf-8"), first_line):
        try:
            record = json.loads(line, parse_int=str, parse_constant=str)
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            records[number] = record
        elif line.strip() and (broken := broken + 1) <= SHOWN_FAULTS:
            problems.append(
                f"{name}, line {number}: '{brief(line.strip())}' is not a JSON object. "
                "Write one whole object on each line."
            )
    if broken > SHOWN_FAULTS:
        problems.append(f"{name}: the same fault in {counted(broken - SHOWN_FAULTS, 'more line')}.")
    if problems:
        raise DataError(*problems)
    return records
