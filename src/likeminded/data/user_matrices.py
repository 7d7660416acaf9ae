"""What is known of each user at the time cut, as matrices with a row per user."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Int32,
    Int64,
    Sparse,
    UInt8,
    binarize,
    canonical,
    indicator,
    row_sizes,
    stacked,
    sum_cells,
    take,
    take_rows,
    within,
)
from likeminded.core.errors import require
from likeminded.core.threads import cached, side_by_side
from likeminded.data.evidence import CodedTable, Evidence
from likeminded.data.history import build_history, clock_of, longest_pause
from likeminded.data.periods import DAY, Periods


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
    strengths: Sparse  # For this and the next six, see `History`.
    ages: Sparse
    steps: Sparse
    seen: Sparse
    disliked: Sparse
    typed: Sparse
    idle: Float32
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
        history = build_history(evidence, events, periods, clock, count)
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
    def history(self) -> Sparse:
        """(users, items) ones for all that was viewed or liked, at any time, and is not disliked."""
        return binarize(self.strengths)

    @property
    def is_dated(self) -> bool:
        return len(self.clock) > 1

    @cached
    def in_visit(self) -> Bool:
        """Which users are in the middle of a visit."""
        return (self.idle <= longest_pause(self.clock)) & (row_sizes(self.strengths) > 0)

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
            idle=take(self.idle, rows, np.inf),
            **{name: take_rows(part, rows) for name, part in self._by_user().items() if sp.issparse(part)},
        )

    def followed_by(self, more: Self) -> Self:
        """These rows, and then those of `more`."""
        stacks = {}
        for name, part in self._by_user().items():
            both = [part, getattr(more, name)]
            stacks[name] = stacked(both) if sp.issparse(part) else np.concatenate(both)
        return replace(self, **stacks)

    def describe(self, evidence: Evidence, periods: Periods, records: UserRecords) -> Self:
        """Rows for people outside the data, made as these rows of all its users were."""
        return self.from_records(records, evidence, periods, self.clock)

    def with_events(self, evidence: Evidence, events: CodedTable, periods: Periods, clock: Int64) -> Self:
        """These rows, as if these were their only events. On the left of `events` is a row's number."""
        history = build_history(evidence, events, periods, clock, len(self))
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
