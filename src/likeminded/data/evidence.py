"""A data set as id-coded arrays: what a model keeps of the tables."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Float64,
    Int32,
    Int64,
    UInt8,
    starts_of,
    within,
)
from likeminded.core.errors import require
from likeminded.data.dataset import Dataset
from likeminded.data.erasure import Erasures
from likeminded.io.attributes import Kind
from likeminded.io.cleaning import coded
from likeminded.io.schema import TABLES, USER_COLUMNS
from likeminded.io.values import FEW_IDS

# SECTION: Text as plain arrays, and the one translation between ids and row numbers.


@dataclass(frozen=True)
class Texts:
    """Text number i is `utf8[starts[i]:starts[i + 1]]`."""

    utf8: UInt8
    starts: Int64

    @classmethod
    def from_series(cls, texts: pl.Series) -> Self:
        utf8 = np.frombuffer(texts.str.join("").item().encode(), np.uint8)
        return cls(utf8, starts_of(texts.str.len_bytes().to_numpy()))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def series(self) -> pl.Series:
        texts = pa.LargeStringArray.from_buffers(
            len(self), pa.py_buffer(self.starts), pa.py_buffer(self.utf8)
        )
        texts.validate(full=True)
        return pl.Series(texts)

    def texts(self, rows: Array) -> pl.Series:
        return self.series.gather(rows)

    def check(self) -> None:
        require(len(self.series) == len(self), "texts")


@dataclass(frozen=True)
class Vocabulary(Texts):
    """Distinct ids in sorted order, so that row numbers never depend on the order of the input."""

    @classmethod
    def gather(cls, *columns: pl.Series) -> Self:
        distinct = [pl.Series(dtype=pl.String), *(column.unique() for column in columns)]
        return cls.from_series(pl.concat(distinct).drop_nulls().unique().sort())

    @classmethod
    def numbering(cls, columns: list[pl.Series]) -> tuple[Self, list[Int32]]:
        """The vocabulary of columns without gaps, and each one's rows in it, from one pass of hashing."""
        distinct, places = coded(pl.concat(list(filter(len, columns)) or [pl.Series(dtype=pl.String)]))
        order = distinct.arg_sort()
        rows = np.argsort(order.to_numpy()).astype(np.int32)[places.to_numpy()]
        ends = np.cumsum([len(column) for column in columns], dtype=int)
        return cls.from_series(distinct.gather(order)), [part.copy() for part in np.split(rows, ends)[:-1]]

    def rows(self, ids: pl.Series) -> Int32:
        """The row of each id, or `NOBODY`."""
        if len(ids) <= FEW_IDS and ids.dtype == pl.String and not ids.has_nulls():
            return np.array([self._row(one.encode()) for one in ids.to_list()], np.int32)
        if len(ids) >= len(self):  # Hashing pays once the ids outnumber the vocabulary.
            codes = ids.cast(pl.Enum(self.series), strict=False).to_physical().cast(pl.Int32)
            return codes.fill_null(NOBODY).to_numpy(writable=True)
        near = self.series.search_sorted(ids).clip(upper_bound=len(self) - 1)
        found = (self.series.gather(near) == ids).fill_null(False)
        return np.where(found.to_numpy(), near.to_numpy().astype(np.int32), np.int32(NOBODY))

    def _row(self, wanted: bytes) -> int:
        def text(row: int) -> bytes:
            return self.utf8[self.starts[row] : self.starts[row + 1]].tobytes()

        row = bisect_left(range(len(self)), wanted, key=text)
        return row if row < len(self) and text(row) == wanted else NOBODY

    def check(self) -> None:
        require((self.series[1:] > self.series[:-1]).all(), "ids")


# SECTION: A data set as compact arrays: what a model keeps of the tables.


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
class CodedTable:
    """A table whose two id columns are row numbers in vocabularies, with its other columns by name."""

    left: Int32
    right: Int32
    columns: Mapping[str, Array] = field(default_factory=dict)
    """Those of the schema's optional columns that are present. A missing rating is NaN."""

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int32), np.empty(0, np.int32))

    @property
    def time(self) -> Int64 | None:
        """Microseconds since 1970, UTC."""
        return self.columns.get("time")

    @property
    def amount(self) -> Float64 | None:
        """An event's weight, or a count of messages."""
        return self.columns.get("weight", self.columns.get("count"))

    @property
    def rating(self) -> Float64 | None:
        return self.columns.get("rating")

    def where(self, rows: Array | slice) -> Self:
        return type(self)(self.left[rows], self.right[rows], {n: c[rows] for n, c in self.columns.items()})

    def without_column(self, name: str) -> Self:
        return replace(self, columns={other: c for other, c in self.columns.items() if other != name})

    def renumbered(self, left_places: Int32, right_places: Int32) -> Self:
        return replace(self, left=left_places[self.left], right=right_places[self.right])

    def turned(self) -> Self:
        """Each link in the other direction."""
        return replace(self, left=self.right, right=self.left)

    def both_ways(self) -> Self:
        """Each link in both directions."""
        columns = {name: np.tile(column, 2) for name, column in self.columns.items()}
        return type(self)(np.r_[self.left, self.right], np.r_[self.right, self.left], columns)

    def lasts(self) -> Bool:
        """Mark the latest row of each pair of ids, where rows are sorted by their ids and time."""
        return np.append((np.diff(self.left) != 0) | (np.diff(self.right) != 0), True)[: len(self.left)]

    def fits(self, left: Vocabulary, right: Vocabulary) -> bool:
        """Whether the columns are alike in length, and the ids lie within these vocabularies."""
        aligned = all(column.shape == self.left.shape for column in (self.right, *self.columns.values()))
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
    events: CodedTable
    item_tags: CodedTable | None
    friends: CodedTable | None
    follows: CodedTable | None
    messages: CodedTable | None
    groups: CodedTable | None
    time_steps: dict[str, int] = field(default_factory=dict)  # Of the tables whose times were rounded down.
    erasures: Erasures = field(default_factory=Erasures.nobody)

    @classmethod
    def from_dataset(cls, data: Dataset) -> Self:
        """Cut the data set first: an id that only later rows mention must not exist."""
        tables = {name: table for name, table in data.tables.items() if table.height or name == "events"}

        rows: dict[tuple[str, str], Int32] = {}

        def vocabulary(*kinds: str) -> Vocabulary:
            keys = [(name, column) for name in tables for column in TABLES[name].required if column in kinds]
            ids, found = Vocabulary.numbering([tables[name][column] for name, column in keys])
            rows.update(zip(keys, found, strict=True))
            return ids

        def coded_table(name: str) -> CodedTable:
            left, right = (rows[name, column] for column in TABLES[name].required)
            others = tables[name].drop(TABLES[name].required)
            return CodedTable(left, right, {one.name: one.to_physical().to_numpy() for one in others})

        users, items = vocabulary(*USER_COLUMNS), vocabulary("item_id")
        tags, group_ids = vocabulary("tag"), vocabulary("group_id")
        relations: dict[str, Any] = {name: coded_table(name) if name in tables else None for name in SIDES}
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
    def tables(self) -> dict[str, CodedTable]:
        """Those that are present."""
        return {name: table for name in SIDES if (table := getattr(self, name))}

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


def _titles(table: pl.DataFrame | None, items: Vocabulary) -> Texts:
    titles = pl.repeat("", len(items), eager=True)
    if table is not None:
        titles = titles.scatter(items.rows(table["item_id"]), table["title"].fill_null(""))
    return Texts.from_series(titles)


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
