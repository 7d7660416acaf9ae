"""What is known of each user at the time cut, as matrices with a row per user."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Float64,
    Int32,
    Int64,
    Sparse,
    UInt8,
    binarize,
    canonical,
    filter_cells,
    from_rows,
    indicator,
    row_sizes,
    starts_of,
    sum_cells,
    take,
    take_rows,
    with_values,
    within,
)
from likeminded.core.errors import require
from likeminded.core.threads import cached, side_by_side, spans, spread
from likeminded.data.evidence import CodedTable, Evidence
from likeminded.data.periods import DAY, Periods

_TICKS = 1000
_EVENTS_AT_ONCE = 100_000
_YOUNGEST = 1e-9  # Added to each age, so that the newest event's cell is not zero.
_RATING_EFFECT = 0.5  # The change in log strength for each standard deviation of a user's ratings.


class Basis(IntEnum):
    """The strongest evidence about a user, strongest first."""

    RECENT = 0
    PAST = 1
    CIRCLE = 2
    ATTRIBUTES = 3
    NONE = 4
    UNKNOWN = 5

    @classmethod
    def words(cls, codes: Array) -> pl.Series:
        """The `basis` column of a result, from codes."""
        return pl.Series("basis", [basis.name.lower() for basis in cls]).gather(codes)


class History(NamedTuple):
    """The (users, items) matrices of `UserMatrices` that come from events."""

    recent: Sparse
    past: Sparse
    older: Sparse
    strengths: Sparse
    """How much the user liked the item beside their others, from its weights and latest rating: about 1."""

    ages: Sparse
    """The share of all events that came after the user's last with the item: just above 0 if undated."""


@dataclass(frozen=True)
class UserRecords:
    """Some users' rows of each table, from which their `UserMatrices` are built.

    On the left of a table is a user's place in `user_rows`, and on the right a row of the data's own ids.
    """

    user_rows: Int32
    attributes: Float32
    events: CodedTable | None
    friends: CodedTable | None
    follows: CodedTable | None
    followers: CodedTable | None
    messages: CodedTable | None
    groups: CodedTable | None

    @classmethod
    def from_evidence(cls, evidence: Evidence) -> Self:
        """The records of all users in the data."""
        count = len(evidence.users)
        attributes = np.empty((count, len(evidence.attributes)), np.float32)
        for column, attribute in enumerate(evidence.attributes):
            attributes[:, column] = attribute.values
        friends, follows, messages = evidence.friends, evidence.follows, evidence.messages
        return cls(
            user_rows=np.arange(count, dtype=np.int32),
            attributes=attributes,
            events=evidence.events,
            friends=friends and friends.both_ways(),
            follows=follows,
            followers=follows and follows.turned(),
            messages=messages and messages.both_ways(),
            groups=evidence.groups,
        )


@dataclass(frozen=True)
class UserMatrices:
    """The evidence of all users, or of a batch, with a row for each. An absent table leaves empty rows."""

    user_rows: Int32  # Who each row is: `NOBODY` for someone outside the data.
    mentioned: Bool  # In the data, or described by the caller.
    attributes: Float32  # (users, attributes), as in `Attribute.values`.
    recent: Sparse  # (users, items), in the window.
    past: Sparse  # (users, items), in the span before the window.
    older: Sparse  # (users, items), at any time before the window.
    strengths: Sparse  # (users, items) for all that was seen: see `History`.
    ages: Sparse  # Likewise.
    friends: Sparse  # (users, all users): friends and followees.
    contacts: Sparse  # (users, all users): joined by any link or message, either way.
    partners: Sparse  # (users, all users): messages either way, at any time.
    message_counts: Sparse  # The same, in the span before the window.
    message_days: Sparse  # The days of that span with a message.
    groups: Sparse  # (users, groups)
    clock: Int64  # Shared by all rows: see `clock_of`.

    @classmethod
    def build(cls, evidence: Evidence, periods: Periods) -> Self:
        """Build the matrices of all users in the data."""
        records = UserRecords.from_evidence(evidence)
        return cls.from_records(records, evidence, periods, clock_of(evidence.events))

    @classmethod
    def from_records(cls, records: UserRecords, evidence: Evidence, periods: Periods, clock: Int64) -> Self:
        """Build the matrices of some users. Stored users and described people both come this way."""
        count = len(records.user_rows)
        shape = count, len(evidence.users)
        friends, (partners, counts, days), followers = side_by_side(
            lambda: canonical(as_matrix(records.friends, *shape) + as_matrix(records.follows, *shape)),
            lambda: _messages(records.messages or CodedTable.empty(), periods, shape),
            lambda: as_matrix(records.followers, *shape),
        )
        events = records.events or CodedTable.empty()
        history = _build_history(events, periods, clock, (count, len(evidence.items)))
        return cls(
            user_rows=records.user_rows,
            mentioned=np.ones(count, bool),
            attributes=records.attributes,
            **history._asdict(),
            friends=binarize(friends),
            contacts=binarize(canonical(friends + followers + binarize(partners))),
            partners=partners,
            message_counts=counts,
            message_days=days,
            groups=as_matrix(records.groups, count, len(evidence.group_ids)),
            clock=clock,
        )

    def __len__(self) -> int:
        return len(self.user_rows)

    @cached
    def active(self) -> Bool:
        """Which users have an event in the window."""
        return row_sizes(self.recent) > 0

    @cached
    def seen(self) -> Sparse:
        """(users, items) ones for all that was seen, at any time."""
        return binarize(self.strengths)

    @cached
    def basis(self) -> UInt8:
        """Each user's `Basis`."""
        linked = row_sizes(self.contacts) + row_sizes(self.groups) > 0
        described = ~np.isnan(self.attributes).all(axis=1)
        holds = [self.active, row_sizes(self.older) > 0, linked, described, self.mentioned]
        return np.select(holds, list(Basis)[:-1], Basis.UNKNOWN).astype(np.uint8)

    def take(self, rows: Array) -> Self:
        """The given rows, in order. Nothing is known of `NOBODY`."""
        return replace(
            self,
            user_rows=take(self.user_rows, rows, NOBODY),
            mentioned=take(self.mentioned, rows, False),
            attributes=take(self.attributes, rows, np.nan),
            **{name: take_rows(part, rows) for name, part in self._by_user().items() if sp.issparse(part)},
        )

    def followed_by(self, more: Self) -> Self:
        """These rows, and then those of `more`."""
        stacks = {}
        for name, part in self._by_user().items():
            both = [part, getattr(more, name)]
            stacks[name] = canonical(sp.vstack(both)) if sp.issparse(part) else np.concatenate(both)
        return replace(self, **stacks)

    def describe(self, evidence: Evidence, periods: Periods, records: UserRecords) -> Self:
        """Rows for people outside the data, made as these rows of all its users were."""
        return self.from_records(records, evidence, periods, self.clock)

    def with_events(self, events: CodedTable, periods: Periods) -> Self:
        """All users' matrices, as if these were the only events."""
        clock = clock_of(events)
        history = _build_history(events, periods, clock, self.recent.shape)
        return replace(self, clock=clock, **history._asdict())

    def _by_user(self) -> dict[str, Any]:
        """The fields that have a row for each user."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "clock"}

    def check(self) -> None:
        require(all(part.shape[0] == len(self) for part in self._by_user().values()), "users")
        require(within(self.user_rows, len(self)), "users")


def as_matrix(table: CodedTable | None, height: int, width: int) -> Sparse:
    """A table as a matrix, with 1 for each pair of ids in it. An absent table gives an empty one."""
    table = table or CodedTable.empty()
    return indicator(table.left, table.right, (height, width))


def clock_of(events: CodedTable) -> Int64:
    """Times that split the events into equal shares, so that "lately" means the same on any platform."""
    if events.time is None or not len(events.time):
        return np.zeros(1, np.int64)
    return np.sort(events.time)[np.arange(_TICKS + 1) * (len(events.time) - 1) // _TICKS]


def ages_of(events: CodedTable, clock: Int64) -> Float64:
    """The share of all events that came after each of these: 0 if undated."""
    if events.time is None or len(clock) == 1:
        return np.zeros(len(events.left))
    return np.asarray(np.interp(events.time, clock, np.linspace(1, 0, len(clock))))


def _build_history(events: CodedTable, periods: Periods, clock: Int64, shape: tuple[int, int]) -> History:
    """Build the matrices from events that are sorted by user, item and time."""
    # Each user's rows stand alone, so a share of the users at a time keeps the arrays in between small.
    firsts = np.searchsorted(events.left, np.arange(shape[0] + 1, dtype=np.int32))
    step = max(shape[0] * _EVENTS_AT_ONCE // max(len(events.left), 1), 1)

    def part(users: slice) -> list[Array]:
        return _cells(events.where(slice(firsts[users.start], firsts[users.stop])), periods, clock, users)

    parts = spread(part, spans(shape[0], step))
    sizes, items, recent, past, older, strengths, ages = map(np.concatenate, zip(*parts, strict=True))
    liked = from_rows(starts_of(sizes), items, strengths, shape[1])
    seen = binarize(liked)
    recent, past, older = (filter_cells(seen, cells) for cells in (recent, past, older))
    return History(recent=recent, past=past, older=older, strengths=liked, ages=with_values(liked, ages))


def _cells(events: CodedTable, periods: Periods, clock: Int64, users: slice) -> list[Array]:
    """For a run of users: how many items each saw, those items, and an array for each field of `History`."""
    count, last = len(events.left), events.lasts()
    recent = periods.in_window(events.time, count)
    cells: Array = np.cumsum(last) - last
    inside = recent, periods.in_past(events.time, count) & ~recent, ~recent
    owners = events.left[last] - users.start
    return [
        np.bincount(owners, minlength=users.stop - users.start),
        events.right[last],
        *(np.bincount(cells[rows], minlength=len(owners)) > 0 for rows in inside),
        _strengths(events, cells, owners).astype(np.float32),
        (ages_of(events, clock)[last] + _YOUNGEST).astype(np.float32),
    ]


def _strengths(events: CodedTable, cells: Array, users: Array) -> Float64:
    """The strength of each pair of a user and an item, as in `History.strengths`.

    `cells` gives each event's pair, and `users` each pair's user. The strength is the square of the pair's
    log amount over the user's mean one. The latest rating scales that, by its z-score among the user's.
    """

    def user_means(values: Array, known: Bool) -> Array:
        sums, counts = np.bincount(users, np.where(known, values, 0)), np.bincount(users, known)
        return np.asarray((sums / np.maximum(counts, 1))[users])

    amounts = 1 + np.log1p(np.minimum(np.bincount(cells, events.amount), 1e30))
    strengths = (amounts / user_means(amounts, amounts > 0)) ** 2
    if events.rating is not None:
        rated = np.flatnonzero(~np.isnan(events.rating))
        latest = rated[np.append(np.diff(cells[rated]) != 0, True)[: len(rated)]]
        ratings = np.full(len(users), np.nan)
        ratings[cells[latest]] = np.clip(events.rating[latest], -1e30, 1e30)
        known = ~np.isnan(ratings)
        above = np.where(known, ratings - user_means(ratings, known), 0).round(9)
        spreads = np.sqrt(user_means(above**2, known))
        strengths *= np.exp(_RATING_EFFECT * np.clip(above / np.where(spreads > 0, spreads, 1), -3, 3))
    return np.asarray(strengths)


def _messages(messages: CodedTable, periods: Periods, shape: tuple[int, int]) -> tuple[Sparse, ...]:
    """Messages between each pair: in all; in the past; and on how many days (UTC) of the past."""
    if messages.amount is None:
        return (as_matrix(None, *shape),) * 3
    messages = messages.where(messages.amount > 0)
    past = messages.where(periods.in_past(messages.time, len(messages.left)))
    ever, counts = (sum_cells(one.left, one.right, np.asarray(one.amount), shape) for one in (messages, past))
    if past.time is None:
        return ever, counts, as_matrix(None, *shape)
    days = pl.DataFrame({"left": past.left, "right": past.right, "day": past.time // DAY}).unique()
    left, right = days["left"].to_numpy(), days["right"].to_numpy()
    return ever, counts, sum_cells(left, right, np.ones(days.height), shape)
