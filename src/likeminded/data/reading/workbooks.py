"""Excel workbooks."""

from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import fastexcel
import polars as pl

from likeminded.data.cells import original
from likeminded.data.reading.archives import open_zip
from likeminded.data.reading.grids import keep_data_rows
from likeminded.data.reading.headers import HEADER_SEARCH_ROWS, best_header, match_columns
from likeminded.data.reading.raw import Fault, RawTable, brief, listed, row_numbers
from likeminded.data.reading.settings import SETTINGS_FILE, Settings
from likeminded.data.reading.sheet_sizes import check_sheets
from likeminded.data.schema import ID_COLUMNS, Table, plain_name
from likeminded.errors import DataError


def read_workbook(path: Path, table: Table, settings: Settings) -> RawTable:
    with open_zip(path, path.name, "a workbook", "Save it again as .xlsx or CSV.") as archive:
        check_sheets(archive, path.name, path.stat().st_size)
        try:
            book = fastexcel.read_excel(path.read_bytes())
            sheet, raw = _read_only_fitting_sheet(book, path.name, table, settings)
            return replace(raw, problems=(*raw.problems, *_rounded_ids(book, sheet, raw)))
        except fastexcel.FastExcelError as error:
            raise BadZipFile(error) from error


def _read_only_fitting_sheet(
    book: fastexcel.ExcelReader, name: str, table: Table, settings: Settings
) -> tuple[str, RawTable]:
    named = [
        sheet for sheet in book.sheet_names if plain_name(sheet) == plain_name(settings.sheet or table.name)
    ]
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


def _read_sheet(
    book: fastexcel.ExcelReader, sheet: str, name: str, table: Table, settings: Settings
) -> RawTable:
    batch, errors = book.load_sheet(
        sheet, header_row=None, skip_rows=0, dtypes="string"
    ).to_arrow_with_errors()
    grid = pl.DataFrame(batch)
    # A failed formula comes back empty, which in a rating would pass for "unrated".
    failed = pl.DataFrame(
        [error.offset_position for error in errors.errors] if errors else [], ["row", "column"], orient="row"
    )
    for (column,), cells in failed.group_by("column"):
        grid = grid.with_columns(grid.to_series(column).scatter(cells["row"].sort(), "#N/A"))
    top = grid.head(HEADER_SEARCH_ROWS).fill_null("").rows()
    row, names = best_header(enumerate(top, 1), table, settings) or (1, ())
    header = match_columns(names, table, settings, f"{name}, sheet '{brief(sheet)}', row {row}")
    grid = grid.slice(row)
    raw = RawTable(table, settings, name, header, grid, row_numbers(grid.height, row + 1))
    raw = keep_data_rows(raw, grid, sum(any(above) for above in top[: row - 1]))
    return replace(raw, cells=raw.cells.select(original(pl.all())))


def _rounded_ids(book: fastexcel.ExcelReader, sheet: str, raw: RawTable) -> list[str]:
    """A spreadsheet keeps 15 digits of a number, so longer ids survive only in text cells."""
    long = {
        column: raw.cells[column].str.contains(r"^\d{16,}$") for column in ID_COLUMNS if column in raw.cells
    }
    if not any(rows.any() for rows in long.values()):
        return []
    # Read as booleans, numeric cells have a value and text cells have none.
    kinds = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="boolean").to_polars()[raw.places - 1]
    complaint = "is a number too long for a spreadsheet to keep exactly. Export the column again as text."
    return [
        message
        for column, rows in long.items()
        for message in raw.describe(
            column, Fault(rows & kinds.to_series(raw.header.positions[column]).is_not_null(), complaint)
        )
    ]
