"""What is known of each user at the time cut, as matrices with a row per user."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from likeminded.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Int32,
    Sparse,
    UInt8,
    cell_rows,
    kept,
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
from likeminded.data.periods import DAY, Periods
from likeminded.errors import require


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
class Snapshot:
    """Everyone's evidence, or that of the users asked about. A table that is absent leaves empty rows."""

    user_rows: Int32  # Who each row is: `NOBODY` for someone outside the data.
    attributes: Float32  # (users, attributes), as in `Attribute.values`.
    linked: Bool  # Named by a link, message or group, at either end.
    recent: Sparse  # (users, items), in the window.
    past: Sparse  # (users, items), in the span before the window.
    older: Sparse  # (users, items), at any time before the window.
    friends: Sparse  # (users, all users): friends and followees.
    message_counts: Sparse  # (users, all users), either way, in the span before the window.
    message_days: Sparse
    groups: Sparse  # (users, groups)

    @classmethod
    def of(cls, evidence: Evidence, periods: Periods) -> Self:
        count, events = len(evidence.users), evidence.events
        recent = periods.in_window(events.time, len(events.left))
        past = periods.in_past(events.time, len(events.left)) & ~recent
        attributes = np.empty((count, len(evidence.attributes)), np.float32)
        for column, attribute in enumerate(evidence.attributes):
            attributes[:, column] = attribute.values

        def viewed(rows: Bool) -> Sparse:
            return marked(events.left[rows], events.right[rows], (count, len(evidence.items)))

        return cls(
            np.arange(count, dtype=np.int32),
            attributes,
            _linked(evidence),
            viewed(recent),
            viewed(past),
            viewed(~recent),
            _friends(evidence),
            *_messages(evidence.messages, periods, count),
            as_matrix(evidence.groups, count, len(evidence.group_ids)),
        )

    def __len__(self) -> int:
        return len(self.user_rows)

    @cached_property
    def active(self) -> Bool:
        return row_sizes(self.recent) > 0

    @cached_property
    def seen(self) -> Sparse:
        return self.recent.maximum(self.older)

    @cached_property
    def basis(self) -> UInt8:
        described = ~np.isnan(self.attributes).all(axis=1)
        holds = [self.active, row_sizes(self.older) > 0, self.linked, described, self.user_rows != NOBODY]
        return np.select(holds, list(Basis)[:-1], Basis.UNKNOWN).astype(np.uint8)

    def take(self, rows: Array) -> Self:
        """The given rows, in order. Nothing is known of `NOBODY`."""
        return replace(
            self,
            user_rows=take(self.user_rows, rows, NOBODY),
            attributes=take(self.attributes, rows, np.nan),
            linked=take(self.linked, rows, False),
            **{name: take_rows(matrix, rows) for name, matrix in self._matrices().items()},
        )

    def without_recent(self, rows: Array) -> Self:
        """As if these users had done nothing in the window."""
        return replace(self, recent=kept(self.recent, ~np.isin(cell_rows(self.recent), rows)))

    def _matrices(self) -> dict[str, Sparse]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.type is Sparse}

    def check(self) -> None:
        parts = [self.attributes, self.linked, *self._matrices().values()]
        require(all(part.shape[0] == len(self) for part in parts), "users")
        require(within(self.user_rows, len(self)), "users")


def as_matrix(relation: Relation | None, height: int, width: int) -> Sparse:
    """1 wherever the relation holds."""
    nothing = np.empty(0, np.int32)
    left, right = (nothing, nothing) if relation is None else (relation.left, relation.right)
    return marked(left, right, (height, width))


def _linked(evidence: Evidence) -> Bool:
    linked = np.zeros(len(evidence.users), bool)
    for links in (evidence.friends, evidence.follows, evidence.messages):
        if links is not None:
            linked[links.left] = linked[links.right] = True
    if evidence.groups is not None:
        linked[evidence.groups.left] = True
    return linked


def _friends(evidence: Evidence) -> Sparse:
    count = len(evidence.users)
    mutual = as_matrix(evidence.friends, count, count)
    return ones(tidy(mutual + mutual.T + as_matrix(evidence.follows, count, count)))


def _messages(messages: Relation | None, periods: Periods, count: int) -> tuple[Sparse, Sparse]:
    """How many messages each pair exchanged, and on how many calendar days (UTC)."""
    nothing = as_matrix(None, count, count)
    if messages is None or messages.amount is None:
        return nothing, nothing
    chosen = periods.in_past(messages.time, len(messages.left)) & (messages.amount > 0)
    low = np.minimum(messages.left, messages.right)[chosen]
    high = np.maximum(messages.left, messages.right)[chosen]

    def both_ways(low: Array, high: Array, values: Array) -> Sparse:
        return summed(np.r_[low, high], np.r_[high, low], np.r_[values, values], (count, count))

    counts = both_ways(low, high, messages.amount[chosen])
    if messages.time is None:
        return counts, nothing
    days = pl.DataFrame({"low": low, "high": high, "day": messages.time[chosen] // DAY}).unique()
    return counts, both_ways(days["low"].to_numpy(), days["high"].to_numpy(), np.ones(days.height))
