"""A data set as id-coded arrays: what a model keeps of the tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Float64,
    Int32,
    Int64,
    UInt8,
    places_of,
    run_ends,
    take,
    within,
)
from likeminded.core.errors import require
from likeminded.core.kernels.events import mark_overruled
from likeminded.core.threads import cached, spread
from likeminded.data.dataset import Dataset, compact_tables
from likeminded.data.erasure import Erasures
from likeminded.data.feedback import Feedback, Role
from likeminded.data.vocabulary import Texts, Vocabulary
from likeminded.io.attributes import Kind
from likeminded.io.schema import RESOLUTIONS, TABLES, USER_COLUMNS
from likeminded.storage.model_file import flatten

VOCABULARIES = {"users": USER_COLUMNS, "items": ("item_id",), "tags": ("tag",), "group_ids": ("group_id",)}
"""The columns whose ids each vocabulary holds."""

SIDES = {
    "events": ("users", "items"),
    "item_tags": ("items", "tags"),
    "friends": ("users", "users"),
    "follows": ("users", "users"),
    "messages": ("users", "users"),
    "groups": ("users", "group_ids"),
    "blocks": ("users", "users"),
}
"""The vocabularies of each table's two id columns."""

ATTRIBUTES = {"users": "attributes", "items": "item_attributes"}
"""For each table that has attributes, and the vocabulary of its name: their field of `Evidence`."""

_BOOKKEEPING = {"blocks", "erasures", "journals", "inherited_journals"}
"""The fields of `Evidence` from which nothing is trained or built."""

_LARGEST = 1e18
"""Numeric attributes are clipped to this, whose square still fits a float32."""


@dataclass(frozen=True)
class CodedTable:
    """A table whose two id columns are row numbers in vocabularies, with its other columns by name."""

    left: Int32
    right: Int32
    columns: Mapping[str, Array] = field(default_factory=dict)
    """Those of the schema's optional columns that are present. A missing rating is NaN.

    Weights, counts and ratings are float32 where that loses nothing, and otherwise float64.

    An event's `type` is a row of `Evidence.event_types`. A person's may be `NOBODY`, if they give none or the
    data lacks the word, so their events also have `type_role`: the `Role` that the word gives.
    """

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
        return _widened(self.columns.get("weight", self.columns.get("count")))

    @property
    def rating(self) -> Float64 | None:
        return _widened(self.columns.get("rating"))

    def narrowed(self) -> Self:
        """The same rows, with float32 for each column of floats that it holds exactly."""
        return replace(self, columns={name: _narrowed(column) for name, column in self.columns.items()})

    def where(self, rows: Array | slice) -> Self:
        """Some of the rows, by a mask, row numbers or a slice."""
        return type(self)(self.left[rows], self.right[rows], {n: c[rows] for n, c in self.columns.items()})

    def kept(self, marked: Bool) -> Self:
        """The marked rows: this very table, if that is all of them."""
        return self if marked.all() else self.where(marked)

    def without_columns(self) -> Self:
        """The pairs of ids alone."""
        return type(self)(self.left, self.right)

    def for_kernels(self) -> Self:
        """The same rows in writable arrays. For those of Polars, numba would compile each kernel again."""
        arrays = self.left, self.right, *self.columns.values()
        left, right, *others = (one if one.flags.carray else one.copy() for one in arrays)
        return type(self)(left, right, dict(zip(self.columns, others, strict=True)))

    def standing(self, roles: UInt8) -> UInt8:
        """These events' roles once a user's likes and dislikes of one item are settled. Losers are ignored.

        The later wins, and at one instant the dislike. But only another rating overturns a low rating.
        """
        if not (dislikes := roles == Role.NEGATIVE.value).any():
            return roles
        events, overruled = self.for_kernels(), np.zeros(len(roles), bool)
        times = np.zeros(len(roles), np.int64) if events.time is None else events.time
        rated = (
            ~np.isnan(events.columns["rating"]) if "rating" in events.columns else np.zeros(len(roles), bool)
        )
        likes = roles <= Role.POSITIVE.value
        mark_overruled(events.left, events.right, times, likes, dislikes, rated, overruled)
        return np.where(overruled, np.uint8(Role.IGNORED), roles)

    def without_column(self, name: str) -> Self:
        return replace(self, columns={other: c for other, c in self.columns.items() if other != name})

    def renumbered(self, left_places: Int32 | None, right_places: Int32 | None) -> Self:
        """The same rows in other vocabularies, given the new row of each old id, or None if it stays."""
        if left_places is None and right_places is None:
            return self
        left = self.left if left_places is None else left_places[self.left]
        return replace(
            self, left=left, right=self.right if right_places is None else right_places[self.right]
        )

    def turned(self) -> Self:
        """Each link in the other direction."""
        return replace(self, left=self.right, right=self.left)

    def both_ways(self) -> Self:
        """Each link in both directions."""
        columns = {name: np.tile(column, 2) for name, column in self.columns.items()}
        return type(self)(np.r_[self.left, self.right], np.r_[self.right, self.left], columns)

    def lasts(self) -> Bool:
        """Mark the latest row of each pair of ids, where rows are sorted by their ids and time."""
        return run_ends(self.left) | run_ends(self.right)

    def pair_numbers(self) -> Int64:
        """For each row, the number of its pair of ids, counting in the table's order."""
        lasts = self.lasts()
        return np.asarray(np.cumsum(lasts) - lasts)

    def fits(self, left: Vocabulary, right: Vocabulary) -> bool:
        """Whether the columns are alike in length, and the ids lie within these vocabularies."""
        aligned = all(column.shape == self.left.shape for column in (self.right, *self.columns.values()))
        return aligned and within(self.left, len(left)) and within(self.right, len(right))


@dataclass(frozen=True)
class Attribute:
    """One value per user or item: a number, or the row of a category. NaN is missing."""

    name: str
    values: Array
    """Float32, but float64 for the numbers of items, which rules compare exactly."""

    categories: Vocabulary | None
    is_date: bool = False
    """Whether an item's numbers are days since 1970."""

    @property
    def kind(self) -> Kind:
        return "date" if self.is_date else "numeric" if self.categories is None else "categorical"


@dataclass(frozen=True)
class Evidence:
    """All that a model knows: vocabularies of ids, and tables that refer to their rows.

    A table that the data lacks is None. `SIDES` says which vocabularies each table refers to.
    """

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
    event_types: Vocabulary = field(default_factory=Vocabulary.empty)  # Empty if events have no types.
    feedback: Feedback = field(default_factory=Feedback)
    item_attributes: tuple[Attribute, ...] = ()
    published: Float64 | None = None  # One per item, in microseconds since 1970. NaN is missing.
    item_vectors: Float32 | None = None  # (items, dimensions), with zeros for an item that has none.
    blocks: CodedTable | None = None  # As they were given. They say nothing of taste, and are no link.
    journals: Mapping[str, int] = field(default_factory=dict)  # By id, the position up to which it is folded.
    inherited_journals: Mapping[str, int] = field(default_factory=dict)
    """The same of the model that this one replaced, for each journal that it has yet to fold."""

    @classmethod
    def from_dataset(cls, data: Dataset, feedback: Feedback | None = None) -> Self:
        """Encode a data set. Cut it first, since an id that only later rows mention must not exist."""
        compact = {
            name: one for name, one in compact_tables(data).items() if one.rows.height or name == "events"
        }
        tables = {name: table.rows for name, table in compact.items()}
        parts: dict[str, Any] = {"attributes": (), **dict.fromkeys(SIDES)}
        rows: dict[tuple[str, str], Int32] = {}  # By table and column.
        for kind, wanted in (VOCABULARIES | {"event_types": ("type",)}).items():
            keys = [
                (name, c)
                for name in tables
                for c in TABLES[name].columns
                if c in wanted and c in tables[name]
            ]
            parts[kind], codes = Vocabulary.encode([compact[name].coded(column) for name, column in keys])
            rows.update(zip(keys, codes, strict=True))
        for name in SIDES.keys() & tables.keys():
            left, right = (rows[name, column] for column in TABLES[name].required)
            others = tables[name].drop(TABLES[name].required)
            columns = {one.name: rows[name, "type"] if one.name == "type" else _copied(one) for one in others}
            parts[name] = CodedTable(left, right, columns)
        ratings = parts["events"].columns.get("rating")
        parts["feedback"] = (feedback or Feedback()).settled(data.sources["events"], ratings)
        if "users" in tables:
            parts["attributes"] = _attributes(tables["users"], rows["users", "user_id"], len(parts["users"]))
        if "items" in tables:
            parts |= _item_parts(tables["items"], rows["items", "item_id"], len(parts["items"]))
        if "item_vectors" in tables:
            vectors, item_rows = tables["item_vectors"]["vector"].to_numpy(), rows["item_vectors", "item_id"]
            parts["item_vectors"] = take(vectors, places_of(item_rows, len(parts["items"])), 0)
        steps = {name: source.time_step for name, source in data.sources.items() if source.time_step > 1}
        return cls(**parts, titles=_titles(tables.get("items"), parts["items"]), time_steps=steps)

    def roles(self, events: CodedTable) -> UInt8:
        """The `Role` of each of these events, which may be the data's own or people's. Do not write to it."""
        return self._own_roles if events is self.events else self._roles(events)

    def standing_roles(self, events: CodedTable) -> UInt8:
        """The roles that stand: see `CodedTable.standing`. Do not write to it."""
        return self._own_standing_roles if events is self.events else events.standing(self._roles(events))

    def _roles(self, events: CodedTable) -> UInt8:
        if "type_role" in events.columns:
            by_type = events.columns["type_role"]
        elif "type" in events.columns:
            by_type = self._type_roles[events.columns["type"]]
        else:
            by_type = np.full(len(events.left), Role.GOAL.value, np.uint8)
        return self.feedback.roles(by_type, events.columns.get("weight"), events.columns.get("rating"))

    @cached
    def _own_roles(self) -> UInt8:
        return self._roles(self.events)

    @cached
    def _own_standing_roles(self) -> UInt8:
        return self.events.standing(self._own_roles)

    @cached_property
    def _type_roles(self) -> UInt8:
        return self.feedback.type_roles(self.event_types.series)

    def makes_seen(self, events: CodedTable | None = None) -> Bool:
        """Which events, by default the data's own, make their item count as seen: goals and negative ones."""
        roles = self.roles(events or self.events)
        return np.asarray((roles == Role.GOAL.value) | (roles == Role.NEGATIVE.value))

    def is_positive(self) -> Bool:
        """Which events make up users' histories: goals, and other positive ones."""
        return self.standing_roles(self.events) <= Role.POSITIVE.value

    def positive_events(self) -> CodedTable:
        return self.events.kept(self.is_positive())

    def before(self, instant: int) -> Self:
        """The same users and items, with only the rows from before the instant."""
        dated = {name: t.kept(t.time < instant) for name, t in self.tables.items() if t.time is not None}
        return self.with_parts(dated)

    @property
    def tables(self) -> dict[str, CodedTable]:
        """The coded tables that are present, by name."""
        return {name: table for name in SIDES if (table := getattr(self, name))}

    @property
    def row_count(self) -> int:
        return sum(len(table.left) for table in self.tables.values())

    def differs_in_substance(self, earlier: "Evidence") -> bool:
        """Whether a part that caches are built from is another object than in `earlier`."""
        names = {one.name for one in fields(self)} - _BOOKKEEPING
        return any(getattr(self, name) is not getattr(earlier, name) for name in names)

    @property
    def given_titles(self) -> pl.Series:
        """The titles, with empty ones where the id only stands in."""
        titles = self.titles.series
        return titles.set(titles == self.items.series, "")

    def described_items(self) -> Bool:
        """Which items have a title, an attribute, a date, a vector or a tag."""
        described = np.diff(self.titles.starts) > 0
        for values in *(one.values for one in self.item_attributes), self.published:
            described |= False if values is None else ~np.isnan(values)
        described |= False if self.item_vectors is None else self.item_vectors.any(axis=1)
        described[(self.item_tags or CodedTable.empty()).left] = True
        return described

    def published_now(self, items: Bool, as_of: int | None) -> Self:
        """A copy in which these items were published at `as_of`, or without one, a day after all others."""
        published = np.full(len(items), np.nan) if self.published is None else self.published
        now = as_of or np.nanmax(published, initial=0) + RESOLUTIONS["1d"]
        return replace(self, published=np.where(items, now, published))

    def inheriting(self, positions: Mapping[str, int]) -> Self:
        """The evidence of a model that replaces one with these positions in journals."""
        known = {**self.inherited_journals, **positions}
        inherited = {name: position for name, position in known.items() if name not in self.journals}
        return self.with_changes({"inherited_journals": inherited})

    def with_parts(self, parts: Mapping[str, Any]) -> Self:
        """A copy with some fields replaced, by name."""
        return replace(self, **parts)

    def with_changes(self, parts: Mapping[str, Any]) -> Self:
        """As `with_parts`, but a part that equals its field leaves it be. With no other, it is not a copy."""
        changed = {name: part for name, part in parts.items() if not _same(part, getattr(self, name))}
        return self.with_parts(changed) if changed else self

    def with_changes_from(self, other: "Evidence") -> Self:
        """The other evidence, with our own object for each part that is equal, and ourselves if all are."""
        return self.with_changes({one.name: getattr(other, one.name) for one in fields(other)})

    def check(self) -> None:
        for name, table in self.tables.items():
            require(table.fits(*(getattr(self, side) for side in SIDES[name])), "tables")
        require(within(self.events.columns.get("type", np.empty(0)), len(self.event_types)), "event types")
        require(len(self.titles) == len(self.items), "titles")
        require(self.published is None or self.published.shape == (len(self.items),), "dates of items")
        require(self.item_vectors is None or self.item_vectors.shape[:-1] == (len(self.items),), "vectors")
        for kind, name in ATTRIBUTES.items():
            for one in getattr(self, name):
                known = one.values[~np.isnan(one.values)]
                require(one.values.shape == (len(getattr(self, kind)),), "attributes")
                require(one.categories is None or within(known, len(one.categories)), "categories")


def attribute_values(column: pl.Series, categories: Vocabulary | None, *, exact: bool = False) -> Array:
    """A clean column as `Attribute.values`. A category that is not listed is missing."""
    if categories is None:
        numbers = column.to_physical() / RESOLUTIONS["1d"] if column.dtype == pl.Datetime else column
        return numbers.clip(-_LARGEST, _LARGEST).cast(pl.Float64 if exact else pl.Float32).to_numpy()
    rows = categories.rows(column)
    return np.where(rows == NOBODY, np.nan, rows).astype(np.float32)


def _same(one: object, other: object) -> bool:
    """Whether two records hold the same values."""
    if one is other:
        return True
    (outline, arrays), (other_outline, others) = flatten(one), flatten(other)
    alike = outline == other_outline and all(arrays[name].shape == others[name].shape for name in arrays)
    return alike and all(np.array_equal(arrays[name], others[name], equal_nan=True) for name in arrays)


def _copied(column: pl.Series) -> Array:
    """A clean column of numbers or times, in NumPy's memory, so that the table's can be given back."""
    values = column.to_physical().to_numpy()
    return values.copy() if (narrow := _narrowed(values)) is values else narrow


def _narrowed(values: Array) -> Array:
    if values.dtype != np.float64:
        return values
    narrow = values.astype(np.float32)
    return narrow if ((narrow == values) | np.isnan(narrow)).all() else values


def _widened(values: Array | None) -> Float64 | None:
    return None if values is None else values.astype(np.float64, copy=False)


def _titles(table: pl.DataFrame | None, items: Vocabulary) -> Texts:
    titles = pl.repeat("", len(items), eager=True)
    if table is not None and "title" in table:
        titles = titles.scatter(items.rows(table["item_id"]), table["title"].fill_null(""))
    return Texts.from_series(titles)


def _item_parts(table: pl.DataFrame, rows: Int32, count: int) -> dict[str, Any]:
    """The attributes and dates in the items table, for all `count` items."""
    attributes = _attributes(table.drop(TABLES["items"].optional, strict=False), rows, count, exact=True)
    if "published_at" not in table:
        return {"item_attributes": attributes}
    dates = table["published_at"].to_physical().cast(pl.Float64).to_numpy()
    return {"item_attributes": attributes, "published": take(dates, places_of(rows, count), np.nan)}


def _attributes(
    table: pl.DataFrame, rows: Int32, count: int, *, exact: bool = False
) -> tuple[Attribute, ...]:
    """The columns of a table after its ids, each with a value for all `count` users or items."""
    attributes = []
    for column in table.get_columns()[1:]:
        categories = Vocabulary.gather(column) if column.dtype == pl.String else None
        values = take(attribute_values(column, categories, exact=exact), places_of(rows, count), np.nan)
        attributes.append(Attribute(column.name, values, categories, column.dtype == pl.Datetime))
    return tuple(attributes)


def renumbered_tables(
    tables: Mapping[str, CodedTable], places: Mapping[str, Int32 | None]
) -> dict[str, CodedTable]:
    """The tables in other vocabularies. `places` has the new row of each old id, in those that change."""
    renumbered = spread(lambda name: tables[name].renumbered(*map(places.get, SIDES[name])), tables)
    return dict(zip(tables, renumbered, strict=True))


def narrowed_attribute(attribute: Attribute, rows: Array) -> Attribute:
    """The attribute for these users or items alone, with only the categories that they have."""
    values = attribute.values[rows]
    if attribute.categories is None:
        return replace(attribute, values=values)
    known = ~np.isnan(values)
    categories, values[known] = narrowed_words(attribute.categories, values[known].astype(np.int32))
    return Attribute(attribute.name, values, categories)


def narrowed_words(words: Vocabulary, rows: Int32) -> tuple[Vocabulary, Int32]:
    """Only the words that are in these rows, and the rows among those."""
    used = np.zeros(len(words), bool)
    used[rows] = True
    if used.all():
        return words, rows
    return Vocabulary.from_series(words.series.filter(used)), places_of(np.flatnonzero(used), len(used))[rows]
