"""One row for each key, in the key's order, so that the order of the input leaves no trace."""

import numpy as np
import polars as pl

from likeminded.data.reading.raw import counted
from likeminded.data.schema import USER_COLUMNS, Table

_HOW = {
    "events": "with the same ids and time; weights add up and ratings are averaged",
    "messages": "with the same ids and time; counts add up",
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
    key = [column for column in table.required if column != "title"]
    if amount and "time" in rows:
        key.append("time")
    merged = _merge(rows, key)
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


def _merge(rows: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    # Codes in the order of the text sort many times faster than the text.
    codes = {column: pl.Enum(rows[column].unique().sort()) for column in key if column != "time"}
    # Sorting by the values too fixes the order in which floats are added.
    rows = rows.cast(pl.Schema(codes)).sort(rows.columns, nulls_last=True)
    is_first = rows.select(pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()))).to_series()
    if not is_first.all():
        starts = is_first.arg_true().to_numpy()
        totals = {
            column: _sums(rows[column], starts) for column in ("weight", "count", "rating") if column in rows
        }
        if "rating" in totals:
            totals["rating"] = (totals["rating"] / _sums(rows["rating"].is_not_null(), starts)).fill_nan(None)
        rows = rows.filter(is_first).with_columns(**totals)
    return rows.cast(pl.Schema(dict.fromkeys(codes, pl.String())))


def _sums(values: pl.Series, starts: np.ndarray) -> pl.Series:
    return pl.Series(np.add.reduceat(values.cast(pl.Float64).fill_null(0).to_numpy(), starts))
