"""Stored evidence and new evidence as one. A new row meets the stored row with its key."""

from typing import Any

import numpy as np
import polars as pl

from likeminded.arrays import Array, Int32, take
from likeminded.data.dataset import Dataset, Source
from likeminded.data.evidence import SIDES, Attribute, Evidence, Relation, attribute_values
from likeminded.data.reading.attributes import clean_attribute
from likeminded.data.reading.raw import brief, counted
from likeminded.data.removal import narrowed
from likeminded.data.schema import LOGS
from likeminded.data.vocabulary import Texts, Vocabulary
from likeminded.errors import DataError

AMOUNTS = ("add", "replace")
_FEW_EMPTIED = 10
_KINDS = ("users", "items", "tags", "group_ids")


def joined(old: Evidence, new: Evidence, batch: Dataset, amounts: str | None) -> tuple[Evidence, list[str]]:
    """Also notes on the stored rows that were met. `new` is the batch's, and is dated where `old` is."""
    ids = {kind: Vocabulary.gather(getattr(old, kind).series, getattr(new, kind).series) for kind in _KINDS}
    before, added = (
        {kind: ids[kind].rows(getattr(part, kind).series) for kind in _KINDS} for part in (old, new)
    )
    tables = {
        name: table.renumbered(*(before[side] for side in SIDES[name])) for name, table in old.tables.items()
    }
    notes = []
    for name, table in new.tables.items():
        table = table.renumbered(*(added[side] for side in SIDES[name]))
        if name not in tables:
            tables[name] = table
        elif len(table.left):
            rows, kept, met = _matched(tables[name], table, name in LOGS)
            sides = tuple(ids[side] for side in SIDES[name])
            notes += _settle(rows, met, sides, batch.sources[name], amounts) if name in LOGS else []
            tables[name] = rows.where(kept)
    titles = pl.repeat("", len(ids["items"]), eager=True).scatter(before["items"], old.titles.series)
    # The reader lets the id stand in for an empty title, which is no reason to lose a stored one.
    stand_in = (new.titles.series == new.items.series) & (titles.gather(added["items"]) != "")
    given = ((new.titles.series != "") & ~stand_in).arg_true().to_numpy()
    titles.scatter(added["items"][given], new.titles.texts(given))
    attributes = tuple(_attribute(one, before["users"], ids["users"], batch) for one in old.attributes)
    return old.with_parts({**ids, **tables, "titles": Texts.of(titles), "attributes": attributes}), notes


def _matched(old: Relation, new: Relation, is_log: bool) -> tuple[Relation, Array, tuple[Array, Array]]:
    """All rows, the places of those to keep in order, and the places of new and stored rows that share a key.

    In a log the time is part of the key, and the new row is kept. A link keeps its earliest time.
    """

    def column(name: str) -> Any:
        if all(getattr(table, name) is None for table in (new, old)):
            return None
        parts = ((getattr(table, name), len(table.left)) for table in (new, old))
        return np.concatenate([np.full(count, np.nan) if part is None else part for part, count in parts])

    rows = Relation(*map(column, vars(old)))
    keys = pl.DataFrame({"ids": rows.left.astype(np.int64) << 32 | rows.right})
    keys = keys if rows.time is None else keys.with_columns(time=rows.time)
    keys = keys.with_row_index().sort(keys.columns, maintain_order=True)
    key = pl.exclude("index") if is_log else pl.col("ids")
    order, first = (
        keys["index"].to_numpy(),
        keys.select(pl.any_horizontal(key.ne_missing(key.shift()))).to_series().to_numpy(),
    )
    return rows, order[first], (order[np.flatnonzero(~first) - 1], order[~first])


def _settle(
    rows: Relation,
    met: tuple[Array, Array],
    sides: tuple[Vocabulary, ...],
    source: Source,
    amounts: str | None,
) -> list[str]:
    """Give the new rows of a log their final amounts and ratings, in place. Returns notes."""
    new, stored = met
    amount, rating = np.asarray(rows.amount), rows.rating
    if amounts == "add":
        amount[new] += np.nan_to_num(amount[stored])
    elif {"weight", "count"}.isdisjoint(source.columns):  # Only repeats of a row tell its amount.
        amount[new] = np.where(amount[new] > 1, np.fmax(amount[new], amount[stored]), amount[stored])
    elif amounts is None and (smaller := _differ(amount, met) & (amount[new] < amount[stored])).any():
        row, stored_row = new[smaller][0], stored[smaller][0]
        left, right = sides[0].texts(rows.left[[row]])[0], sides[1].texts(rows.right[[row]])[0]
        raise DataError(
            f"{source.name}: in {counted(int(smaller.sum()), 'row')}, a smaller amount would replace the "
            f"stored one, such as {amount[row]:g} for {amount[stored_row]:g} of '{brief(left)}' and "
            f"'{brief(right)}'. Give --amounts add if the file holds only what is new, or --amounts replace "
            "if it holds totals."
        )
    changed = _differ(amount, met)
    if rating is not None:
        rating[new] = np.where(np.isnan(rating[new]), rating[stored], rating[new])
        changed |= _differ(rating, met)
    verb, again = "Added to" if amounts == "add" else "Replaced", len(new) - int(changed.sum())
    notes = {
        f"{verb} the weight, count or rating of {counted(int(changed.sum()), 'stored row')}.": changed.any(),
        f"{source.name}: {counted(again, 'row')} had been stored, and changed nothing. If such rows are "
        "further events, give --amounts add.": again and amounts is None,
    }
    return [note for note, holds in notes.items() if holds]


def _differ(values: Array, met: tuple[Array, Array]) -> Array:
    """Beyond the rounding of a sum."""
    new, stored = values[met[0]], values[met[1]]
    return np.asarray(~np.isclose(new, stored, rtol=1e-12, atol=0, equal_nan=True))


def _attribute(old: Attribute, places: Int32, users: Vocabulary, batch: Dataset) -> Attribute:
    """A column that the new table lacks stays as it is. An empty cell empties the stored one."""
    described = batch.tables.get("users")
    values, categories = np.full(len(users), np.nan, np.float32), old.categories
    values[places] = old.values
    if described is None or old.name not in described:
        return Attribute(old.name, values, categories)
    cells = clean_attribute(described[old.name], old.kind).values
    if old.categories is not None:
        categories = Vocabulary.gather(old.categories.series, cells)
        codes = attribute_values(old.categories.series, categories)
        values = take(codes, np.nan_to_num(values, nan=-1).astype(np.int32), np.nan)
    user_rows, given = users.rows(described["user_id"]), attribute_values(cells, categories)
    were_known = ~np.isnan(values[user_rows])
    if (emptied := np.sum(were_known & np.isnan(given))) > max(_FEW_EMPTIED, were_known.sum() / 2):
        raise DataError(
            f"{batch.sources['users'].name}, column {old.name}: {emptied:,} of {were_known.sum():,} stored "
            "values would become missing. Correct the column, or leave it out to keep them. To drop the "
            "attribute, fit again without it."
        )
    values[user_rows] = given
    return narrowed(Attribute(old.name, values, categories), np.arange(len(users)))
