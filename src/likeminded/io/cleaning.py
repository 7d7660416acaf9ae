"""From a raw table to a clean one, with one row for each key."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from likeminded.core.errors import DataError, argument, counted, listed
from likeminded.core.process import refuse_if_forked
from likeminded.io.attributes import Kind, clean_users
from likeminded.io.files import read_file
from likeminded.io.frames import read_frame, series_of
from likeminded.io.raw import (
    Cleaned,
    ColumnStatistics,
    Fault,
    Header,
    RawTable,
    Source,
    favoured,
    row_numbers,
)
from likeminded.io.schema import (
    ID_COLUMNS,
    LOGS,
    RESOLUTIONS,
    TABLES,
    USER_COLUMNS,
    Settings,
    Table,
    link_table,
)
from likeminded.io.text import MAX_FIELD_LENGTH
from likeminded.io.times import beyond_calendar, clean_times, floored, tally_times
from likeminded.io.values import (
    DECIMAL_MARKS,
    clean_id_column,
    clean_label_column,
    clean_measure,
    few_and_clean,
    split_tags,
    tally_numbers,
)

# SECTION: One row for each key, in the key's order, so that the order of the input leaves no trace.


_HOW = {
    "events": "with the same key; weights add up and ratings are averaged",
    "messages": "with the same key; counts add up",
    "friends": "for a friendship already listed, in either direction",
    "items": "for an item already listed; the first title in sorted order is kept",
}


def merge_rows(rows: pl.DataFrame, table: Table) -> tuple[pl.DataFrame, list[str]]:
    """The merged table, and notes on what became of the other rows."""
    before = rows.height
    merged, dropped = merged_rows(rows, table)
    notes = merge_notes(table, dropped, before - dropped - merged.height)
    if "title" in merged and (untitled := merged["title"].null_count()):
        merged = merged.with_columns(pl.col("title").fill_null(pl.col("item_id")))
        notes.append(f"the id stands in for the title of {counted(untitled, 'item')}.")
    return merged, notes


def merged_rows(rows: pl.DataFrame, table: Table) -> tuple[pl.DataFrame, int]:
    """The merged table, and the count of the rows that were dropped for saying nothing."""
    before, ids = rows.height, [column for column in table.required if column != "title"]
    rows = rows.drop_nulls("tag") if "tag" in rows else rows
    rows, vocabularies = _numbered(rows, ids)
    rows = _links(rows, table) if ids[-1] in USER_COLUMNS else rows
    dropped = before - rows.height
    amount = next((column for column in ("weight", "count") if column in table.columns), None)
    if amount and amount not in rows:
        rows = rows.with_columns(pl.repeat(1.0, rows.height, eager=True).alias(amount))
    rows = rows.select(column for column in table.columns if column in rows)
    return _merge(rows, vocabularies, by_time=bool(amount) and "time" in rows), dropped


def merge_notes(table: Table, dropped: int, merged: int) -> list[str]:
    what = "with an empty tag" if "tag" in table.required else "from a user to the same user (self-links)"
    notes = {
        f"dropped {counted(dropped, 'row')} {what}.": dropped,
        f"merged {counted(merged, 'row')} {_HOW.get(table.name, 'already listed')}.": merged,
    }
    return [note for note, count in notes.items() if count]


def coded(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct texts, and each row's place among them. Arrow finds both in one pass of hashing."""
    if texts.is_empty():
        return texts, pl.Series(dtype=pl.UInt32)
    # Polars exports its chunks without a copy only one by one.
    chunks = [chunk.to_arrow(compat_level=pl.CompatLevel.newest()) for chunk in texts.get_chunks()]
    encoded = pa.chunked_array(chunks).dictionary_encode().chunks
    places = pl.Series(pa.chunked_array([chunk.indices for chunk in encoded]))
    return pl.Series(encoded[-1].dictionary), places.cast(pl.UInt32)


def _numbered(rows: pl.DataFrame, ids: list[str]) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Ids as places in sorted vocabularies. Both ends of a link share one, so that they can be compared."""
    vocabularies = {}
    for columns in [ids] if ids[-1] in USER_COLUMNS else [[column] for column in ids]:
        distinct, places = coded(pl.concat([rows[column] for column in columns]))
        order = distinct.arg_sort()
        ranks = order.arg_sort().gather(places)
        for number, column in enumerate(columns):
            vocabularies[column] = distinct.gather(order)
            rows = rows.with_columns(ranks.slice(number * rows.height, rows.height).alias(column))
    return rows, vocabularies


def _links(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    one, other = table.required
    rows = rows.filter(pl.col(one) != pl.col(other))
    if table.name != "friends":
        return rows
    return rows.with_columns(
        pl.min_horizontal(one, other).alias(one), pl.max_horizontal(one, other).alias(other)
    )


def _merge(rows: pl.DataFrame, vocabularies: dict[str, pl.Series], by_time: bool) -> pl.DataFrame:
    """Sum the amounts and average the ratings of each key. Of other columns, keep the least value."""
    # One integer in the order of the ids sorts much faster than the ids themselves.
    code = pl.lit(0, pl.UInt64)
    for column, vocabulary in vocabularies.items():
        code = code * len(vocabulary) + pl.col(column)
    rows = rows.select(code.alias("code"), pl.exclude(list(vocabularies)))
    # Sorting by the values too fixes the order in which floats are added.
    # A missing title must lose to a given one, but putting nulls last is slow, so only titles ask for it.
    rows = rows.sort(rows.columns, nulls_last="title" in rows)
    rows = _collapse(rows, ["code", "time"] if by_time else ["code"])
    codes = rows["code"]
    for column, vocabulary in reversed(vocabularies.items()):
        rows.insert_column(0, vocabulary.gather(codes % len(vocabulary)).alias(column))
        codes //= len(vocabulary)
    return rows.drop("code")


def _collapse(rows: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    is_first = rows.select(pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()))).to_series()
    if is_first.all():
        return rows
    starts = is_first.arg_true().to_numpy()
    totals = {name: _sums(rows[name], starts) for name in ("weight", "count", "rating") if name in rows}
    if "rating" in totals:
        totals["rating"] = (totals["rating"] / _sums(rows["rating"].is_not_null(), starts)).fill_nan(None)
    return rows.filter(is_first).with_columns(**totals)


def _sums(values: pl.Series, starts: np.ndarray) -> pl.Series:
    return pl.Series(np.add.reduceat(values.cast(pl.Float64).fill_null(0).to_numpy(), starts))


# SECTION: The one cleaning that every table goes through, whatever it was read from.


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
        yield f"{raw.name}: times are rounded down to {resolution}, and so is any {argument('as_of')}."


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


def tally_columns(raw: RawTable) -> dict[str, ColumnStatistics]:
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


# SECTION: Catching a table whose ids come from another numbering than the rest.


_FIRST_ROWS = 20_000


def unrelated_tables(tables: Mapping[str, pl.DataFrame], sources: Mapping[str, Source]) -> tuple[str, ...]:
    """A message for each table that shares no user, or no item, with any other table that names them."""
    names = {
        name: f"{name} frame" if source.name == "frame" else source.name for name, source in sources.items()
    }
    problems = []
    for noun, columns in (("user", USER_COLUMNS), ("item", ("item_id",))):
        ids = {
            name: pl.concat([table[column] for column in own])
            for name, table in tables.items()
            if table.height and (own := [column for column in TABLES[name].required if column in columns])
        }
        alone = [name for name in ids if len(ids) > 1 and not _shares_ids(name, ids)]
        # When events and one other table miss each other, that is one fault.
        for name in [name for name in alone if name != "events"] or alone:
            other = next(other for other in ids if other != name)
            problems.append(
                f"{names[name]} shares no {noun} id with any other table: it has {_samples(ids[name])}; "
                f"{names[other]} has {_samples(ids[other])}. Export both with the same ids, or leave one out."
            )
    return tuple(problems)


def _shares_ids(name: str, ids: Mapping[str, pl.Series]) -> bool:
    pairs = [sorted((ids[name], ids[other]), key=len) for other in ids if other != name]
    # Related tables nearly always meet in their first rows, which spares hashing every id.
    firsts = [[column.head(_FIRST_ROWS) for column in pair] for pair in pairs]
    return any(larger.is_in(smaller.unique().implode()).any() for smaller, larger in firsts + pairs)


def _samples(ids: pl.Series) -> str:
    return listed(ids.unique().sort().head(3))


# SECTION: The ids that a question is about, cleaned as the tables' ids are, so that they match.


_SETTINGS = Settings(in_folder=False)


def read_ids(
    source: object, columns: Sequence[str], optional: Sequence[str] = (), *, may_be_empty: bool = False
) -> pl.DataFrame:
    """Id columns of a file or a frame, row for row, with any repeats."""
    refuse_if_forked()
    is_pairs = tuple(columns) == ("user_id", "other_id")
    table = (
        link_table("request", "other_id") if is_pairs else Table("request", tuple(columns), tuple(optional))
    )
    if isinstance(source, str | os.PathLike):
        raw = read_file(Path(source), table, _SETTINGS)
    else:
        raw = read_frame(source, table, _SETTINGS)
    return clean_id_table(raw) if may_be_empty else clean_rows(raw)


def clean_ids(values: Iterable[object], name: str) -> pl.Series:
    """Ids of any types as text, in order. `name` is the series' name, and names the argument in errors."""
    refuse_if_forked()
    is_one = isinstance(values, str | bytes) or hasattr(values, "columns") or not hasattr(values, "__iter__")
    given = series_of([values] if is_one else values)
    if given.is_empty() or few_and_clean(given):
        return pl.Series(name, given.to_list(), pl.String)
    cells = given.to_frame("user_id")
    table, header = Table("request", ("user_id",)), Header(name, [name], {"user_id": 0})
    raw = RawTable(table, _SETTINGS, "The ids given", header, cells, row_numbers(cells.height))
    return clean_rows(raw).to_series().alias(name)
