"""JSON Lines, or an array of objects. Polars reads flat, valid files at speed; the `json` module the rest."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from likeminded.core.errors import DataError, brief, counted
from likeminded.io.frames import series_of, takes_lists
from likeminded.io.raw import (
    POLARS_ERRORS,
    SAMPLE_ROWS,
    SHOWN_FAULTS,
    Header,
    RawTable,
    match_columns,
    row_numbers,
    unread_places,
)
from likeminded.io.schema import Settings, Table
from likeminded.io.text import check_width, open_text, read_text
from likeminded.io.values import with_stored_numbers


def read_json_lines(path: Path, table: Table, settings: Settings, name: str) -> RawTable:
    """Read a whole file. `name` is what messages call it."""
    text, encoding = read_text(path, settings.encoding, settings.encoding_fix(table.name))
    if not text or text.isspace():
        raise DataError(f"{name}, line 1: the file is empty. Export it again with its rows.")
    text, unit = _as_lines(text, name)
    types = _types(text, 1, name)
    header = match_columns(list(types), table, settings, name)
    return replace(_read_rows(text, 1, types, header, table, settings), encoding=encoding, unit=unit)


def json_pieces(path: Path, name: str, table: Table, settings: Settings, size: int) -> Iterator[RawTable]:
    """Read a file of any size, about `size` bytes at a time.

    It takes two passes, since any line may bring a new key.
    """

    def blocks() -> Iterator[tuple[bytes, int]]:
        with open_text(path, settings.encoding, settings.encoding_fix(table.name)) as stream:
            line = 1
            while block := stream.readlines(size):
                yield "".join(block).encode(), line
                line += len(block)

    keys: dict[str, object] = {}
    types = []
    for text, line in blocks():
        types.append(_types(text, line, name))
        check_width(name, len(keys := keys | types[-1]))
    header = match_columns(list(keys), table, settings, name)
    for (text, line), own in zip(blocks(), types, strict=False):
        yield _read_rows(text, line, own, header, table, settings)


def _as_lines(text: bytes, name: str) -> tuple[bytes, str]:
    """The text with an object on each line, and what those lines are in the file: "line" or "row"."""
    if not text[:4096].lstrip().startswith(b"["):
        return text, "line"
    try:
        return "\n".join(map(json.dumps, json.loads(text))).encode(), "row"
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not a valid array of JSON ({error}). Correct it there.") from error


def _types(text: bytes, line: int, name: str) -> dict[str, Any]:
    """Every key of the objects in `text`, with its type if Polars finds one. The first line is `line`."""
    with suppress(*POLARS_ERRORS):
        if types := pl.scan_ndjson(text, infer_schema_length=None).collect_schema():
            return dict(types)
    return dict.fromkeys(key for _, record in _records(text, line, name) for key in record)


def _read_rows(
    text: bytes, line: int, types: Mapping[str, Any], header: Header, table: Table, settings: Settings
) -> RawTable:
    """The rows of `text`, whose first line has the number `line`."""
    keys = {column: header.names[place] for column, place in header.positions.items()}
    flat = [column for column in keys if not takes_lists(table, settings, column)]
    if (cells := _read_regular(text, keys, types, flat)) is not None:
        lines = row_numbers(cells.height, line)
    else:
        records = dict(_records(text, line, header.where))
        lines = pl.Series(list(records), dtype=pl.UInt64)
        values = {column: [record.get(key) for record in records.values()] for column, key in keys.items()}
        cells = pl.DataFrame([_cells(column, values[column], column not in flat) for column in keys])
    first = [record for _, record in islice(_records(text, line, header.where), SAMPLE_ROWS)]
    unread = pl.DataFrame({key: series_of(one.get(key) for one in first) for key in unread_places(header)})
    return RawTable(table, settings, header.where, header, cells, lines, unit="line", unread=unread)


def _cells(column: str, values: list[object], may_nest: bool) -> pl.Series:
    cells = series_of(values, may_nest).alias(column)
    is_number = pl.Series([type(value) is float for value in values], dtype=pl.Boolean)
    return with_stored_numbers(cells, is_number) if cells.dtype == pl.String else cells


def _read_regular(
    text: bytes, keys: Mapping[str, str], types: Mapping[str, Any], flat: list[str]
) -> pl.DataFrame | None:
    """The cells as text, if every line is one object, no `flat` cell is nested, and numbers can be told."""
    try:
        found = pl.read_ndjson(text, schema=dict.fromkeys(keys.values(), pl.String))
    except POLARS_ERRORS:
        return None
    # A line that is valid JSON but no object would come out as a row of nothing.
    if found.height != text.count(b"\n") + (not text.endswith(b"\n")) or found.to_series().has_nulls():
        return None
    columns = []
    for column, key in keys.items():
        cells = found[key].alias(column)
        numbers = with_stored_numbers(cells, cells.str.contains(r"^-?\d+\.\d+([eE][+-]?\d+)?$"))
        is_number = types.get(key) == pl.Float64
        if not is_number and (
            not numbers.equals(cells) or (column in flat and cells.str.contains(r"^[\[{]").any())
        ):
            return None
        columns.append(numbers)
    return pl.DataFrame(columns)


def _records(text: bytes, first_line: int, name: str) -> Iterator[tuple[int, dict[str, object]]]:
    """Each line's number and object. Any other line that is not blank is an error at the end."""
    problems, broken = [], 0
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(text), "utf-8"), first_line):
        try:
            record = json.loads(line, parse_constant=str)
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            yield number, record
        elif line.strip() and (broken := broken + 1) <= SHOWN_FAULTS:
            problems.append(
                f"{name}, line {number}: '{brief(line.strip())}' is not a JSON object. "
                "Write one whole object on each line."
            )
    if broken > SHOWN_FAULTS:
        problems.append(f"{name}: the same fault in {counted(broken - SHOWN_FAULTS, 'more line')}.")
    if problems:
        raise DataError(*problems)
