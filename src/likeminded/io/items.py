"""The tables that describe items: titles, dates, tags and attributes in `items`, and `item_vectors`.

A catalogue's export has many columns that nobody meant for us. So in `items`, a column other than the id
and the title is never a reason to refuse the table: what cannot be used is left out, with a note.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from likeminded.core.errors import counted
from likeminded.io.attributes import (
    Kind,
    as_categories,
    clean_attribute,
    infer_kind,
    is_contact_or_index,
    mostly_unreadable,
)
from likeminded.io.nested import are_records, members
from likeminded.io.raw import Cleaned, Fault, RawTable
from likeminded.io.schema import Settings, plain_name
from likeminded.io.text import MAX_FIELD_LENGTH
from likeminded.io.times import beyond_calendar, clean_times
from likeminded.io.values import as_text, clean_label_column, parse_numbers, plain_cells, without

MAX_VECTOR_LENGTH = 4096

_LARGEST = 1e15  # Keeps a vector's squared length finite in float32.
_TAG_NAMES = ("tag", "tags", "genre", "genres", "categories", "labels", "topics", "keywords")
_YEAR_NAMES = ("release_year", "publication_year", "year_of_publication", "year")
_FREE_TEXT = 100
"""Texts that are longer than this on average are descriptions, not categories."""

_LIST_TEXT = r"(?s)^[\[{].*[\]}]$"


def clean_items(
    raw: RawTable, rows: pl.DataFrame, kinds: Mapping[str, Kind]
) -> tuple[pl.DataFrame, list[str], list[str]]:
    """The table with one row for each item, its notes, and its problems.

    `rows` are the clean ids and titles, row for row. The attributes in `kinds` are a model's, so they are
    always kept. Any tags are in a column of lists, `tags`.
    """
    notes, problems, tags = [], [], []
    for name in sorted(set(raw.cells.columns) - set(rows.columns)):
        if plain_name(name) in _TAG_NAMES:
            lists = _tag_lists(raw, name)
            tags += [] if lists is None else [lists]
            notes.append(
                f"left out {name}, which holds no words." if lists is None else f"read {name} as tags."
            )
            continue
        cells = _single_values(raw.cells[name])
        cleaned = _clean_column(cells, kinds.get(name), raw)
        if name in kinds:
            problems += raw.describe(name, *cleaned.faults, mostly_unreadable(cells, cleaned.values))
        elif reason := _why_unusable(cleaned):
            notes.append(f"left out {name}, which {reason}")
            continue
        rows = rows.with_columns(cleaned.values.alias(name))
    if "published_at" not in rows and (year := next((name for name in _YEAR_NAMES if name in rows), None)):
        dates = _dates(rows[year].set(~as_text(rows[year]).str.contains(r"^\d{4}$"), None), raw.settings)
        rows = rows.with_columns(published_at=dates.values) if dates.values.count() else rows
    merges = [pl.exclude("item_id", "tags").min()] if rows.width > 1 else []
    if tags:
        rows = rows.with_columns(tags=pl.concat_list(tags))
        merges.append(pl.col("tags").list.explode(empty_as_null=False).drop_nulls().unique().sort())
    items = rows.group_by("item_id").agg(merges).sort("item_id")
    if repeats := rows.height - items.height:
        notes.append(f"merged {counted(repeats, 'row')} for an item already listed; the least value is kept.")
    if "published_at" in items and (undated := items["published_at"].null_count()):
        notes.append(f"published_at is missing or no date for {counted(undated, 'item')}.")
    if "title" in items and (untitled := items["title"].null_count()):
        items = items.with_columns(pl.col("title").fill_null(pl.col("item_id")))
        notes.append(f"the id stands in for the title of {counted(untitled, 'item')}.")
    return items, [f"{raw.name}: {note}" for note in notes], problems


def with_tags_moved(tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Clean tables in which the `tags` of `items` have joined `item_tags`."""
    if "items" not in tables or "tags" not in (items := tables["items"]):
        return dict(tables)
    tags = items.select("item_id", tag="tags").explode("tag", empty_as_null=False)
    tags = pl.concat([tags, tables.get("item_tags", tags.clear())]).unique().sort(pl.all())
    return {**tables, "items": items.drop("tags")} | ({"item_tags": tags} if tags.height else {})


def clean_vectors(raw: RawTable, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str], list[str]]:
    """As `clean_items`, for `item_vectors`. A clean vector is an array of Float32."""
    vectors = _number_lists(raw.cells["vector"])
    lengths = vectors.list.len().fill_null(0)
    usual = int(lengths.filter(lengths > 0).mode().sort().first() or 0)  # type: ignore[arg-type]
    is_number = vectors.list.eval((pl.element().abs() <= _LARGEST).fill_null(False)).list.all()
    faults = {
        "is no vector. Write it like [0.1, 0.2], or remove the row.": lengths == 0,
        f"is not a list of finite numbers up to {_LARGEST:g}. Write it like [0.1, 0.2].": ~is_number,
        f"does not have {counted(usual, 'number')}, as most do. Give all vectors one length.": (
            (lengths != usual) & (lengths > 0) & is_number
        ),
        f"is longer than the limit of {MAX_VECTOR_LENGTH:,} numbers. Reduce its dimensions.": (
            lengths > MAX_VECTOR_LENGTH
        ),
    }
    if problems := raw.describe("vector", *(Fault(found, text) for text, found in faults.items())):
        return rows, [], problems
    rows = rows.with_columns(vector=vectors.list.to_array(usual))
    is_first = rows["item_id"].is_first_distinct()
    table = rows.filter(is_first).sort("item_id")
    if is_first.all():
        return table, [], []
    differs = rows["vector"] != table["vector"].gather(table["item_id"].search_sorted(rows["item_id"]))
    conflict = Fault(differs, "contradicts an earlier row for the same item. Keep one row for each item.")
    note = f"{raw.name}: merged {counted(rows.height - table.height, 'row')} already listed."
    return table, [note], raw.describe("vector", conflict)


def _clean_column(cells: pl.Series, kind: Kind | None, raw: RawTable) -> Cleaned:
    if cells.name == "published_at" or kind == "date":
        return _dates(cells, raw.settings)
    clean = partial(clean_attribute, settings=raw.settings, separator=raw.separator)
    if kind is None and cells.dtype == pl.String and cells.str.len_chars().sum() > _FREE_TEXT * cells.count():
        return Cleaned(cells.clear(len(cells)))
    read_as = kind or infer_kind(cells, clean)
    cleaned = clean(cells.alias(""), read_as)  # Under its name, an `age` would be held to a person's.
    if kind is None and read_as == "numeric" and not cells.dtype.is_numeric():
        numbers = parse_numbers(as_text(cells), raw.settings.decimal, raw.separator).values
        if numbers.count() < cleaned.values.count():
            return _dates(cells, raw.settings)
    return replace(cleaned, values=cleaned.values.alias(cells.name))


def _why_unusable(cleaned: Cleaned) -> str | None:
    """The end of a sentence that says why a column is left out, if it is."""
    values = cleaned.values
    if fault := next((fault for fault in cleaned.faults if fault.rows.any()), None):
        return f"has a value that {fault.complaint}"
    if not values.count():
        return "holds free text, lists, or no usable value."
    return "holds contact details or row numbers." if is_contact_or_index(values) else None


def _single_values(cells: pl.Series) -> pl.Series:
    """The column with null for lists, records, overlong texts and impossible dates."""
    cells = plain_cells(cells)
    if cells.dtype in (pl.Date, pl.Datetime):
        return without(cells, beyond_calendar(cells).rows)
    if cells.dtype == pl.String:
        return without(cells, cells.str.contains(_LIST_TEXT) | (cells.str.len_bytes() > MAX_FIELD_LENGTH))
    return cells


def _dates(cells: pl.Series, settings: Settings) -> Cleaned:
    """Instants, and null where a cell is none. A bare year or month is its first day."""
    if not cells.dtype.is_temporal():
        cells = as_text(cells).str.replace(r"^([12]\d{3})(?:\.0)?$", "$1-01")
        cells = cells.str.replace(r"^(\d{4}-\d\d)$", "$1-01")
        cells = without(cells, cells.str.contains(r"^(0|-1)$"))  # Databases write these for no date.
    times = clean_times(cells, settings.date_order, settings.time_unit)
    unclear = tuple(fault for fault in times.faults if "date_order" in fault.complaint)
    faulty = pl.select(pl.any_horizontal(fault.rows for fault in times.faults)).to_series()
    return Cleaned(without(times.values, faulty), unclear)


def _tag_lists(raw: RawTable, name: str) -> pl.Series | None:
    """Each cell's list of tags, or None for a column of records."""
    if are_records(cells := raw.cells[name]).any() or cells.dtype == pl.Struct or not cells.count():
        return None
    rows = members(cells, raw.heading(name), raw.settings.list_separator)
    tags = clean_label_column(plain_cells(rows["member"])).values
    is_none = as_categories(tags).is_null() | (tags == "(no genres listed)")
    rows = rows.with_columns(without(tags, is_none))
    return rows.group_by("row", maintain_order=True).agg("member")["member"].alias(name)


def _number_lists(cells: pl.Series) -> pl.Series:
    """Lists of Float32, from real lists or text with commas or spaces. What is no number is null."""
    if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric():
        return cells.cast(pl.List(pl.Float32))
    if cells.dtype != pl.List(pl.String):
        text = as_text(as_text(plain_cells(cells)).str.strip_chars("[](){}"))
        cells = text.zip_with(text.str.contains(","), text.str.replace_all(r"\s+", ",")).str.split(",")
    return cells.list.eval(pl.element().str.strip_chars().cast(pl.Float32, strict=False))
