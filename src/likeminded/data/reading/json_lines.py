"""JSON Lines. Polars reads flat, valid files at speed; the `json` module reads the rest, and finds faults."""

import io
import json
from pathlib import Path

import polars as pl

from likeminded.data.reading.frames import series_of
from likeminded.data.reading.headers import match_columns
from likeminded.data.reading.limits import check_width
from likeminded.data.reading.raw import SHOWN_FAULTS, Header, RawTable, brief, counted, row_numbers
from likeminded.data.reading.settings import Settings
from likeminded.data.reading.text import read_text
from likeminded.data.schema import Table
from likeminded.errors import DataError


def read_json_lines(path: Path, table: Table, settings: Settings) -> RawTable:
    text, encoding = read_text(path, settings.encoding)
    if not text or text.isspace():
        raise DataError(f"{path.name}, line 1: the file is empty. Export it again with its rows.")
    header, cells, lines = _read_regular(text, path.name, table, settings) or _read_irregular(
        text, path.name, table, settings
    )
    return RawTable(table, settings, path.name, header, cells, lines, "line", encoding)


def _read_regular(
    text: bytes, name: str, table: Table, settings: Settings
) -> tuple[Header, pl.DataFrame, pl.Series] | None:
    """The cells as text, if every line is one object and no cell that is read can be nested."""
    try:
        keys = pl.scan_ndjson(text, infer_schema_length=None).collect_schema().names()
        header = match_columns(keys, table, settings, name)
        schema = {keys[place]: pl.String for place in header.positions.values()}
        cells = pl.read_ndjson(text, schema=schema)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, DataError):
        return None
    lines = text.count(b"\n") + (not text.endswith(b"\n"))
    if cells.height != lines or any(column.str.contains(r"^[\[{]").any() for column in cells):
        return None
    cells.columns = list(header.positions)
    return header, cells, row_numbers(lines)


def _read_irregular(
    text: bytes, name: str, table: Table, settings: Settings
) -> tuple[Header, pl.DataFrame, pl.Series]:
    records = _records(text, name)
    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    check_width(name, len(keys))
    header = match_columns(keys, table, settings, name)
    cells = {
        column: series_of(record.get(keys[place]) for record in records.values())
        for column, place in header.positions.items()
    }
    return header, pl.DataFrame(cells), pl.Series(list(records), dtype=pl.UInt32)


def _records(text: bytes, name: str) -> dict[int, dict[str, object]]:
    records, problems, broken = {}, [], 0
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(text), "utf-8"), 1):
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
