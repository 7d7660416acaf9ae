"""CSV and its kin. Arrow reads regular files at speed; the `csv` module reads the rest, and finds faults."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from likeminded.data.cells import original
from likeminded.data.reading.grids import keep_data_rows
from likeminded.data.reading.headers import HEADER_SEARCH_ROWS, best_header, match_columns
from likeminded.data.reading.limits import MAX_FIELD_LENGTH
from likeminded.data.reading.raw import SHOWN_FAULTS, Fault, RawTable, brief, counted, row_numbers
from likeminded.data.reading.settings import Settings
from likeminded.data.reading.text import read_text
from likeminded.data.schema import Table
from likeminded.errors import DataError

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_BYTES = 2**20
_BATCH_ROWS = 50_000


def read_delimited(path: Path, table: Table, settings: Settings) -> RawTable:
    text, encoding = read_text(path, settings.encoding)
    top = text[:_HEADER_SEARCH_BYTES].splitlines(keepends=True)[:HEADER_SEARCH_ROWS]
    found = best_header(_header_candidates(top), table, settings)
    if found is None:
        raise DataError(f"{path.name}, line 1: there is no header. Start with {', '.join(table.required)}.")
    (line, separator), names = found
    header = match_columns(names, table, settings, f"{path.name}, line {line}")
    text = text[sum(map(len, top[:line])) :]
    if (regular := _read_regular(text, separator, names)) is not None:
        grid, lines, problems = regular, row_numbers(regular.height, line + 1), list[str]()
    else:
        grid, lines, problems = _read_irregular(text, separator, names, line + 1, path.name)
    raw = RawTable(table, settings, path.name, header, grid, lines, "line", encoding, separator)
    title_rows = sum(bool(re.search(rb"\w", above)) for above in top[: line - 1])
    raw = keep_data_rows(replace(raw, problems=tuple(problems)), grid, title_rows)
    if regular is None:
        raw = _with_swallowed_rows(raw, grid, lines, separator)
    if b"'" in text:
        raw = replace(raw, cells=raw.cells.select(original(pl.col(column)) for column in raw.cells.columns))
    return raw


def _header_candidates(lines: Sequence[bytes]) -> Iterator[tuple[tuple[int, str], list[str]]]:
    for number, line in enumerate(lines, 1):
        text = line.decode(errors="ignore")
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
                yield (number, separator), cells


def _read_regular(text: bytes, separator: str, names: Sequence[str]) -> pl.DataFrame | None:
    """The grid, if every line is one row of the header's width."""
    if not names[-1].strip() or (b'"' in text and not _quotes_are_regular(text, separator)):
        return None
    columns = [str(place) for place in range(len(names))]
    try:
        grid = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=columns),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return pl.DataFrame(grid)


def _quotes_are_regular(text: bytes, separator: str) -> bool:
    """Whether each quoted field closes on its own line. After one that does not, Arrow loses rows."""
    field = rf'(?:"(?:[^"\r\n]|"")*"| *(?:[^ "{separator}\r\n][^{separator}\r\n]*)?)'
    whole = pa.array([text], pa.large_binary())
    matches = pyarrow.compute.match_substring_regex(whole, rf"\A(?:{field}[{separator}\r\n])*{field}\z")
    return bool(matches[0].as_py())


def _read_irregular(
    text: bytes, separator: str, names: Sequence[str], first_line: int, name: str
) -> tuple[pl.DataFrame, pl.Series, list[str]]:
    """The grid of the sound rows, their lines, and messages about the others."""
    problems: list[str] = []
    rows = _sound_rows(text, separator, names, first_line, name, problems)
    schema = {"line": pl.UInt32} | {str(place): pl.String for place in range(len(names))}
    batches = [pl.DataFrame(schema=schema)]
    while batch := list(islice(rows, _BATCH_ROWS)):
        batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    grid = pl.concat(batches)
    return grid.drop("line"), grid["line"], problems


def _sound_rows(
    text: bytes, separator: str, names: Sequence[str], first_line: int, name: str, problems: list[str]
) -> Iterator[tuple[object, ...]]:
    width = max(place + 1 for place, cell in enumerate(names) if cell.strip())
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=None)
    reader = csv.reader(
        (line.rstrip(" \n") + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    line, ragged = first_line, 0
    try:
        for cells in reader:
            if len(cells) >= width and not "".join(cells[width:]).strip():
                yield line, *cells[:width], *[""] * (len(names) - width)
            elif "".join(cells).strip() and (ragged := ragged + 1) <= SHOWN_FAULTS:
                fix = (
                    "Add what is missing"
                    if len(cells) < width
                    else f"Quote any value that holds {separator!r}"
                )
                problems.append(
                    f"{name}, line {line}: '{brief(separator.join(cells))}' has "
                    f"{counted(len(cells), 'field')}, and the header has {width}. {fix}."
                )
            line = first_line + reader.line_num
    except csv.Error as error:
        cause = "a quote is not closed where its field ends"
        if "limit" in str(error):
            cause = f"a field is longer than the limit of {MAX_FIELD_LENGTH:,} characters, or {cause}"
        problems.append(f'{name}, line {line}: {cause}. Close it, and write a quote inside quotes as "".')
    if ragged > SHOWN_FAULTS:
        problems.append(
            f"{name}: the wrong number of fields in {counted(ragged - SHOWN_FAULTS, 'more line')}."
        )


def _with_swallowed_rows(raw: RawTable, grid: pl.DataFrame, lines: pl.Series, separator: str) -> RawTable:
    """An unclosed quote and a later stray one make valid CSV, in which the rows between them are one cell."""

    def holds_rows(cells: pl.Series) -> pl.Series:
        breaks = cells.str.count_matches("\n")
        separators = cells.str.count_matches(separator, literal=True)
        return (breaks > 0) & (separators > 0) & (separators == breaks * (grid.width - 1))

    complaint = "runs over several lines and seems to hold other rows. Close its quote on the first line."
    keys = (column for column in raw.table.required if column != "title")
    problems = [
        text for key in keys for text in raw.describe(key, Fault(holds_rows(raw.cells[key]), complaint))
    ]
    # Free text can look the same by chance, so there it only earns a note.
    doubts = [
        f"{raw.name}, line {lines.filter(rows)[0]}: a quoted cell runs over lines that look like rows. "
        "It is read as one cell; check that its quote closes where it should."
        for rows in map(holds_rows, grid)
        if rows.any()
    ]
    return replace(raw, notes=(*raw.notes, *doubts), problems=(*raw.problems, *problems))
