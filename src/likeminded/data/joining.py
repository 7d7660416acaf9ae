"""Stored evidence and new evidence as one. A new row replaces the stored row with its key."""

from typing import Any

import numpy as np
import polars as pl

from likeminded.arrays import Int32, take
from likeminded.data.evidence import SIDES, Attribute, Evidence, Relation, attribute_values
from likeminded.data.reading.attributes import clean_attribute
from likeminded.data.removal import narrowed
from likeminded.data.schema import LOGS
from likeminded.data.vocabulary import Texts, Vocabulary

_KINDS = ("users", "items", "tags", "group_ids")


def joined(old: Evidence, new: Evidence, described: pl.DataFrame | None) -> Evidence:
    """`described` is the new users table. A table that both have must be dated in both or in neither."""
    ids = {kind: Vocabulary.gather(getattr(old, kind).series, getattr(new, kind).series) for kind in _KINDS}
    parts, tables = (old, new), {}
    places = [{kind: ids[kind].rows(getattr(part, kind).series) for kind in _KINDS} for part in parts]
    for name, sides in SIDES.items():
        found = [
            table.renumbered(*(rows[side] for side in sides))
            for part, rows in zip(parts, places, strict=True)
            if (table := part.tables.get(name)) and (part is old or len(table.left))
        ]
        tables[name] = _merged(*found, is_log=name in LOGS) if len(found) > 1 else next(iter(found), None)
    titles = pl.repeat("", len(ids["items"]), eager=True)
    for part, rows in zip(parts, places, strict=True):
        given = np.flatnonzero(np.diff(part.titles.starts))
        titles.scatter(rows["items"][given], part.titles.texts(given))
    attributes = tuple(_attribute(one, places[0]["users"], ids["users"], described) for one in old.attributes)
    return old.with_parts({**ids, **tables, "titles": Texts.of(titles), "attributes": attributes})


def _merged(old: Relation, new: Relation, *, is_log: bool) -> Relation:
    """In a log the time is part of the key. A link keeps its earliest time, as when tables are read."""

    def column(name: str) -> Any:
        parts = [getattr(table, name) for table in (new, old)]
        if all(part is None for part in parts):
            return None
        blanks = (np.full(len(table.left), np.nan) for table in (new, old))
        return np.concatenate(
            [blank if part is None else part for part, blank in zip(parts, blanks, strict=True)]
        )

    rows = Relation(*map(column, vars(old)))
    keys = pl.DataFrame({"ids": rows.left.astype(np.int64) << 32 | rows.right})
    keys = keys if rows.time is None else keys.with_columns(time=rows.time)
    keys = keys.with_row_index().sort(keys.columns, maintain_order=True)
    key = pl.exclude("index") if is_log else pl.col("ids")
    return rows.where(keys.filter(pl.any_horizontal(key.ne_missing(key.shift())))["index"].to_numpy())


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
