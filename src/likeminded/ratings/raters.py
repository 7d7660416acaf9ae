"""What the ratings model knows of each user, the scale of the ratings, and the side terms made from both."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Float32,
    Float64,
    Int32,
    Sparse,
    UInt8,
    binarize,
    canonical,
    column_sizes,
    l2_normalize,
    row_sizes,
    sum_cells,
    take,
    take_rows,
    within,
)
from likeminded.core.errors import require
from likeminded.data.evidence import Attribute, CodedTable, Evidence
from likeminded.data.periods import Periods
from likeminded.data.user_matrices import Basis, UserRecords, as_matrix
from likeminded.data.vocabulary import Vocabulary

# The kinds of side term of the default method. One definition serves training, users and described people.
INTERCEPT, COUNTS, SEEN, TAGS = "intercept", "counts", "seen", "tags"
THROUGH_LINKS = FOLLOWEES, FOLLOWERS = "followees", "followers"
USER_COUNTS = 3  # Of ratings, followees and followers.

_DIGITS = 6


@dataclass(frozen=True)
class Scale:
    """Converts between ratings as given and normalized ones: less their mean, and divided by a unit."""

    low: float
    high: float
    mean: float
    unit: float  # The range for the paper's method, else the standard deviation. 0 if all are equal.

    @classmethod
    def fit(cls, ratings: Float64, *, standardised: bool) -> Self:
        low, high = float(ratings.min()), float(ratings.max())
        spread = float(ratings.std()) if standardised and low < high else high - low
        return cls(low, high, float(ratings.mean().clip(low, high)), spread)

    @property
    def bounds(self) -> Float32:
        """The lowest and the highest rating, normalized."""
        return self.normalized(np.array([self.low, self.high]))

    def normalized(self, ratings: Array) -> Float32:
        """Ratings as the model takes them. One from outside the range counts as its nearest end."""
        return np.asarray((ratings.clip(self.low, self.high) - self.mean) / (self.unit or 1), np.float32)

    def fractions(self, values: Array) -> Float64:
        """Normalized values as places in the range, from 0 to 1: eq. 26."""
        ratings = self.mean + self.unit * values.astype(np.float64)
        return np.asarray(np.clip((ratings - self.low) / (self.high - self.low or 1), 0, 1))

    def ratings(self, values: Array) -> Float64:
        """Normalized values as ratings within the range: eq. 27."""
        return self.levels(values).clip(self.low, self.high)

    def levels(self, values: Array) -> Float64:
        """Normalized values as ratings that may leave the range."""
        return self._rounded(self.mean + self.unit * values.astype(np.float64))

    def points(self, differences: Array) -> Float64:
        """Differences between normalized values, as differences between ratings."""
        return self._rounded(self.unit * differences.astype(np.float64))

    def _rounded(self, figures: Float64) -> Float64:
        """Round off the digits that float32 only appears to have, whatever the scale. Never minus zero."""
        if self.low == self.high:
            return figures + 0.0
        return figures.round(min(_DIGITS - math.floor(math.log10(self.high - self.low)), 200)) + 0.0


@dataclass(frozen=True)
class Raters:
    """Some users' ratings, events and links, as matrices with a row for each."""

    user_rows: Int32  # Who each row is: `NOBODY` for someone outside the data.
    basis: UInt8
    ratings: Sparse  # (users, items): the latest, normalized. A stored zero is a rating too.
    seen: Sparse  # (users, items), rated or not.
    followees: Sparse  # (users, all users). Friends follow each other.
    followers: Sparse

    @classmethod
    def from_evidence(cls, evidence: Evidence, periods: Periods, scale: Scale) -> Self:
        """Everyone in the data."""
        return cls.from_records(UserRecords.from_evidence(evidence), evidence, periods, scale)

    @classmethod
    def from_records(cls, records: UserRecords, evidence: Evidence, periods: Periods, scale: Scale) -> Self:
        friends = as_matrix(records.friends, len(records.user_rows), len(evidence.users))
        followees, followers = (
            binarize(canonical(friends + as_matrix(links, *friends.shape)))
            for links in (records.follows, records.followers)
        )
        events = records.events or CodedTable.empty()
        return cls.from_events(records.user_rows, events, (followees, followers), evidence, periods, scale)

    @classmethod
    def from_events(
        cls,
        user_rows: Int32,
        events: CodedTable,
        links: tuple[Sparse, Sparse],
        evidence: Evidence,
        periods: Periods,
        scale: Scale,
    ) -> Self:
        """From events with a place in `user_rows` on the left, and the users' followees and followers."""
        count, (rated, values) = len(user_rows), latest_ratings(events)
        ratings = sum_cells(rated.left, rated.right, scale.normalized(values), (count, len(evidence.items)))
        seen = as_matrix(events, *ratings.shape)
        recent = np.bincount(events.left[periods.in_window(events.time, len(events.left))], minlength=count)
        holds = [recent > 0, row_sizes(seen) > 0, row_sizes(links[0]) + row_sizes(links[1]) > 0]
        basis = np.select(holds, [Basis.RECENT, Basis.PAST, Basis.CIRCLE], Basis.NONE).astype(np.uint8)
        return cls(user_rows, basis, ratings, seen, *links)

    def __len__(self) -> int:
        return len(self.user_rows)

    def take(self, rows: Array) -> Self:
        """The given rows, in order. Nothing is known of `NOBODY`."""
        matrices = (take_rows(matrix, rows) for matrix in self._matrices)
        return type(self)(
            take(self.user_rows, rows, NOBODY), take(self.basis, rows, Basis.UNKNOWN), *matrices
        )

    def followed_by(self, more: Self) -> Self:
        """These rows, and then those of `more`."""
        matrices = (canonical(sp.vstack(pair)) for pair in zip(self._matrices, more._matrices, strict=True))
        return type(self)(np.r_[self.user_rows, more.user_rows], np.r_[self.basis, more.basis], *matrices)

    @property
    def _matrices(self) -> tuple[Sparse, ...]:
        return self.ratings, self.seen, self.followees, self.followers

    def check(self) -> None:
        count = len(self)
        require(self.basis.shape == (count,) and within(self.basis, len(Basis)), "users")
        require(within(self.user_rows, count), "users")
        require(self.ratings.shape == self.seen.shape and self.seen.shape[0] == count, "users and items")
        require(self.followees.shape == self.followers.shape == (count, count), "links")


def latest_ratings(events: CodedTable) -> tuple[CodedTable, Array]:
    """The last rated event of each pair of user and item, and its rating."""
    if events.rating is None:
        return CodedTable.empty(), np.empty(0)
    rated = events.where(~np.isnan(events.rating))
    lasts, ratings = rated.lasts(), np.asarray(rated.rating)
    if "type" not in rated.columns:
        return rated.where(lasts), ratings[lasts]
    # Events of several types can share the last time, and then their mean counts.
    pairs, times = pair_numbers(rated), np.zeros(len(ratings)) if rated.time is None else rated.time
    is_latest = times == times[lasts][pairs]
    return rated.where(lasts), np.bincount(pairs, ratings * is_latest) / np.bincount(pairs, is_latest)


def pair_numbers(events: CodedTable) -> Array:
    """For each event, the number of its pair of user and item among all pairs, in order."""
    return np.cumsum(np.roll(events.lasts(), 1)) - 1


def without_unused_data(evidence: Evidence) -> Evidence:
    """The evidence without the data that this model has no use for.

    Users' attributes keep their names, so that one description of a person serves both models. Those of items
    stay, for rules.
    """
    nothing, missing = Vocabulary.gather(), np.full(len(evidence.users), np.nan, np.float32)
    return replace(
        evidence,
        events=evidence.events.without_column("weight"),
        feedback=replace(evidence.feedback, all_goals=True),
        attributes=tuple(Attribute(one.name, missing, nothing) for one in evidence.attributes),
        item_vectors=None,
        group_ids=nothing,
        groups=None,
        messages=None,
    )


@dataclass(frozen=True)
class CountScaler:
    """Standardises the logarithms of counts, column by column."""

    means: Float64
    factors: Float64  # 0 for a count that does not vary.

    @classmethod
    def fit(cls, counts: Array) -> Self:
        logs = np.log1p(counts)
        spreads = logs.std(axis=0)
        return cls(logs.mean(axis=0), np.where(spreads > 1e-9, 1 / np.maximum(spreads, 1e-9), 0))

    @classmethod
    def fit_users(cls, all_users: Raters) -> Self:
        """On the counts of the users who have ratings."""
        return cls.fit(_user_counts(all_users)[row_sizes(all_users.ratings) > 0])

    def standardised(self, counts: Array) -> Float64:
        return np.asarray((np.log1p(counts) - self.means) * self.factors)

    def check(self) -> None:
        require(self.means.shape == self.factors.shape == (USER_COUNTS,), "counts")


def user_terms(batch: Raters, scaler: CountScaler) -> dict[str, Sparse]:
    """A (users, terms) design matrix for each kind. Someone without ratings has a typical rater's counts."""
    logs = scaler.standardised(_user_counts(batch)) * (row_sizes(batch.ratings) > 0)[:, None]
    implicit = {SEEN: batch.seen, FOLLOWEES: batch.followees, FOLLOWERS: batch.followers}
    return {COUNTS: canonical(logs)} | {name: l2_normalize(matrix) for name, matrix in implicit.items()}


def item_terms(ratings: Sparse, tags: Sparse) -> dict[str, Sparse]:
    """An (items, terms) design matrix for each kind. An item without ratings is most like those with one."""
    counts = column_sizes(ratings)[:, None]
    logs = CountScaler.fit(counts[counts[:, 0] > 0]).standardised(np.maximum(counts, 1))
    return {INTERCEPT: intercept(len(logs)), COUNTS: canonical(logs), TAGS: l2_normalize(tags)}


def intercept(count: int) -> Sparse:
    return canonical(np.ones((count, 1)))


def tag_matrix(evidence: Evidence, height: int | None = None) -> Sparse:
    """(items, tags), with empty rows added up to `height`."""
    return as_matrix(evidence.item_tags, height or len(evidence.items), len(evidence.tags))


def with_blank_item(ratings: Sparse) -> Sparse:
    """The ratings with one more item, which nobody rated. It stands for every unknown item."""
    return Sparse((ratings.data, ratings.indices, ratings.indptr), (ratings.shape[0], ratings.shape[1] + 1))


def _user_counts(batch: Raters) -> Array:
    return np.column_stack([row_sizes(one) for one in (batch.ratings, batch.followees, batch.followers)])
