"""Someone who is not in the data, described by the caller."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from likeminded.core.arrays import NOBODY, Array, Float32
from likeminded.core.errors import DataError, UsageError, listed
from likeminded.core.process import refuse_if_forked
from likeminded.data.evidence import CodedTable, Evidence, Vocabulary, attribute_values
from likeminded.data.feedback import UNTYPED, Role
from likeminded.data.periods import Periods
from likeminded.data.user_matrices import UserRecords
from likeminded.io.attributes import clean_attribute
from likeminded.io.cleaning import clean_ids, clean_rows
from likeminded.io.frames import Frame, read_frame, series_of
from likeminded.io.schema import TABLES, Table, attribute_name, frame_settings, plain_name

Fact: TypeAlias = str | float | date | Iterable[Any] | Frame | None
"""What a keyword of `Person` takes: an id or an attribute's value, ids, a mapping, or rows."""

_TABLES = {
    "events": Table("events", ("item_id",), TABLES["events"].optional),
    "friends": Table("friends", ("friend_id",)),
    "follows": Table("follows", ("followee_id",)),
    "followers": Table("followers", ("user_id",)),
    "messages": Table("messages", ("other_id",), ("time", "count")),
    "groups": Table("groups", ("group_id",)),
}


class Person:
    """Someone who is not in the data, such as a user who signed up after the fit.

    A person is accepted wherever a user's id is, and changes nobody else's answers.

    Args:
        user_id: A label for the results, which no user may have. By default `person-1`, `person-2` and so on.
        **evidence: `friends`, `follows`, `followers`, `groups`, `messages` and `events` each take ids: of
            users, groups or items. The last two also take a mapping from id to count or weight, or rows as in
            their tables but without `user_id`, as a frame or a list of dicts. Events without a time are
            recent, and those without a type are goals. Any other keyword is an attribute, such as `age=24`.

    Example:
        >>> noa = lm.Person(user_id="noa", age=24, friends=["u2", "u7"], events={"v1": 3})
        >>> model.recommend(noa, k=2)["user_id"].to_list()
        ['noa', 'noa']
    """

    def __init__(self, /, user_id: str | int | None = None, **evidence: Fact) -> None:
        refuse_if_forked()
        self.user_id: str | None = None if user_id is None else clean_ids([user_id], "user_id").item()
        given = {_canonical_name(name): value for name, value in evidence.items() if value is not None}
        tables = {name: _clean(given[name], table) for name, table in _TABLES.items() if name in given}
        self.tables = {name: table for name, table in tables.items() if table.height}
        self.attributes = {name: value for name, value in given.items() if name not in _TABLES}

    def __repr__(self) -> str:
        parts = [f"{name}={value!r}" for name, value in self.attributes.items()]
        parts += [f"{table.height} {name}" for name, table in self.tables.items()]
        return f"<Person {', '.join(parts)}>"


def records_of(people: Sequence[Person], evidence: Evidence, periods: Periods) -> UserRecords:
    """The people's rows, built as those of known users are. Ids unknown to the data are passed over."""
    now = periods.as_of or 0
    # The message features look at the span before the window, so that is where undated messages go.
    times = {"events": now, "messages": now - (periods.window or 0) - 1}
    tables = {name: _coded_table(people, name, evidence, times.get(name, 0)) for name in _TABLES}
    attributes = np.array([_attributes(person, evidence) for person in people], np.float32)
    user_rows = np.full(len(people), NOBODY, np.int32)
    return UserRecords(user_rows=user_rows, attributes=attributes.reshape(len(people), -1), **tables)


def unmatched(person: Person, evidence: Evidence) -> Iterator[str]:
    """A phrase for each part of the description that names what the data does not know."""
    for name, table in person.tables.items():
        ids = table.to_series().unique(maintain_order=True)
        if len(lost := ids.filter(_vocabulary(evidence, name).rows(ids) == NOBODY)):
            yield f"{len(lost):,} of {len(ids):,} {name} ({listed(lost.head(3))})"
    events, feedback = person.tables.get("events", pl.DataFrame()), evidence.feedback
    words = set(events.get_column("type", default=pl.Series(dtype=pl.String))) - set(
        evidence.event_types.series
    )
    if unknown := [word for word, role in feedback.role_names(sorted(words)).items() if role == "neutral"]:
        yield f"types of event ({listed(unknown)})"
    if "rating" in events and events["rating"].count() and not (feedback.rating_scale or feedback.all_goals):
        yield "ratings, since the model has no rating_scale"
    for attribute, value in zip(evidence.attributes, _attributes(person, evidence), strict=True):
        if attribute.name in person.attributes and np.isnan(value):
            yield f"{attribute.name} {person.attributes[attribute.name]!r}"


def _vocabulary(evidence: Evidence, table: str) -> Vocabulary:
    """The ids that the first column of a person's table refers to."""
    return {"events": evidence.items, "groups": evidence.group_ids}.get(table, evidence.users)


def _canonical_name(name: str) -> str:
    """A keyword as the users table would name the column: `Sex` is `gender`."""
    is_gender = any(plain_name(name) in rank for rank in TABLES["users"].spellings("gender"))
    return "gender" if is_gender else attribute_name(name)


def _clean(given: Any, table: Table) -> pl.DataFrame:
    """One of a person's tables, from ids, a mapping, a list of dicts or a frame."""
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


def _coded_table(people: Sequence[Person], name: str, evidence: Evidence, time: int) -> CodedTable | None:
    """The people's rows of one table, merged by key, or None if nobody gave it.

    On the left is a person's place in `people`. Rows without a time get `time`.
    """
    defaults: dict[str, Any] = {"time": time, "type": pl.lit(UNTYPED), "weight": 1.0, "rating": np.nan}
    parts = []
    for place, person in enumerate(people):
        if name in person.tables:
            table = person.tables[name].rename({"count": "weight"}, strict=False)
            given = {column: table[column].to_physical() for column in defaults if column in table}
            right = _vocabulary(evidence, name).rows(table.to_series())
            parts.append(pl.DataFrame({"right": right}).with_columns(left=place, **defaults | given))
    if not parts:
        return None
    keys = ["left", "right", "time", "type"]
    rows = pl.concat(parts, how="vertical_relaxed").filter(pl.col("right") != NOBODY).sort(pl.all())
    rows = rows.group_by(keys).agg(pl.sum("weight"), pl.mean("rating")).sort(keys).cast({"time": pl.Int64})
    columns = {column.name: column.to_numpy() for column in rows.drop("type")}
    if name == "events":
        columns |= _type_columns(rows["type"], evidence)
    return CodedTable(columns.pop("left"), columns.pop("right"), columns)


def _type_columns(words: pl.Series, evidence: Evidence) -> dict[str, Array]:
    """The `type` and `type_role` of people's events. A word counts even if the data lacks it."""
    roles = evidence.feedback.type_roles(texts := words.to_list())
    roles[[text == UNTYPED for text in texts]] = Role.GOAL
    types = {"type": evidence.event_types.rows(words)} if len(evidence.event_types) else {}
    return {**types, "type_role": roles}


def _attributes(person: Person, evidence: Evidence) -> Float32:
    """A person's value for each of the data's attributes, as in `Attribute.values`."""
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
            if complaints := [fault.complaint for fault in cleaned.faults if fault.rows.any()]:
                raise DataError(*(f"A person's {attribute.name}, {cells[0]!r}, {one}" for one in complaints))
            values[column] = attribute_values(cleaned.values, attribute.categories)[0]
    return values
