"""The one cleaning that every table goes through, whatever it was read from."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from likeminded.data.reading.attributes import Kind
from likeminded.data.reading.ids import clean_id_column, clean_label_column
from likeminded.data.reading.limits import MAX_FIELD_LENGTH
from likeminded.data.reading.merging import merge_rows
from likeminded.data.reading.numbers import DECIMAL_MARKS, clean_measure, tally_numbers
from likeminded.data.reading.raw import Cleaned, Fault, RawTable, Source, counted, listed
from likeminded.data.reading.settings import RESOLUTIONS
from likeminded.data.reading.tag_lists import split_tags
from likeminded.data.reading.tallies import Tally, favoured
from likeminded.data.reading.times import beyond_calendar, clean_times, floored, tally_times
from likeminded.data.reading.users import clean_users
from likeminded.data.schema import ID_COLUMNS, LOGS
from likeminded.errors import DataError


def clean_table(
    raw: RawTable, kinds: Mapping[str, Kind] | None = None
) -> tuple[pl.DataFrame, Source, tuple[str, ...]]:
    """The clean, merged table, its source, and notes on it. `kinds` are a model's attributes."""
    raw = with_plain_cells(raw)
    columns, problems = clean_columns(raw)
    rows = pl.DataFrame({name: column.values for name, column in columns.items()})
    if raw.table.attributes:
        table, notes, conflicts = clean_users(raw, rows["user_id"], kinds or {})
        problems += conflicts
        if repeats := rows.height - table.height:
            notes.append(f"{raw.name}: merged {counted(repeats, 'row')} for a user already listed.")
    if problems:
        raise DataError(*problems)
    name = raw.name if raw.settings.in_folder else "frame"
    source = Source(name, rows.height, raw.encoding, columns=tuple(columns))
    if "time" in columns:
        source = replace(source, time_format=columns["time"].format, time_step=_time_step(raw))
    if not raw.table.attributes:
        # Merging takes the most memory, and has no use for the raw cells.
        raw = replace(raw, cells=raw.cells.clear(), places=raw.places.clear())
        rows, splits = split_tags(rows, raw.header)
        table, merges = merge_rows(rows, raw.table)
        notes = [f"{raw.name}: {note}" for note in (*splits, *merges)]
    return table, source, (*raw.notes, *reading_notes(raw), *notes)


def reading_notes(raw: RawTable) -> Iterator[str]:
    read = set(raw.header.positions.values())
    if unread := [name for place, name in enumerate(raw.header.names) if place not in read and name.strip()]:
        yield f"{raw.name}: columns not read: {listed(unread)}."
    if raw.encoding and not raw.settings.encoding and not raw.encoding.lower().startswith(("utf", "ascii")):
        yield f"{raw.name}: read as {raw.encoding}. If letters look wrong, set encoding in likeminded.toml."
    if "time" in raw.cells and (resolution := _resolution(raw)):
        yield f"{raw.name}: times are rounded down to {resolution}, and so is any --as-of."


def with_plain_cells(raw: RawTable) -> RawTable:
    """Refuse a table with no rows, or with cells that no column can take; turn bytes and labels into text."""
    problems, columns = [], []
    if raw.cells.is_empty() and not raw.problems:
        problems.append(f"{raw.header.where}: there is a header but no rows. Export it again with its rows.")
    for cells in raw.cells:
        if cells.dtype.is_nested():
            complaint = "is a list or a record. Give each cell one value, or remove the column."
            problems += raw.describe(cells.name, Fault(cells.is_not_null(), complaint))
        elif cells.dtype in (pl.Date, pl.Datetime):
            problems += raw.describe(cells.name, beyond_calendar(cells))
        cells = _plain(cells)
        if cells.dtype == pl.String and (cells.str.len_bytes() > MAX_FIELD_LENGTH).any():
            complaint = f"is longer than the limit of {MAX_FIELD_LENGTH:,} characters. Shorten it."
            problems += raw.describe(cells.name, Fault(cells.str.len_chars() > MAX_FIELD_LENGTH, complaint))
        columns.append(cells)
    if problems:
        raise DataError(*raw.problems, *problems)
    return replace(raw, cells=pl.DataFrame(columns))


def _plain(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        return pl.Series(cells.name, dtype=pl.String).extend_constant(None, len(cells))
    if cells.dtype == pl.Binary:
        try:
            return cells.cast(pl.String)
        except pl.exceptions.PolarsError:
            return cells.bin.encode("hex")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if cells.dtype.is_decimal():
        return cells.cast(pl.String).str.replace(r"\.0+$", "")
    return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Time) else cells


def clean_id_table(raw: RawTable) -> pl.DataFrame:
    """As `clean_rows`, for a list of ids that may have a header alone."""
    if raw.cells.is_empty() and not raw.problems:
        return pl.DataFrame(schema=dict.fromkeys(raw.table.required, pl.String))
    return clean_rows(raw)


def clean_rows(raw: RawTable) -> pl.DataFrame:
    """The clean columns, row for row."""
    columns, problems = clean_columns(with_plain_cells(raw))
    if problems:
        raise DataError(*problems)
    return pl.DataFrame({name: column.values for name, column in columns.items()})


def clean_columns(raw: RawTable) -> tuple[dict[str, Cleaned], list[str]]:
    """Every column but the attributes of users, row for row, and all problems found so far."""
    names = raw.table.required if raw.table.attributes else raw.cells.columns
    columns = {name: _clean_column(raw, name) for name in names}
    problems = list(raw.problems)
    for name, column in columns.items():
        for fault in column.faults:
            problems += raw.describe(name, fault)
    return columns, problems


def tally_columns(raw: RawTable) -> dict[str, Tally]:
    """A piece's share of `RawTable.whole`."""
    return {
        cells.name: (tally_times if cells.name == "time" else tally_numbers)(_plain(cells))
        for cells in raw.cells
        if cells.name not in ID_COLUMNS
    }


def _clean_column(raw: RawTable, name: str) -> Cleaned:
    cells, settings, whole = raw.cells[name], raw.settings, raw.whole.get(name)
    if name in ID_COLUMNS:
        return clean_id_column(cells)
    if name == "time":
        times = clean_times(cells, settings.date_order, settings.time_unit, whole)
        return replace(times, values=floored(times.values, _time_step(raw))) if _resolution(raw) else times
    if name in ("weight", "count", "rating"):
        return clean_measure(cells, name, settings.decimal or favoured(whole, DECIMAL_MARKS), raw.separator)
    return clean_label_column(cells)


def _time_step(raw: RawTable) -> int:
    return RESOLUTIONS[resolution] if (resolution := _resolution(raw)) else 1


def _resolution(raw: RawTable) -> str | None:
    return raw.settings.resolution if raw.table.name in LOGS else None
