"""A data set as compact arrays: what a model keeps of the tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from likeminded.arrays import NOBODY, Array, Bool, Float32, Float64, Int32, Int64, within
from likeminded.data.dataset import Dataset
from likeminded.data.erasure import Erasures
from likeminded.data.reading.attributes import Kind
from likeminded.data.schema import TABLES, USER_COLUMNS
from likeminded.data.vocabulary import Texts, Vocabulary
from likeminded.errors import require

_MEASURES = ("time",), ("weight", "count"), ("rating",)
SIDES = {
    "events": ("users", "items"),
    "item_tags": ("items", "tags"),
    "friends": ("users", "users"),
    "follows": ("users", "users"),
    "messages": ("users", "users"),
    "groups": ("users", "group_ids"),
}
"""The vocabularies of each table's two id columns."""

_LARGEST = 1e18
"""Its square still fits a float32."""


@dataclass(frozen=True)
class Relation:
    """A table whose first two columns are ids, as their row numbers."""

    left: Int32
    right: Int32
    time: Int64 | None  # Microseconds since 1970, UTC.
    amount: Float64 | None  # An event's weight, or a count of messages.
    rating: Float64 | None

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int32), np.empty(0, np.int32), None, None, None)

    def where(self, keep: Array | slice) -> Self:
        return type(self)(*(None if column is None else column[keep] for column in vars(self).values()))  # type: ignore[arg-type]

    def renumbered(self, left_places: Int32, right_places: Int32) -> Self:
        return replace(self, left=left_places[self.left], right=right_places[self.right])

    def turned(self) -> Self:
        return replace(self, left=self.right, right=self.left)

    def both_ways(self) -> Self:
        time = None if self.time is None else np.tile(self.time, 2)
        amount = None if self.amount is None else np.tile(self.amount, 2)
        return type(self)(np.r_[self.left, self.right], np.r_[self.right, self.left], time, amount, None)

    def lasts(self) -> Bool:
        """Of rows sorted by their ids and time, the latest of each pair."""
        return np.append((np.diff(self.left) != 0) | (np.diff(self.right) != 0), True)[: len(self.left)]

    def fits(self, left: Vocabulary, right: Vocabulary) -> bool:
        columns = (self.right, self.time, self.amount, self.rating)
        aligned = all(column is None or column.shape == self.left.shape for column in columns)
        return aligned and within(self.left, len(left)) and within(self.right, len(right))


@dataclass(frozen=True)
class Attribute:
    """One value per user: a number, or the row of a category. NaN is missing."""

    name: str
    values: Float32
    categories: Vocabulary | None

    @property
    def kind(self) -> Kind:
        return "numeric" if self.categories is None else "categorical"


@dataclass(frozen=True)
class Evidence:
    users: Vocabulary
    items: Vocabulary
    tags: Vocabulary
    group_ids: Vocabulary
    titles: Texts  # One per item, empty where none was given.
    attributes: tuple[Attribute, ...]
    events: Relation
    item_tags: Relation | None
    friends: Relation | None
    follows: Relation | None
    messages: Relation | None
    groups: Relation | None
    time_steps: dict[str, int] = field(default_factory=dict)  # Of the tables whose times were rounded down.
    forgotten: Erasures | None = None

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Cut the data set first: an id that only later rows mention must not exist."""
        tables = {name: table for name, table in data.tables.items() if table.height or name == "events"}

        rows: dict[tuple[str, str], Int32] = {}

        def vocabulary(*kinds: str) -> Vocabulary:
            keys = [(name, column) for name in tables for column in TABLES[name].required if column in kinds]
            ids, found = Vocabulary.numbering([tables[name][column] for name, column in keys])
            rows.update(zip(keys, found, strict=True))
            return ids

        def relation(name: str) -> Relation:
            left, right = (rows[name, column] for column in TABLES[name].required)
            return Relation(left, right, *(_numbers(tables[name], *names) for names in _MEASURES))

        users, items = vocabulary(*USER_COLUMNS), vocabulary("item_id")
        tags, group_ids = vocabulary("tag"), vocabulary("group_id")
        relations: dict[str, Any] = {name: relation(name) if name in tables else None for name in SIDES}
        return cls(
            users,
            items,
            tags,
            group_ids,
            _titles(tables.get("items"), items),
            _attributes(tables["users"], rows["users", "user_id"], len(users)) if "users" in tables else (),
            **relations,
            time_steps={name: one.time_step for name, one in data.sources.items() if one.time_step > 1},
        )

    def before(self, instant: int) -> Self:
        """The same users and items, with only the rows from before the instant."""
        return self.with_parts(
            {n: t if t.time is None else t.where(t.time < instant) for n, t in self.tables.items()}
        )

    @property
    def tables(self) -> dict[str, Relation]:
        """Those that are present."""
        return {name: table for name in SIDES if (table := getattr(self, name))}

    @property
    def erasures(self) -> Erasures:
        return self.forgotten or Erasures.nobody()

    @property
    def row_count(self) -> int:
        return sum(len(table.left) for table in self.tables.values())

    def with_parts(self, parts: Mapping[str, Any]) -> Self:
        return replace(self, **parts)

    def check(self) -> None:
        for name, table in self.tables.items():
            require(table.fits(*(getattr(self, side) for side in SIDES[name])), "tables")
        require(len(self.titles) == len(self.items), "titles")
        for attribute in self.attributes:
            known = attribute.values[~np.isnan(attribute.values)]
            require(attribute.values.shape == (len(self.users),), "attributes")
            require(attribute.categories is None or within(known, len(attribute.categories)), "categories")


def _numbers(table: pl.DataFrame, *names: str) -> Array | None:
    return next((table[name].to_physical().to_numpy() for name in names if name in table.columns), None)


def _titles(table: pl.DataFrame | None, items: Vocabulary) -> Texts:
    titles = pl.repeat("", len(items), eager=True)
    if table is not None:
        titles = titles.scatter(items.rows(table["item_id"]), table["title"].fill_null(""))
    return Texts.of(titles)


def _attributes(table: pl.DataFrame, user_rows: Int32, count: int) -> tuple[Attribute, ...]:
    attributes = []
    for column in table.drop("user_id"):
        categories = Vocabulary.gather(column) if column.dtype == pl.String else None
        values = np.full(count, np.nan, np.float32)
        values[user_rows] = attribute_values(column, categories)
        attributes.append(Attribute(column.name, values, categories))
    return tuple(attributes)


def attribute_values(column: pl.Series, categories: Vocabulary | None) -> Float32:
    """A clean column as `Attribute.values`. A category that is not listed is missing."""
    if categories is None:
        return column.clip(-_LARGEST, _LARGEST).cast(pl.Float32).to_numpy()
    rows = categories.rows(column)
    return np.where(rows == NOBODY, np.nan, rows).astype(np.float32)
