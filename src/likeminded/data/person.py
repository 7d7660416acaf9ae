"""Someone who is not in the data, described by the caller."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from likeminded.core.arrays import NOBODY, Float32
from likeminded.core.errors import DataError, UsageError, listed
from likeminded.core.process import refuse_if_forked
from likeminded.data.evidence import CodedTable, Evidence, Vocabulary, attribute_values
from likeminded.data.periods import Periods
from likeminded.data.user_matrices import UserRecords
from likeminded.io.attributes import clean_attribute
from likeminded.io.cleaning import clean_ids, clean_rows
from likeminded.io.frames import read_frame, series_of
from likeminded.io.schema import TABLES, Table, attribute_name, frame_settings, plain_name

_TABLES = {
    "events": Table("events", ("item_id",), ("time", "weight", "rating")),
    "friends": Table("friends", ("friend_id",)),
    "follows": Table("follows", ("followee_id",)),
    "followers": Table("followers", ("user_id",)),
    "messages": Table("messages", ("other_id",), ("time", "count")),
    "groups": Table("groups", ("group_id",)),
}


class Person:
    """Someone who signed up after the fit. Accepted wherever a user's id is.

    `friends`, `follows`, `followers`, `groups`, `messages` and `events` each take ids: of users, groups or
    items. The last two also take a mapping from id to count or weight, or rows as in their tables but without
    `user_id`, as a frame or a list of dicts. Events without a time are recent. Any other keyword is an
    attribute, such as `age=24`. `user_id` only labels the results.
    """

    def __init__(self, /, user_id: object = None, **evidence: object) -> None:
        refuse_if_forked()
        self.user_id: str | None = None if user_id is None else clean_ids([user_id], "user_id").item()
        given = {_known_as(name): value for name, value in evidence.items() if value is not None}
        tables = {name: _clean(given[name], table) for name, table in _TABLES.items() if name in given}
        self.tables = {name: table for name, table in tables.items() if table.height}
        self.attributes = {name: value for name, value in given.items() if name not in _TABLES}

    def __repr__(self) -> str:
        parts = [
            *map("{0[0]}={0[1]!r}".format, self.attributes.items()),
            *(f"{t.height} {n}" for n, t in self.tables.items()),
        ]
        return f"<Person {', '.join(parts)}>"


def records_of(people: Sequence[Person], evidence: Evidence, periods: Periods) -> UserRecords:
    """The people's rows, built as those of known users are. Ids unknown to the data are passed over."""
    now = periods.as_of or 0
    # The message features look at the span before the window, so that is where undated messages go.
    times = {"events": now, "messages": now - (periods.window or 0) - 1}
    relations = {name: _relation(people, name, _ids(evidence, name), times.get(name, 0)) for name in _TABLES}
    attributes = np.array([_attributes(person, evidence) for person in people], np.float32)
    return UserRecords(
        np.full(len(people), NOBODY, np.int32), attributes.reshape(len(people), -1), **relations
    )


def unmatched(person: Person, evidence: Evidence) -> Iterator[str]:
    """What the description names and the data does not know."""
    for name, table in person.tables.items():
        ids = table.to_series().unique(maintain_order=True)
        if len(lost := ids.filter(_ids(evidence, name).rows(ids) == NOBODY)):
            yield f"{len(lost):,} of {len(ids):,} {name} ({listed(lost.head(3))})"
    for attribute, value in zip(evidence.attributes, _attributes(person, evidence), strict=True):
        if attribute.name in person.attributes and np.isnan(value):
            yield f"{attribute.name} {person.attributes[attribute.name]!r}"


def _ids(evidence: Evidence, table: str) -> Vocabulary:
    return {"events": evidence.items, "groups": evidence.group_ids}.get(table, evidence.users)


def _known_as(name: str) -> str:
    return (
        "gender"
        if any(plain_name(name) in rank for rank in TABLES["users"].spellings("gender"))
        else attribute_name(name)
    )


def _clean(given: Any, table: Table) -> pl.DataFrame:
    key = table.required[0]
    if isinstance(given, Mapping):
        amounts = [name for name in table.optional if name in ("weight", "count")]
        given = pl.DataFrame({key: series_of(given), **{name: series_of(given.values()) for name in amounts}})
    elif isinstance(given, list | tuple) and given and all(isinstance(row, Mapping) for row in given):
        names = dict.fromkeys(name for row in given for name in row)
        given = pl.DataFrame({str(name): series_of([row.get(name) for row in given]) for name in names})
    elif not hasattr(given, "columns"):
        return clean_ids(given, table.name).to_frame(key)
    if not len(given):
        return pl.DataFrame()
    return clean_rows(read_frame(given, table, frame_settings(None)))


def _relation(people: Sequence[Person], name: str, ids: Vocabulary, time: int) -> CodedTable | None:
    defaults = {"time": time, "weight": 1.0, "rating": np.nan}
    parts = []
    for place, table in ((place, one.tables[name]) for place, one in enumerate(people) if name in one.tables):
        table = table.rename({"count": "weight"}, strict=False)
        found = {
            column: table[column].to_physical() if column in table else value
            for column, value in defaults.items()
        }
        parts.append(pl.DataFrame({"right": ids.rows(table.to_series())}).with_columns(left=place, **found))
    if not parts:
        return None
    keys = ["left", "right", "time"]
    rows = pl.concat(parts, how="vertical_relaxed").filter(pl.col("right") != NOBODY).sort(pl.all())
    rows = rows.group_by(keys).agg(pl.sum("weight"), pl.mean("rating")).sort(keys).cast({"time": pl.Int64})
    columns = {column.name: column.to_numpy() for column in rows}
    return CodedTable(columns.pop("left"), columns.pop("right"), columns)


def _attributes(person: Person, evidence: Evidence) -> Float32:
    names = [attribute.name for attribute in evidence.attributes]
    if strange := [name for name in person.attributes if name not in names]:
        raise UsageError(f"the model has no attribute {listed(strange)}. Use {', '.join([*names, *_TABLES])}")
    values = np.full(len(names), np.nan, np.float32)
    for column, attribute in enumerate(evidence.attributes):
        if attribute.name in person.attributes:
            cells = series_of([person.attributes[attribute.name]]).alias(attribute.name)
            if cells.dtype.is_nested():
                raise UsageError(f"a person's {attribute.name} is a list or a record: give one value")
            cleaned = clean_attribute(cells, attribute.kind)
            if problems := [
                f"A person's {attribute.name}, {cells[0]!r}, {fault.complaint}"
                for fault in cleaned.faults
                if fault.rows.any()
            ]:
                raise DataError(*problems)
            values[column] = attribute_values(cleaned.values, attribute.categories)[0]
    return values
