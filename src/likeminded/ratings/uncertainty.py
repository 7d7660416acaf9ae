"""How far ratings spread, and the prediction intervals that follow."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from likeminded.core.arrays import Array, Float32, Float64, Int32, Sparse, cell_rows, take
from likeminded.core.errors import require

# SECTION: How far apart the ratings of one item, or of one user, lie.


PSEUDO_RATINGS = 5


@dataclass(frozen=True)
class Spreads:
    """By item or by user, with ratings as fitted."""

    counts: Int32
    means: Float32
    squares: Float32  # Σ (rating - mean)²

    @classmethod
    def of_items(cls, ratings: Sparse) -> Self:
        return cls._of(ratings.indices, ratings.data, ratings.shape[1])

    @classmethod
    def of_users(cls, ratings: Sparse) -> Self:
        return cls._of(cell_rows(ratings), ratings.data, ratings.shape[0])

    @classmethod
    def _of(cls, owners: Int32, values: Float32, count: int) -> Self:
        counts = np.bincount(owners, minlength=count)
        means = np.bincount(owners, values, count) / np.maximum(counts, 1)
        squares = np.bincount(owners, (values - means[owners]) ** 2, count)
        return cls(counts.astype(np.int32), means.astype(np.float32), squares.astype(np.float32))

    @property
    def pooled(self) -> float:
        """The variance of ratings about the mean of their own item or user."""
        return float(self.squares.sum(dtype=np.float64) / max(self._freedoms.sum(), 1))

    @property
    def shrunk_means(self) -> Float32:
        """As if each had a few more ratings at the mean of all."""
        return np.asarray(self.means * (self.counts / (self.counts + PSEUDO_RATINGS)), np.float32)

    def variances(self, usual: float) -> Array:
        """Shrunk towards `usual`, as if each had a few more ratings with that variance."""
        return np.asarray((self.squares + PSEUDO_RATINGS * usual) / (self._freedoms + PSEUDO_RATINGS))

    def take(self, rows: Array) -> Self:
        return type(self)(*(take(column, rows, 0) for column in vars(self).values()))

    @property
    def _freedoms(self) -> Array:
        return np.asarray(np.maximum(self.counts - 1, 0))


# SECTION: Intervals for a rating, calibrated on ratings that a trial fit did not see.
#
# The square of an error is expected to be a sum of a few causes, with weights that are never negative. An
# interval is the root of that sum, times a quantile of the held-out errors measured in such roots.


_LEVELS = np.linspace(0, 1, 1001)
_CAUSES = 6
_FLOOR = 0.05
"""Some of the mean square is expected of every rating, so that no interval is a point."""


@dataclass(frozen=True)
class Intervals:
    weights: Float64  # Of each cause.
    quantiles: Float64  # At each of `_LEVELS`.

    @classmethod
    def of(cls, causes: Float64, errors: Array) -> Self:
        from scipy.optimize import nnls

        squares = np.square(errors, dtype=np.float64)
        weights = nnls(causes, squares)[0]
        weights[0] += max(_FLOOR * squares.mean(), 1e-12)
        return cls(weights, np.quantile(np.abs(errors) / _roots(causes, weights), _LEVELS))

    @classmethod
    def untested(cls) -> Self:
        """With too few ratings to hold any out: normal errors as wide as the ratings themselves."""
        return cls(np.eye(_CAUSES)[0], ndtri(0.5 + np.minimum(_LEVELS, 0.9999) / 2))

    def margins(self, causes: Float64, level: float) -> Float64:
        return _roots(causes, self.weights) * float(np.interp(level, _LEVELS, self.quantiles))

    def check(self) -> None:
        require(self.weights.shape == (_CAUSES,) and self.quantiles.shape == _LEVELS.shape, "intervals")


def error_causes(users: Spreads, items: Spreads, fractions: Float64) -> Float64:
    """(pairs, causes). `fractions` places each prediction in the range, near whose ends it errs less."""
    sides = [cause for side in (users, items) for cause in (side.variances(1), 1 / np.sqrt(1 + side.counts))]
    return np.column_stack([np.ones(len(fractions)), fractions * (1 - fractions), *sides])


def _roots(causes: Float64, weights: Float64) -> Float64:
    # Not BLAS, whose rounding depends on what else is in the batch.
    return np.asarray(np.sqrt(sum(cause * weight for cause, weight in zip(causes.T, weights, strict=True))))
