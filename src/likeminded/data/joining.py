"""Stored evidence and new evidence as one. A new row replaces the stored row with its key."""

from typing import Any

import numpy as np
import polars as pl

from likeminded.arrays import Int32, take
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import SIDES, Attribute, Evidence, Relation, attribute_values
from likeminded.data.reading.attributes import clean_attribute
from likeminded.data.removal import narrowed
from likeminded.data.schema import LOGS
from likeminded.data.vocabulary import Texts, Vocabulary

_KINDS = ("users", "items", "tags", "group_ids")


def joined(old: Evidence, new: Evidence, batch: Dataset) -> tuple[Evidence, int]:
    """Also how many stored rows got other values. `new` is the batch's, and is dated where `old` is."""
    ids = {kind: Vocabulary.gather(getattr(old, kind).series, getattr(new, kind).series) for kind in _KINDS}
    before, added = (
        {kind: ids[kind].rows(getattr(part, kind).series) for kind in _KINDS} for part in (old, new)
    )
    tables = {
        name: table.renumbered(*(before[side] for side in SIDES[name])) for name, table in old.tables.items()
    }
    changed = 0
    for name, table in new.tables.items():
        table = table.renumbered(*(added[side] for side in SIDES[name]))
        if name not in tables:
            tables[name] = table
        elif len(table.left):
            tables[name], count = _merged(tables[name], table, name in LOGS, batch.sources[name].columns)
            changed += count
    titles = pl.repeat("", len(ids["items"]), eager=True).scatter(before["items"], old.titles.series)
    # The reader lets the id stand in for an empty title, which is no reason to lose a stored one.
    stand_in = (new.titles.series == new.items.series) & (titles.gather(added["items"]) != "")
    given = ((new.titles.series != "") & ~stand_in).arg_true().to_numpy()
    titles.scatter(added["items"][given], new.titles.texts(given))
    described = batch.tables.get("users")
    attributes = tuple(_attribute(one, before["users"], ids["users"], described) for one in old.attributes)
    return old.with_parts({**ids, **tables, "titles": Texts.of(titles), "attributes": attributes}), changed


def _merged(old: Relation, new: Relation, is_log: bool, columns: tuple[str, ...]) -> tuple[Relation, int]:
    """In a log the time is part of the key. A link keeps its earliest time, as when tables are read.

    A stored value stays where the new file had no such column among its `columns`.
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
    winners, losers = order[np.flatnonzero(~first) - 1], order[~first]
    changed = np.zeros(len(winners), bool)
    for values, names in (rows.amount, {"weight", "count"}), (rows.rating, {"rating"}):
        if values is not None and names.isdisjoint(columns):
            values[winners] = values[losers]
        elif values is not None:
            changed |= ~np.isclose(values[winners], values[losers], equal_nan=True)
    return rows.where(order[first]), int(changed.sum())


def _attribute(old: Attribute, places: Int32, users: Vocabulary, described: pl.DataFrame | None) -> Attribute:
    """A column that the new table lacks stays as it is. An empty cell empties the stored one."""
    values, categories = np.full(len(users), np.nan, np.float32), old.categories
    values[places] = old.values
    if described is None or old.name not in described:
        return Attribute(old.name, values, categories)
    cells = clean_attribute(described[old.name], old.kind).values
    if old.categories is not None:
        categories = Vocabulary.gather(old.categories.series, cells)
        codes = attribute_values(old.categories.series, categories)
        values = take(codes, np.nan_to_num(values, nan=-1).astype(np.int32), np.nan)
    values[users.rows(described["user_id"])] = attribute_values(cells, categories)
    return narrowed(Attribute(old.name, values, categories), np.arange(len(users)))
