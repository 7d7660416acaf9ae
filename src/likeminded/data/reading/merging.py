"""One row for each key, in the key's order, so that the order of the input leaves no trace."""

import numpy as np
import polars as pl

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
    rows, notes = _meaningful_rows(rows, table)
    amount = next((column for column in ("weight", "count") if column in table.columns), None)
    if amount and amount not in rows:
        rows = rows.with_columns(pl.lit(1.0).alias(amount))
    rows = rows.select(column for column in table.columns if column in rows)
    ids = [column for column in table.required if column != "title"]
    merged = _merge(rows, ids, by_time=bool(amount) and "time" in rows)
    if extra := rows.height - merged.height:
        notes.append(f"merged {counted(extra, 'row')} {_HOW.get(table.name, 'already listed')}.")
    if "title" in merged and (untitled := merged["title"].null_count()):
        merged = merged.with_columns(pl.col("title").fill_null(pl.col("item_id")))
        notes.append(f"the id stands in for the title of {counted(untitled, 'item')}.")
    return merged, notes


def _meaningful_rows(rows: pl.DataFrame, table: Table) -> tuple[pl.DataFrame, list[str]]:
    one, other = table.required
    if other == "tag":
        kept, what = rows.drop_nulls("tag"), "with an empty tag"
    elif other in USER_COLUMNS:
        kept, what = rows.filter(pl.col(one) != pl.col(other)), "from a user to the same user (self-links)"
    else:
        return rows, []
    if table.name == "friends":
        kept = kept.with_columns(
            pl.min_horizontal(one, other).alias(one), pl.max_horizontal(one, other).alias(other)
        )
    dropped = rows.height - kept.height
    return kept, [f"dropped {counted(dropped, 'row')} {what}."] if dropped else []


def _merge(rows: pl.DataFrame, ids: list[str], by_time: bool) -> pl.DataFrame:
    """Sum the amounts and average the ratings of each key. Of other columns, keep the least value."""
    # One integer in the order of the ids sorts much faster than the ids themselves.
    vocabularies = {column: rows[column].unique().sort() for column in ids}
    code = pl.lit(0, pl.UInt64)
    for column, vocabulary in vocabularies.items():
        code = code * len(vocabulary) + pl.col(column).cast(pl.Enum(vocabulary)).to_physical()
    rows = rows.select(code.alias("code"), pl.exclude(ids))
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
