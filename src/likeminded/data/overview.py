"""A look at a data set before fitting: what was read, who has which evidence, and what looks wrong."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
import polars.selectors as cs

from likeminded.core import display
from likeminded.core.arrays import Array, column_sizes, row_sizes
from likeminded.core.errors import DataError, argument, counted, listed
from likeminded.core.threads import core_count, using
from likeminded.data.dataset import Dataset, compact_tables
from likeminded.data.evidence import Attribute, Evidence
from likeminded.data.feedback import Feedback, Role
from likeminded.data.periods import Instant, Periods, Span, cut
from likeminded.data.suggestion import suggested_settings
from likeminded.data.user_matrices import Basis, UserMatrices, as_matrix
from likeminded.data.vocabulary import Vocabulary
from likeminded.io.attributes import Kind
from likeminded.io.cleaning import unrelated_tables
from likeminded.io.files import Readers
from likeminded.io.raw import ColumnsError, RawTable
from likeminded.io.schema import LOGS, TABLES
from likeminded.io.times import INSTANT

T = TypeVar("T")
Sizes = dict[str, tuple[Array, Vocabulary]]
"""By names such as "items per user": a count for each id, and the ids."""

_FEW_ACTIVE = 100
_GIANT = 100
"""Nothing smaller than this is called a giant group, a hub or a bot."""


@dataclass(frozen=True, repr=False)
class Overview:
    """What `check` found. A part is empty where `problems` keep it from being worked out."""

    tables: pl.DataFrame = field(default_factory=pl.DataFrame)
    """One row per table: its file, rows read and kept, encoding, and the format and range of its times."""

    values: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The count, least, median and greatest of weights, ratings and message counts."""

    problems: tuple[str, ...] = ()
    """All that would stop a fit."""

    notes: tuple[str, ...] = ()
    """What reading merged, dropped or left out."""

    warnings: tuple[str, ...] = ()
    """What looks wrong, but would not stop a fit."""

    feedback: pl.DataFrame = field(default_factory=pl.DataFrame)
    """How many events are read in each way, by their type, and by any rating or weight that decides."""

    periods: str = ""
    """The time cut, the window and the past."""

    basis: pl.DataFrame = field(default_factory=pl.DataFrame)
    """How many users have each `basis`."""

    coverage: pl.DataFrame = field(default_factory=pl.DataFrame)
    """For each other table: the share of the users or items with events that it describes, and of events."""

    sizes: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Items per user, members per group and the like: how many have any, the median, and the most."""

    attributes: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Each attribute's kind, how many users have it, and its number of distinct values."""

    item_attributes: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The same for the attributes of items."""

    suggested_settings: str = ""
    """If some columns could not be matched, the text of a `likeminded.toml` with guesses, to be edited."""

    def to_dict(self) -> dict[str, Any]:
        """What `check --json` prints: `ok`, which is true without problems, and every field by its name.

        A frame is a list of rows, each a dict. Times are ISO 8601 text.
        """
        document: dict[str, Any] = {"ok": not self.problems}
        for name in (one.name for one in fields(self)):
            if isinstance(part := getattr(self, name), pl.DataFrame):
                part = json.loads(part.with_columns(cs.datetime().dt.to_string("%FT%T%.fZ")).write_json())
            document[name] = list(part) if isinstance(part, tuple) else part
        return document

    def sections(self) -> dict[str, pl.DataFrame]:
        """The frames that have rows, as people read them, by their headings."""
        times, floats = cs.matches("^times$") | cs.datetime(), cs.float()
        percents = (floats * 100).round(1).cast(pl.String) + "%"
        sections = {
            "Tables": self.tables.drop(times),
            "Times": self.tables.select(cs.matches("^table$"), times).drop_nulls(cs.datetime()),
            "Values": self.values.with_columns(floats.round(3).cast(pl.String).str.strip_suffix(".0")),
            "How events are read": self.feedback.fill_null("-"),
            f"Users by basis ({self.periods})": self.basis,
            "Coverage of the users and items that have events": self.coverage.with_columns(percents),
            "Sizes": self.sizes,
            "Attributes": self.attributes,
            "Attributes of items": self.item_attributes,
        }
        return {heading: frame for heading, frame in sections.items() if frame.height}

    def __repr__(self) -> str:
        found = f"{counted(len(self.problems), 'problem')}, {counted(len(self.warnings), 'warning')}"
        return f"<Overview of {counted(self.tables.height, 'table')}: {found}>"

    def _repr_html_(self) -> str:
        return display.notebook_html(
            repr(self).strip("<>"),
            display.sentences([*(f"Problem: {one}" for one in self.problems), *self.warnings]),
            *(display.table(frame, heading) for heading, frame in self.sections().items()),
            display.sentences(self.notes, folded_under="Notes"),
        )


class _Readable(Dataset):
    """Those tables of a folder that can be read, and the problems of the others."""

    problems: tuple[str, ...] = ()

    def _add(self, name: str, read: Callable[[], RawTable], kinds: Mapping[str, Kind] | None = None) -> None:
        self._noting(name, partial(super()._add, name, read, kinds))

    def _noting(self, name: str, work: Callable[[], T]) -> T:
        try:
            return work()
        except ColumnsError as error:
            self.unmatched[name] = ColumnsError(
                error.header, **error.offers
            )  # Its traceback keeps the cells.
            raise

    def _load(self, readers: Readers) -> None:
        self.unmatched: dict[str, ColumnsError] = {}
        try:
            # The erased table is not added.
            reads = {name: partial(self._noting, name, read) for name, read in readers.by_table.items()}
            super()._load(readers._replace(by_table=reads))
        except DataError as error:
            problems = list(error.problems)
            # A table of users that failed might have joined two others, but cannot mend a table of items.
            for column in "user_id", "item_id":
                kin = {name for name in readers.by_table if column in TABLES[name].required}
                if kin <= self._tables.keys():
                    tables = {name: table for name, table in self._tables.items() if name in kin}
                    problems += unrelated_tables(tables, self.sources)
            self.problems = tuple(dict.fromkeys(problems))


def check(
    data: Dataset | str | os.PathLike[str],
    *,
    goal: str | Iterable[str] | None = None,
    as_of: Instant | None = None,
    window: Span | None = None,
    past: Span | None = None,
) -> Overview:
    """Describe the data as `LikeMinded.fit` would see it with the same settings.

    Args:
        data: A `Dataset`, a folder or one file of events. What can be read is described, and the rest is
            listed under `problems`.
        goal: The type of event that lists should lead to, or several. By default, every positive type.
        as_of: Use only what is strictly before this time. By default, everything.
        window: The span before `as_of` that counts as recent. By default it is chosen from the data.
        past: The span before the window. By default, 30 windows.

    Returns:
        The frames `tables`, `values`, `feedback`, `basis`, `coverage`, `sizes`, `attributes` and
        `item_attributes`; the sentences `problems`, `warnings` and `notes`; and `periods`, as text.
        Where columns cannot be matched, `suggested_settings` is a `likeminded.toml` that is ready to edit.
        Its `to_dict()` gives all of them as plain data, for JSON.

    Example:
        >>> overview = lm.check("export", window="7d")
        >>> overview.problems, overview.periods
        ((), 'as of 2025-03-01T00:00:00Z; window 7 days, past 210 days')
        >>> overview.to_dict()["ok"]
        True
    """
    asked, feedback = Periods.parse(as_of, window, past), Feedback.parse(goal)
    problems, suggested = tuple[str, ...](), ""
    if not isinstance(data, Dataset):
        path, data = Path(data), _Readable.read(data)
        problems = data.problems
        suggested = suggested_settings(path, data.unmatched) if data.unmatched else ""
    read = Overview(
        tables=_tables(data),
        values=_values(data),
        problems=problems,
        notes=data.notes,
        suggested_settings=suggested,
    )
    if "events" not in compact_tables(data):
        return read
    try:
        evidence, periods = cut(data, asked, feedback)
    except DataError as error:
        readings = _readings(Evidence.from_dataset(data, feedback))
        return replace(read, feedback=readings, problems=(*problems, *error.problems))
    with using(core_count()):
        all_users = UserMatrices.build(evidence, periods)
    coverage, sizes = _coverage(evidence, all_users), _sizes(evidence, all_users)
    readings = _readings(evidence)
    return replace(
        read,
        feedback=readings,
        warnings=(
            *_doubtful_readings(evidence, readings),
            *_gaps(data, all_users, periods, coverage),
            *_giants(evidence, sizes),
        ),
        periods=str(periods),
        basis=basis_counts(all_users),
        coverage=coverage,
        sizes=_size_table(sizes),
        attributes=_attributes(evidence.attributes, "users"),
        item_attributes=_attributes(evidence.item_attributes, "items"),
    )


def basis_counts(all_users: UserMatrices) -> pl.DataFrame:
    """A frame of how many users have each basis."""
    counts = np.bincount(all_users.basis, minlength=Basis.UNKNOWN)
    return pl.DataFrame([Basis.words(np.arange(len(counts))), pl.Series("users", counts)])


def _tables(data: Dataset) -> pl.DataFrame:
    rows = []
    for name, compact in compact_tables(data).items():
        table = compact.rows
        read = data.sources[name]
        dated = isinstance(table.schema.get("time"), pl.Datetime)
        span = (table["time"].min(), table["time"].max()) if dated else (None, None)
        rows.append((name, read.name, read.rows, table.height, read.encoding, read.time_format, *span))
    schema = {"table": str, "file": str, "rows_read": int, "rows_kept": int, "encoding": str, "times": str}
    return pl.DataFrame(rows, {**schema, "first": INSTANT, "last": INSTANT}, orient="row")


def _values(data: Dataset) -> pl.DataFrame:
    tables = compact_tables(data)
    rows = [
        (name, column.name, column.count(), column.min(), column.median(), column.max())
        for name in LOGS
        if name in tables
        for column in tables[name].rows
        # An absent weight is 1 in every row, which is no news.
        if column.dtype == pl.Float64 and (column != 1).any()
    ]
    schema = {"table": str, "column": str, "rows": int, "least": float, "median": float, "greatest": float}
    return pl.DataFrame(rows, schema, orient="row")


def _readings(evidence: Evidence) -> pl.DataFrame:
    """`Overview.feedback`. It has no rows where no type, rating or weight has a say."""
    events, scale = evidence.events, evidence.feedback.rating_scale
    roles = evidence.roles(events)
    by_type = evidence.roles(events.without_column("rating").without_column("weight"))
    ignored, ratings = Role.IGNORED.value, events.rating
    causes = {"weight 0": (roles == ignored) & (by_type != ignored)}
    if scale and ratings is not None:
        middle, can_decide = sum(scale) / 2, by_type < Role.NEGATIVE.value
        place = f"{middle:g} on {scale[0]:g} to {scale[1]:g}"
        causes[f"rated below {place}"] = can_decide & (ratings < middle)
        causes[f"rated at least {place}"] = can_decide & (ratings >= middle)
    first_cause = np.select(list(causes.values()), list(np.arange(len(causes), dtype=np.uint8) + 1), 0)
    types = events.columns.get("type", np.zeros(len(roles), np.int32))
    counts = pl.DataFrame({"role": roles, "type": types, "cause": first_cause}).group_by(pl.all()).len()
    words = [word or None for word in evidence.event_types.series] or [None]
    rows = [
        (words[word], [None, *causes][cause], Role(role).name.lower(), count)
        for role, word, cause, count in sorted(counts.rows())
    ]
    rows = rows if any(word or cause for word, cause, *_ in rows) else []
    return pl.DataFrame(rows, {"type": str, "because": str, "read_as": str, "events": int}, orient="row")


def _doubtful_readings(evidence: Evidence, readings: pl.DataFrame) -> Iterator[str]:
    """Warnings of unknown types and scales, and of ratings or weights that overrule most events of a type."""
    if len(unknown := readings.filter(read_as="neutral")["type"].unique(maintain_order=True)):
        yield f"Neutral, and so never a goal: {listed(unknown)}. Settle each under [events.types]."
    ratings = evidence.events.rating
    if ratings is not None and not np.isnan(ratings).all() and not evidence.feedback.rating_scale:
        yield f"No usual scale holds a rating of {np.nanmax(ratings):g}, so none is low. Set rating_scale."
    most = readings.filter(pl.col("events") > pl.col("events").sum().over("type") / 2)
    for word, because, read_as, _ in most.drop_nulls("because").iter_rows():
        if read_as in ("negative", "ignored"):
            fix = (
                "Check rating_scale."
                if read_as == "negative"
                else "Give a weight to those that should count."
            )
            yield f"Most {listed([word]) + ' ' if word else ''}events are {read_as} ({because}). {fix}"


def _sizes(evidence: Evidence, all_users: UserMatrices) -> Sizes:
    users, items = evidence.users, evidence.items
    pairs = evidence.events.without_columns().where(evidence.events.lasts())
    tagged = as_matrix(evidence.item_tags, len(items), len(evidence.tags))
    return {
        "items per user": (np.bincount(pairs.left, minlength=len(users)), users),
        "users per item": (np.bincount(pairs.right, minlength=len(items)), items),
        "tags per item": (row_sizes(tagged), items),
        "items per tag": (column_sizes(tagged), evidence.tags),
        "links to a user": (column_sizes(all_users.friends), users),
        "members per group": (column_sizes(all_users.groups), evidence.group_ids),
    }


def _size_table(sizes: Sizes) -> pl.DataFrame:
    rows = [
        (name, len(some), int(np.median(some)), some.max(), ids.texts(all_.argmax(0, keepdims=True))[0])
        for name, (all_, ids) in sizes.items()
        if len(some := all_[all_ > 0])
    ]
    return pl.DataFrame(rows, {"size": str, "ids": int, "median": int, "most": int, "of": str}, orient="row")


def _coverage(evidence: Evidence, all_users: UserMatrices) -> pl.DataFrame:
    """`Overview.coverage`: how far the ids of each other table are those that have events."""
    sides = {"users": evidence.events.left, "items": evidence.events.right}
    events = {kind: np.bincount(rows, minlength=len(getattr(evidence, kind))) for kind, rows in sides.items()}
    named: list[tuple[str, str, Array]] = []
    if evidence.item_tags is not None:
        named.append(("item_tags", "items", evidence.item_tags.left))
    if len(described := np.flatnonzero(evidence.described_items())):
        named.append(("items", "items", described))
    if evidence.item_vectors is not None:
        named.append(("item_vectors", "items", np.flatnonzero(evidence.item_vectors.any(axis=1))))
    if evidence.attributes:
        named.append(("users", "users", np.flatnonzero(~np.isnan(all_users.attributes).all(axis=1))))
    for name in ("friends", "follows", "messages"):
        if (links := getattr(evidence, name)) is not None:
            named.append((name, "users", np.r_[links.left, links.right]))
    if evidence.groups is not None:
        named.append(("groups", "users", evidence.groups.left))
    rows = []
    for name, kind, mentions in named:
        theirs = events[kind][np.flatnonzero(np.bincount(mentions))]
        shared = np.count_nonzero(theirs)
        shares = shared / np.count_nonzero(events[kind]), theirs.sum() / events[kind].sum()
        rows.append((name, kind, len(theirs), shared, *shares))
    schema = {"table": str, "describes": str, "ids": int, "with_events": int}
    return pl.DataFrame(rows, {**schema, "coverage": float, "of_events": float}, orient="row")


def _attributes(attributes: Iterable[Attribute], owners: str) -> pl.DataFrame:
    rows = []
    for attribute in attributes:
        known = attribute.values[~np.isnan(attribute.values)]
        kind = {"numeric": "number", "categorical": "category", "date": "date"}[attribute.kind]
        rows.append((attribute.name, kind, len(known), len(np.unique(known))))
    return pl.DataFrame(rows, {"attribute": str, "kind": str, owners: int, "values": int}, orient="row")


def _gaps(data: Dataset, all_users: UserMatrices, periods: Periods, coverage: pl.DataFrame) -> Iterator[str]:
    """Warnings of too little evidence: few active users, few tags, or ids that seldom match."""
    if (active := all_users.active.sum()) < _FEW_ACTIVE:
        fix = f" Try a longer {argument('window')} or an earlier {argument('as_of')}."
        advice = "" if periods.window is None else fix
        yield f"Only {active} of {len(all_users):,} users are active: that is little to learn from.{advice}"
    if "item_tags" not in compact_tables(data) and not getattr(data, "problems", ()):
        yield "There is no item_tags table, so users are alike only by the items that they share."
    unmatched = coverage.filter(pl.col("with_events") < pl.col("ids") / 10, pl.col("coverage") < 0.1)
    for name in unmatched["table"]:
        yield f"Few ids in {name} match those in events. Check that both use the same numbering."
    for share in coverage.filter(pl.col("table") == "item_tags", pl.col("of_events") < 0.5)["of_events"]:
        by_item = argument("profile", "item")
        yield f"Only {share:.0%} of the events are of a tagged item. Only {by_item} counts the others."


def _giants(evidence: Evidence, sizes: Sizes) -> Iterator[str]:
    """Warnings of giant groups, hubs and bots."""
    users, (viewed, _) = len(evidence.users), sizes["items per user"]
    if named := _largest(*sizes["members per group"], users / 2, "members"):
        yield f"Groups that hold over half of all users say little about taste: {named}."
    if named := _largest(*sizes["links to a user"], users / 4, "links"):
        yield f"Over a quarter of all users link to: {named}."
    plausible = min(100 * max(np.median(viewed[viewed > 0]), 10), 0.8 * len(evidence.items))
    if named := _largest(*sizes["items per user"], plausible, "items"):
        yield f"Possible bots, which saw far more items than others, or nearly all: {named}."


def _largest(sizes: Array, ids: Vocabulary, limit: float, unit: str) -> str:
    """The three largest ids above the limit as text, with a count of the rest. Empty if there are none."""
    over = np.flatnonzero(sizes > max(limit, _GIANT))
    first = over[np.argsort(-sizes[over], kind="stable")[:3]]
    pairs = zip(ids.texts(first), sizes[first], strict=True)
    named = ", ".join(f"{name!r} ({size:,} {unit})" for name, size in pairs)
    return named + (f" and {len(over) - len(first):,} more" if len(over) > len(first) else "")
