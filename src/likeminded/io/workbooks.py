"""Excel workbooks. fastexcel has no limits, so their size is judged first from the raw XML."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import polars as pl
from fastexcel import ExcelReader, FastExcelError, read_excel

from likeminded.core.errors import DataError, brief, listed
from likeminded.io.raw import (
    HEADER_SEARCH_ROWS,
    Fault,
    RawTable,
    best_header,
    keep_data_rows,
    match_columns,
    row_numbers,
)
from likeminded.io.schema import ID_COLUMNS, SETTINGS_FILE, Settings, Table, plain_name
from likeminded.io.text import MAX_SHEET_CELLS, SAFE_REPEATED_BYTES, check_size, open_zip, original

_CHUNK_BYTES = 2**22
_LONGEST_TAG = 256
_SHORT_TEXT = 256
_WIDE_CELL = re.compile(rb' r="([A-Z]{2,3})[0-9]+"[^<>]*(?<!/)>')
_CELL_ROW = re.compile(rb' r="[A-Z]+([0-9]+)"')
_SHARED_TEXT = re.compile(rb' t="s"[^<]*<v>([0-9]+)<')


def read_workbook(path: Path, table: Table, settings: Settings) -> RawTable:
    """Read the one sheet of an .xlsx file that holds the table."""
    with open_zip(path, path.name, "a workbook", "Save it again as .xlsx or CSV.") as archive:
        _check_sheet_sizes(archive, path.name, path.stat().st_size)
        try:
            book = read_excel(path.read_bytes())
            sheet, raw = _read_one_sheet(book, path.name, table, settings)
            return replace(raw, problems=(*raw.problems, *_rounded_ids(book, sheet, raw)))
        except FastExcelError as error:
            raise BadZipFile(error) from error


def _read_one_sheet(book: ExcelReader, name: str, table: Table, settings: Settings) -> tuple[str, RawTable]:
    """The name and rows of the sheet that is named for the table, or else of the only one that fits it."""
    wanted = plain_name(settings.sheet or table.name)
    named = [sheet for sheet in book.sheet_names if plain_name(sheet) == wanted]
    fix = f'Set sheet = "its name" under [{table.name}] in {SETTINGS_FILE}.' * settings.in_folder
    if settings.sheet and not named:
        raise DataError(f"{name} has no sheet {settings.sheet!r}, only {listed(book.sheet_names)}. {fix}")
    fitting, problems = {}, list[str]()
    for sheet in named or book.sheet_names:
        try:
            fitting[sheet] = _read_sheet(book, sheet, name, table, settings)
        except DataError as error:
            problems += error.problems
    if not fitting:
        raise DataError(*problems or [f"{name} has no sheets. Save it again."])
    if len(fitting) > 1:
        raise DataError(f"{name}: the sheets {listed(fitting)} all fit. {fix or 'Keep only one of them.'}")
    sheet, raw = fitting.popitem()
    if others := [other for other in book.sheet_names if other != sheet]:
        raw = replace(raw, notes=(*raw.notes, f"{name}: sheets not read: {listed(others)}."))
    return sheet, raw


def _read_sheet(book: ExcelReader, sheet: str, name: str, table: Table, settings: Settings) -> RawTable:
    """A sheet's data rows, with every cell as text."""
    loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
    batch, errors = loaded.to_arrow_with_errors()
    grid = pl.DataFrame(batch)
    # A failed formula comes back empty, which in a rating would pass for "unrated".
    positions = [error.offset_position for error in errors.errors] if errors else []
    failed = pl.DataFrame(positions, ["row", "column"], orient="row")
    for (column,), cells in failed.group_by("column"):
        grid = grid.with_columns(grid.to_series(column).scatter(cells["row"].sort(), "#N/A"))
    top = grid.head(HEADER_SEARCH_ROWS).fill_null("").rows()
    row, names = best_header(enumerate(top, 1), table, settings) or (1, ())
    header = match_columns(names, table, settings, f"{name}, sheet '{brief(sheet)}', row {row}")
    grid = grid.slice(row)
    raw = RawTable(table, settings, name, header, grid, row_numbers(grid.height, row + 1))
    raw = keep_data_rows(raw, grid, sum(any(above) for above in top[: row - 1]))
    return replace(raw, cells=raw.cells.select(original(pl.all())))


def _rounded_ids(book: ExcelReader, sheet: str, raw: RawTable) -> list[str]:
    """A message for each long id in a numeric cell: a spreadsheet keeps only 15 digits of a number."""
    long = {name: raw.cells[name].str.contains(r"^\d{16,}$") for name in ID_COLUMNS if name in raw.cells}
    if not any(rows.any() for rows in long.values()):
        return []
    # Read as booleans, numeric cells have a value and text cells have none.
    kinds = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="boolean").to_polars()[raw.places - 1]
    complaint = "is a number too long for a spreadsheet to keep exactly. Export the column again as text."
    problems = []
    for column, is_long in long.items():
        is_number = kinds.to_series(raw.header.positions[column]).is_not_null()
        problems += raw.describe(column, Fault(is_long & is_number, complaint))
    return problems


def _check_sheet_sizes(archive: ZipFile, name: str, packed: int) -> None:
    """Refuse a workbook that would take too much memory to open.

    Reading each part to its end also proves the size that it declares.
    """
    long_texts, repeated = _long_texts(archive), 0
    for part in archive.namelist():
        # The whole rectangle around the values is allocated. The extent that a sheet declares is no guide:
        # some writers leave it out, and formatting alone widens it.
        column, row = b"Z", 0
        for text in _chunks(archive, part):
            column = max({column, *_WIDE_CELL.findall(text)}, key=_column_number)
            last_value = max(text.rfind(b"v>"), text.rfind(b"is>"), 0)
            if cell := _CELL_ROW.match(text, text.rfind(b' r="', 0, last_value)):
                row = max(row, int(cell[1]))
            if _column_number(column) * row > MAX_SHEET_CELLS:
                raise DataError(
                    f"{name} has a sheet that reaches to {column.decode()}{row}, past the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Delete the cells outside the table."
                )
            if long_texts:
                repeated += sum(long_texts.get(number, 0) for number in _SHARED_TEXT.findall(text))
                check_size(name, repeated, packed, SAFE_REPEATED_BYTES)


def _long_texts(archive: ZipFile) -> dict[bytes, int]:
    """The lengths of texts that are stored once, by the number under which any cell may repeat them."""
    return {
        b"%d" % number: len(text)
        for part in archive.namelist()
        if part.casefold().endswith("sharedstrings.xml")
        for number, text in enumerate(b"".join(_chunks(archive, part, 0)).split(b"<si>")[1:])
        if len(text) > _SHORT_TEXT
    }


def _chunks(archive: ZipFile, part: str, overlap: int = _LONGEST_TAG) -> Iterator[bytes]:
    """A part of the archive in chunks, which overlap so that every XML tag is whole in one of them."""
    text = b""
    with archive.open(part) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            yield (text := text[len(text) - overlap :] + chunk)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
