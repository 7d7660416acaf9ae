"""What the ratings model knows of each user, as matrices with a row per user."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from likeminded.arrays import (
    NOBODY,
    Array,
    Bool,
    Int32,
    Sparse,
    UInt8,
    kept,
    ones,
    row_sizes,
    summed,
    take,
    take_rows,
    tidy,
    within,
)
from likeminded.data.evidence import Attribute, Evidence, Relation
from likeminded.data.periods import Periods
from likeminded.data.snapshot import Accounts, Basis, as_matrix
from likeminded.data.vocabulary import Vocabulary
from likeminded.errors import require
from likeminded.products import values_at
from likeminded.ratings.scale import Scale


@dataclass(frozen=True)
class Raters:
    user_rows: Int32  # Who each row is: `NOBODY` for someone outside the data.
    basis: UInt8
    ratings: Sparse  # (users, items): the latest, as fitted. A stored zero is a rating too.
    seen: Sparse  # (users, items), rated or not.
    followees: Sparse  # (users, all users). Friends follow each other.
    followers: Sparse

    @classmethod
    def of(cls, accounts: Accounts, evidence: Evidence, periods: Periods, scale: Scale) -> Self:
        count, events = len(accounts.user_rows), accounts.events or Relation.empty()
        rated, values = latest_ratings(events)
        ratings = summed(rated.left, rated.right, scale.fitted(values), (count, len(evidence.items)))
        seen = as_matrix(events, *ratings.shape)
        friends = as_matrix(accounts.friends, count, len(evidence.users))
        followees, followers = (
            ones(tidy(friends + as_matrix(links, *friends.shape)))
            for links in (accounts.follows, accounts.followers)
        )
        recent = np.bincount(events.left[periods.in_window(events.time, len(events.left))], minlength=count)
        holds = [recent > 0, row_sizes(seen) > 0, row_sizes(followees) + row_sizes(followers) > 0]
        basis = np.select(holds, [Basis.RECENT, Basis.PAST, Basis.CIRCLE], Basis.NONE).astype(np.uint8)
        return cls(accounts.user_rows, basis, ratings, seen, followees, followers)

    def __len__(self) -> int:
        return len(self.user_rows)

    def take(self, rows: Array) -> Self:
        """The given rows, in order. Nothing is known of `NOBODY`."""
        return type(self)(
            take(self.user_rows, rows, NOBODY),
            take(self.basis, rows, Basis.UNKNOWN),
            *(take_rows(matrix, rows) for matrix in self._matrices),
        )

    def followed_by(self, more: Self) -> Self:
        return type(self)(
            np.r_[self.user_rows, more.user_rows],
            np.r_[self.basis, more.basis],
            *(tidy(sp.vstack(pair)) for pair in zip(self._matrices, more._matrices, strict=True)),
        )

    def without(self, hidden: Bool) -> Self:
        """As if the marked ratings' items had never been seen by their raters."""
        unseen = values_at(ones(kept(self.ratings, hidden)), self.seen) > 0
        return replace(self, ratings=kept(self.ratings, ~hidden), seen=kept(self.seen, ~unseen))

    @property
    def _matrices(self) -> tuple[Sparse, ...]:
        return self.ratings, self.seen, self.followees, self.followers

    def check(self) -> None:
        count = len(self)
        require(self.basis.shape == (count,) and within(self.basis, len(Basis)), "users")
        require(within(self.user_rows, count), "users")
        require(self.ratings.shape == self.seen.shape and self.seen.shape[0] == count, "users and items")
        require(self.followees.shape == self.followers.shape == (count, count), "links")


def latest_ratings(events: Relation) -> tuple[Relation, Array]:
    """The last rated event of each pair of user and item, and its rating."""
    if events.rating is None:
        return Relation.empty(), np.empty(0)
    rated = events.where(~np.isnan(events.rating))
    rated = rated.where(rated.lasts())
    return rated, np.asarray(rated.rating)


def needed(evidence: Evidence) -> Evidence:
    """Without the personal data that this model has no use for.

    Attributes keep their names, so that one description of a person serves both models.
    """
    nothing, blank = Vocabulary.gather(), np.full(len(evidence.users), np.nan, np.float32)
    return replace(
        evidence,
        events=replace(evidence.events, amount=None),
        attributes=tuple(Attribute(attribute.name, blank, nothing) for attribute in evidence.attributes),
        group_ids=nothing,
        groups=None,
        messages=None,
    )
