"""A data set as compact arrays: what a model keeps of the tables."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from likeminded.arrays import NOBODY, Array, Bool, Float32, Float64, Int32, Int64, within
from likeminded.data.dataset import Dataset
from likeminded.data.vocabulary import Texts, Vocabulary
from likeminded.errors import require

_USER_COLUMNS = ("user_id", "friend_id", "followee_id", "other_id")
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

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Cut the data set first: an id that only later rows mention must not exist."""
        tables = {name: table for name, table in data.tables.items() if table.height or name == "events"}

        def vocabulary(*names: str) -> Vocabulary:
            sources = [table for name, table in tables.items() if name != "users"]
            columns = [table[name] for table in sources for name in names if name in table.columns]
            if (
                "user_id" in names and "users" in tables
            ):  # Its other columns are attributes, whatever their names.
                columns.append(tables["users"]["user_id"])
            return Vocabulary.gather(*columns)

        def relation(name: str, left: Vocabulary, right: Vocabulary) -> Relation | None:
            return _relation(tables[name], left, right) if name in tables else None

        users, items = vocabulary(*_USER_COLUMNS), vocabulary("item_id")
        tags, group_ids = vocabulary("tag"), vocabulary("group_id")
        return cls(
            users,
            items,
            tags,
            group_ids,
            _titles(tables.get("items"), items),
            _attributes(tables["users"], users) if "users" in tables else (),
            _relation(tables["events"], users, items),
            relation("item_tags", items, tags),
            relation("friends", users, users),
            relation("follows", users, users),
            relation("messages", users, users),
            relation("groups", users, group_ids),
        )

    def before(self, instant: int) -> Self:
        """The same users and items, with only the rows from before the instant."""
        tables: dict[str, Any] = {n: part for n, part in vars(self).items() if isinstance(part, Relation)}
        return replace(
            self, **{n: t if t.time is None else t.where(t.time < instant) for n, t in tables.items()}
        )

    def check(self) -> None:
        users = self.users
        relations = [
            (self.events, users, self.items),
            (self.item_tags, self.items, self.tags),
            (self.friends, users, users),
            (self.follows, users, users),
            (self.messages, users, users),
            (self.groups, users, self.group_ids),
        ]
        require(all(table is None or table.fits(left, right) for table, left, right in relations), "tables")
        require(len(self.titles) == len(self.items), "titles")
        for attribute in self.attributes:
            known = attribute.values[~np.isnan(attribute.values)]
            require(attribute.values.shape == (len(users),), "attributes")
            require(attribute.categories is None or within(known, len(attribute.categories)), "categories")


def _relation(table: pl.DataFrame, left: Vocabulary, right: Vocabulary) -> Relation:
    def numbers(*names: str) -> Array | None:
        return next((table[name].to_physical().to_numpy() for name in names if name in table.columns), None)

    runs = table.to_series(0).rle().struct.unnest()  # Tables are sorted, so each id is looked up once.
    rows = np.repeat(left.rows(runs["value"]), runs["len"].to_numpy()), right.rows(table.to_series(1))
    return Relation(*rows, numbers("time"), numbers("weight", "count"), numbers("rating"))


def _titles(table: pl.DataFrame | None, items: Vocabulary) -> Texts:
    titles = pl.repeat("", len(items), eager=True)
    if table is not None:
        titles = titles.scatter(items.rows(table["item_id"]), table["title"].fill_null(""))
    return Texts.of(titles)


def _attributes(table: pl.DataFrame, users: Vocabulary) -> tuple[Attribute, ...]:
    user_rows = users.rows(table["user_id"])
    attributes = []
    for column in table.drop("user_id"):
        categories = Vocabulary.gather(column) if column.dtype == pl.String else None
        values = np.full(len(users), np.nan, np.float32)
        values[user_rows] = attribute_values(column, categories)
        attributes.append(Attribute(column.name, values, categories))
    return tuple(attributes)


def attribute_values(column: pl.Series, categories: Vocabulary | None) -> Float32:
    """A clean column as `Attribute.values`. A category that is not listed is missing."""
    if categories is None:
        return column.clip(-_LARGEST, _LARGEST).cast(pl.Float32).to_numpy()
    rows = categories.rows(column)
    return np.where(rows == NOBODY, np.nan, rows).astype(np.float32)
