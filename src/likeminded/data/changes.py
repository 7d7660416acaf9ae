"""How today's evidence differs from that of a stored model, so that a build can keep what still holds.

A small change to a large model hardly moves its factorisations, regressions and item tables. So those are
carried over, and only the items that changed much are worked out again, until the changes add up. What
is carried keeps a trace of every row that it was made from, so nothing is carried once a row has gone.
"""

from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Int32,
    Sparse,
    column_sizes,
    row_sums,
    take,
    take_rows,
    with_columns,
)
from likeminded.core.products import values_at
from likeminded.data.evidence import VOCABULARIES, Evidence

T = TypeVar("T")

_FEWEST_ROWS = 100_000
"""With fewer, a whole build takes under a second."""

_MOST_DRIFT = 0.1
"""The share of the rows that may come between whole builds."""

_LEAST_STEP = 0.005
"""Any change counts for this share, since new amounts and ratings add no rows."""

_MOST_ITEM_DRIFT = 0.2
_FEW_VIEWERS = 5


@dataclass(frozen=True)
class Changes:
    earlier_rows: dict[str, Int32]
    """By vocabulary, each id's row in the earlier evidence, or `NOBODY`. Rows keep their order."""

    earlier_sizes: dict[str, int]

    @classmethod
    def between(cls, earlier: Evidence, now: Evidence) -> Self:
        rows = {kind: getattr(earlier, kind).rows(getattr(now, kind).series) for kind in VOCABULARIES}
        return cls(rows, {kind: len(getattr(earlier, kind)) for kind in VOCABULARIES})

    def keeps_rows(self, kind: str) -> bool:
        """Whether the vocabulary is as it was."""
        rows = self.earlier_rows[kind]
        return len(rows) == self.earlier_sizes[kind] and not (rows == NOBODY).any()

    def carried(self, values: Array, kind: str) -> Array:
        """An array with a row for each earlier id, for today's ids. A new id has zeros."""
        return values if self.keeps_rows(kind) else take(values, self.earlier_rows[kind], 0)

    def carried_table(self, table: Sparse, kind: str = "items") -> Sparse:
        """A matrix with a column for each earlier item, and a row for each id of a kind, for today's ids."""
        table = table if self.keeps_rows(kind) else take_rows(table, self.earlier_rows[kind])
        count = len(self.earlier_rows["items"])
        return table if self.keeps_rows("items") else with_columns(table, self.places("items"), count)

    def places(self, kind: str) -> Int32:
        """Each earlier id's row today, or `NOBODY`."""
        places, rows = np.full(self.earlier_sizes[kind] + 1, NOBODY, np.int32), self.earlier_rows[kind]
        places[rows] = np.arange(len(rows))
        return places[:-1]


@dataclass(frozen=True)
class Drift:
    """How far the evidence has moved since the parts that are carried over were worked out."""

    share: float  # Of the rows, those that came since the last whole build.
    event_counts: Int32  # Each item's, when it was last worked out.

    @classmethod
    def none(cls, evidence: Evidence) -> Self:
        return cls(0.0, np.bincount(evidence.events.right, minlength=len(evidence.items)).astype(np.int32))

    def after(
        self, earlier: Evidence, now: Evidence, changes: Changes, histories: tuple[Sparse, Sparse]
    ) -> tuple[Self, Bool] | None:
        """The drift after a change, and the items to work out again. None if it is time for a whole build.

        `histories` are all users', as they were and as they are.
        """
        names = earlier.tables.keys() - {"blocks"}
        if (names, earlier.feedback) != (now.tables.keys() - {"blocks"}, now.feedback):
            return None
        shares = (  # Of the events, and of the rows of each other large table.
            (len(now.tables[name].left) - len(table.left)) / max(len(table.left), earlier.row_count / 10)
            for name, table in earlier.tables.items()
            if name in names
        )
        share = self.share + max(*shares, _LEAST_STEP)
        if now.row_count < _FEWEST_ROWS or share > _MOST_DRIFT:
            return None
        before, counts = changes.carried(self.event_counts, "items"), self.none(now).event_counts
        is_stale = np.abs(counts - before) > _MOST_ITEM_DRIFT * before
        was, history = changes.carried_table(histories[0], "users"), histories[1]
        # A pair of items must not rest on one user, as it might once another dislikes either.
        losers = np.flatnonzero(row_sums(was, values_at(history, was) == 0))
        is_stale[take_rows(was, losers).indices] = True
        viewers = column_sizes(was)
        is_stale |= (viewers < _FEW_VIEWERS) & (viewers != column_sizes(history))
        return type(self)(share, np.where(is_stale, counts, before)), is_stale


class Earlier(NamedTuple, Generic[T]):
    """What was built from evidence that differs only a little from today's."""

    state: T
    changes: Changes
