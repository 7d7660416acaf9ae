"""What is known of each user at the time cut, as matrices with a row per user."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from likeminded.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Int32,
    Int64,
    Sparse,
    UInt8,
    marked,
    ones,
    row_sizes,
    summed,
    take,
    take_rows,
    tidy,
    within,
)
from likeminded.data.evidence import Evidence, Relation
from likeminded.data.history import clock_of, history
from likeminded.data.periods import DAY, Periods
from likeminded.errors import require
from likeminded.kernels.workspace import side_by_side

if TYPE_CHECKING:
    _cached = cached_property
else:

    class _cached(cached_property):
        """Python 3.11's has one lock for all instances, so working it out for everyone stalls each answer."""

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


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
        return pl.Series("basis", [basis.name.lower() for basis in cls]).gather(codes)


@dataclass(frozen=True)
class Accounts:
    """Some users' own rows: on the left is their place in `user_rows`, and on the right a row of the data."""

    user_rows: Int32
    attributes: Float32
    events: Relation | None
    friends: Relation | None
    follows: Relation | None
    followers: Relation | None
    messages: Relation | None
    groups: Relation | None

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        """Everyone in the data."""
        count = len(evidence.users)
        attributes = np.empty((count, len(evidence.attributes)), np.float32)
        for column, attribute in enumerate(evidence.attributes):
            attributes[:, column] = attribute.values
        friends, follows, messages = evidence.friends, evidence.follows, evidence.messages
        return cls(
            np.arange(count, dtype=np.int32),
            attributes,
            evidence.events,
            friends and friends.both_ways(),
            follows,
            follows and follows.turned(),
            messages and messages.both_ways(),
            evidence.groups,
        )


@dataclass(frozen=True)
class Snapshot:
    """Everyone's evidence, or that of the users asked about. A table that is absent leaves empty rows."""

    user_rows: Int32  # Who each row is: `NOBODY` for someone outside the data.
    mentioned: Bool  # In the data, or described by the caller.
    attributes: Float32  # (users, attributes), as in `Attribute.values`.
    recent: Sparse  # (users, items), in the window.
    past: Sparse  # (users, items), in the span before the window.
    older: Sparse  # (users, items), at any time before the window.
    strengths: Sparse  # (users, items) for all that was seen: see `history`.
    ages: Sparse
    friends: Sparse  # (users, all users): friends and followees.
    contacts: Sparse  # (users, all users): joined by any link or message, either way.
    partners: Sparse  # (users, all users): messages either way, at any time.
    message_counts: Sparse  # The same, in the span before the window.
    message_days: Sparse
    groups: Sparse  # (users, groups)
    clock: Int64  # Shared by all rows: see `clock_of`.

    @classmethod
    def of(cls, evidence: Evidence, periods: Periods) -> Self:
        """Everyone in the data."""
        return cls.of_accounts(Accounts.of(evidence), evidence, periods, clock_of(evidence.events))

    @classmethod
    def of_accounts(cls, accounts: Accounts, evidence: Evidence, periods: Periods, clock: Int64) -> Self:
        count = len(accounts.user_rows)
        shape = count, len(evidence.users)
        friends, (partners, counts, days), followers = side_by_side(
            lambda: ones(tidy(as_matrix(accounts.friends, *shape) + as_matrix(accounts.follows, *shape))),
            lambda: _messages(accounts.messages or Relation.empty(), periods, shape),
            lambda: as_matrix(accounts.followers, *shape),
        )
        return cls(
            accounts.user_rows,
            np.ones(count, bool),
            accounts.attributes,
            *history(accounts.events or Relation.empty(), periods, clock, (count, len(evidence.items))),
            friends,
            ones(tidy(friends + followers + ones(partners))),
            partners,
            counts,
            days,
            as_matrix(accounts.groups, count, len(evidence.group_ids)),
            clock,
        )

    def __len__(self) -> int:
        return len(self.user_rows)

    @_cached
    def active(self) -> Bool:
        return row_sizes(self.recent) > 0

    @_cached
    def seen(self) -> Sparse:
        return ones(self.strengths)

    @_cached
    def basis(self) -> UInt8:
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
        pairs = {name: [part, getattr(more, name)] for name, part in self._by_user().items()}
        stacks = {n: tidy(sp.vstack(p)) if sp.issparse(p[0]) else np.concatenate(p) for n, p in pairs.items()}
        return replace(self, **stacks)

    def with_events(self, events: Relation, periods: Periods) -> Self:
        """Everyone, as if these were the only events."""
        clock = clock_of(events)
        return replace(self, clock=clock, **history(events, periods, clock, self.recent.shape)._asdict())

    def _by_user(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "clock"}

    def check(self) -> None:
        require(all(part.shape[0] == len(self) for part in self._by_user().values()), "users")
        require(within(self.user_rows, len(self)), "users")


def as_matrix(relation: Relation | None, height: int, width: int) -> Sparse:
    """1 wherever the relation holds."""
    relation = relation or Relation.empty()
    return marked(relation.left, relation.right, (height, width))


def _messages(messages: Relation, periods: Periods, shape: tuple[int, int]) -> tuple[Sparse, Sparse, Sparse]:
    """Messages between each pair: in all; in the past; and on how many days (UTC) of the past."""
    if messages.amount is None:
        return (as_matrix(None, *shape),) * 3
    messages = messages.where(messages.amount > 0)
    past = messages.where(periods.in_past(messages.time, len(messages.left)))
    ever, counts = (
        summed(rows.left, rows.right, np.asarray(rows.amount), shape) for rows in (messages, past)
    )
    if past.time is None:
        return ever, counts, as_matrix(None, *shape)
    days = pl.DataFrame({"left": past.left, "right": past.right, "day": past.time // DAY}).unique()
    return (
        ever,
        counts,
        summed(days["left"].to_numpy(), days["right"].to_numpy(), np.ones(days.height), shape),
    )
