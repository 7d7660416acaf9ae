"""One row for each key, in the key's order, so that the order of the input leaves no trace."""

import numpy as np
import polars as pl
import pyarrow as pa

from likeminded.data.reading.raw import counted
from likeminded.data.schema import USER_COLUMNS, Table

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
