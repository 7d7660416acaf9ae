"""The further terms of the default method. One definition serves training, users and described people."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Array, Float64, Sparse, column_sizes, row_sizes, tidy, unit_rows
from likeminded.data.evidence import Evidence
from likeminded.data.snapshot import as_matrix
from likeminded.errors import require
from likeminded.ratings.raters import Raters

INTERCEPT, COUNTS, SEEN, FOLLOWEES, FOLLOWERS, TAGS = (
    "intercept",
    "counts",
    "seen",
    "followees",
    "followers",
    "tags",
)
THROUGH_LINKS = (FOLLOWEES, FOLLOWERS)
USER_COUNTS = 3


@dataclass(frozen=True)
class Counts:
    """How logarithms of counts are standardised."""

    means: Float64
    factors: Float64  # 0 for a count that does not vary.

    @classmethod
    def of(cls, counts: Array) -> Self:
        logs = np.log1p(counts)
        spreads = logs.std(axis=0)
        return cls(logs.mean(axis=0), np.where(spreads > 1e-9, 1 / np.maximum(spreads, 1e-9), 0))

    @classmethod
    def of_users(cls, everyone: Raters) -> Self:
        return cls.of(_user_counts(everyone)[row_sizes(everyone.ratings) > 0])

    def standardised(self, counts: Array) -> Float64:
        return np.asarray((np.log1p(counts) - self.means) * self.factors)

    def check(self) -> None:
        require(self.means.shape == self.factors.shape == (USER_COUNTS,), "counts")


def user_terms(who: Raters, counts: Counts) -> dict[str, Sparse]:
    """(users, terms) of each kind. Someone without ratings has a typical rater's counts."""
    logs = counts.standardised(_user_counts(who)) * (row_sizes(who.ratings) > 0)[:, None]
    return {
        COUNTS: tidy(logs),
        SEEN: unit_rows(who.seen),
        FOLLOWEES: unit_rows(who.followees),
        FOLLOWERS: unit_rows(who.followers),
    }


def item_terms(ratings: Sparse, tags: Sparse) -> dict[str, Sparse]:
    """(items, terms) of each kind. An item without ratings is most like those with one."""
    counts = column_sizes(ratings)[:, None]
    logs = Counts.of(counts[counts[:, 0] > 0]).standardised(np.maximum(counts, 1))
    return {INTERCEPT: intercept(len(logs)), COUNTS: tidy(logs), TAGS: unit_rows(tags)}


def intercept(count: int) -> Sparse:
    return tidy(np.ones((count, 1)))


def tag_matrix(evidence: Evidence, height: int | None = None) -> Sparse:
    return as_matrix(evidence.item_tags, height or len(evidence.items), len(evidence.tags))


def with_blank_item(ratings: Sparse) -> Sparse:
    """One more column, which nobody rated. What is learned for it answers for items that are unknown."""
    return Sparse((ratings.data, ratings.indices, ratings.indptr), (ratings.shape[0], ratings.shape[1] + 1))


def _user_counts(who: Raters) -> Array:
    return np.column_stack([row_sizes(matrix) for matrix in (who.ratings, who.followees, who.followers)])
