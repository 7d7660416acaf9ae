"""CSV and its kin. Arrow reads regular files at speed; the `csv` module reads the rest, and finds faults."""

import _csv
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from likeminded.core.errors import DataError, brief, counted
from likeminded.io.raw import (
    HEADER_SEARCH_ROWS,
    SHOWN_FAULTS,
    Fault,
    Header,
    RawTable,
    best_header,
    keep_data_rows,
    match_columns,
    named_width,
    row_numbers,
)
from likeminded.io.schema import Settings, Table
from likeminded.io.text import MAX_FIELD_LENGTH, open_text, original, read_text

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_BYTES = 2**20
_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class _Top:
    """The start of a file: its lines down to the header, the header, and the separator that it uses."""

    lines: Sequence[bytes]
    header: Header
    separator: str


def read_delimited(path: Path, table: Table, settings: Settings, name: str) -> RawTable:
    """Read a whole file. `name` is what messages call it."""
    text, encoding = read_text(path, settings.encoding)
    lines = text[:_HEADER_SEARCH_BYTES].splitlines(keepends=True)
    top = _find_top(lines[:HEADER_SEARCH_ROWS], name, table, settings)
    text = text[sum(map(len, top.lines)) :]
    return replace(_read_rows(text, len(top.lines) + 1, top, name, table, settings), encoding=encoding)


def csv_pieces(path: Path, name: str, table: Table, settings: Settings, size: int) -> Iterator[RawTable]:
    """Read a file of any size, about `size` bytes at a time."""
    with open_text(path, settings.encoding) as stream:
        start = stream.tell()
        lines = [stream.readline(_HEADER_SEARCH_BYTES).encode() for _ in range(HEADER_SEARCH_ROWS)]
        top = _find_top(lines, name, table, settings)
        stream.seek(start)
        line = 1 + len([stream.readline() for _ in top.lines])
        while block := _whole_rows(stream, size, top.separator):
            piece = _read_rows("".join(block).encode(), line, top, name, table, settings)
            # What a note counts, it counts in this piece alone.
            span = f"{name}, lines {line} to {line + len(block) - 1}:"
            yield replace(piece, notes=tuple(note.replace(f"{name}:", span, 1) for note in piece.notes))
            top = replace(top, lines=top.lines[-1:])
            line += len(block)


def _whole_rows(stream: TextIO, size: int, separator: str) -> list[str]:
    """The next lines, and as many more as it takes to close a quoted field that they end in."""
    block = stream.readlines(size)
    if not any('"' in line for line in block):
        return block
    more: list[str] = []

    def further() -> Iterator[str]:
        for line in stream:
            more.append(line)
            yield line

    reader = _reader(chain(block, further()), separator)
    with suppress(csv.Error):  # Parsing the block reports it.
        while reader.line_num < len(block):
            next(reader)
    return block + more


def _reader(lines: Iterable[str], separator: str) -> "_csv.Reader":
    trimmed = (line.rstrip(" \r\n") + "\n" for line in lines)
    return csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)


def _find_top(lines: Sequence[bytes], name: str, table: Table, settings: Settings) -> _Top:
    """Find the header among a file's first lines, which also settles the separator."""
    found = best_header(_header_candidates(lines), table, settings)
    if found is None:
        raise DataError(f"{name}, line 1: there is no header. Start with {', '.join(table.required)}.")
    (line, separator), names = found
    return _Top(lines[:line], match_columns(names, table, settings, f"{name}, line {line}"), separator)


def _read_rows(text: bytes, line: int, top: _Top, name: str, table: Table, settings: Settings) -> RawTable:
    """The data rows of `text`, whose first line has the number `line`."""
    separator, names = top.separator, top.header.names
    if (regular := _read_regular(text, separator, names)) is not None:
        grid, lines, problems = regular, row_numbers(regular.height, line), list[str]()
    else:
        grid, lines, problems = _read_irregular(text, separator, named_width(names), line, name)
    raw = RawTable(table, settings, name, top.header, grid, lines, unit="line", separator=separator)
    title_rows = sum(bool(re.search(rb"\w", above)) for above in top.lines[:-1])
    raw = keep_data_rows(replace(raw, problems=tuple(problems)), grid, title_rows)
    if regular is None:
        raw = _with_swallowed_rows(raw, grid, lines, separator)
    if b"'" in text:
        raw = replace(raw, cells=raw.cells.select(original(pl.all())))
    return raw


def _header_candidates(lines: Sequence[bytes]) -> Iterator[tuple[tuple[int, str], list[str]]]:
    """Each line, split at each separator in turn, with its number and that separator."""
    for number, line in enumerate(lines, 1):
        text = line.decode(errors="ignore")
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
                yield (number, separator), cells


def _read_regular(text: bytes, separator: str, names: Sequence[str]) -> pl.DataFrame | None:
    """The grid of cells by Arrow, or None unless every line is one row of the header's width."""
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
    text: bytes, separator: str, width: int, first_line: int, name: str
) -> tuple[pl.DataFrame, pl.Series, list[str]]:
    """The grid of the sound rows, their lines, and messages about the others."""
    problems: list[str] = []
    rows = _sound_rows(text, separator, width, first_line, name, problems)
    schema = {"line": pl.UInt64} | {str(place): pl.String for place in range(width)}
    batches = [pl.DataFrame(schema=schema)]
    while batch := list(islice(rows, _BATCH_ROWS)):
        batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    grid = pl.concat(batches)
    return grid.drop("line"), grid["line"], problems


def _sound_rows(
    text: bytes, separator: str, width: int, first_line: int, name: str, problems: list[str]
) -> Iterator[tuple[object, ...]]:
    """The line number and cells of each row of the right width. Other rows add to `problems`."""
    reader = _reader(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=None), separator)
    line, ragged = first_line, 0
    try:
        for cells in reader:
            if len(cells) >= width and not "".join(cells[width:]).strip():
                yield line, *cells[:width]
            elif "".join(cells).strip() and (ragged := ragged + 1) <= SHOWN_FAULTS:
                is_short = len(cells) < width
                fix = "Add what is missing" if is_short else f"Quote any value that holds {separator!r}"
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
    if (more := ragged - SHOWN_FAULTS) > 0:
        problems.append(f"{name}: the wrong number of fields in {counted(more, 'more line')}.")


def _with_swallowed_rows(raw: RawTable, grid: pl.DataFrame, lines: pl.Series, separator: str) -> RawTable:
    """The table with a problem, or a note, for each quoted cell that seems to hold other rows.

    An unclosed quote and a later stray one make valid CSV, in which the rows between them are one cell.
    """

    def holds_rows(cells: pl.Series) -> pl.Series:
        breaks = cells.str.count_matches("\n")
        separators = cells.str.count_matches(separator, literal=True)
        return (breaks > 0) & (separators > 0) & (separators == breaks * (len(raw.header.names) - 1))

    complaint = "runs over several lines and seems to hold other rows. Close its quote on the first line."
    faults = {column: Fault(holds_rows(raw.cells[column]), complaint) for column in raw.table.id_columns}
    problems = [message for column, fault in faults.items() for message in raw.describe(column, fault)]
    # Free text can look the same by chance, so there it only earns a note.
    doubts = [
        f"{raw.name}, line {lines.filter(rows)[0]}: a quoted cell runs over lines that look like rows. "
        "It is read as one cell; check that its quote closes where it should."
        for rows in map(holds_rows, grid)
        if rows.any()
    ]
    return replace(raw, notes=(*raw.notes, *doubts), problems=(*raw.problems, *problems))
