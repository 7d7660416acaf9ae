"""The spread of each item's and each user's ratings, and the prediction intervals that follow."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from likeminded.core.arrays import Array, Float32, Float64, Int32, Sparse, cell_rows, take
from likeminded.core.errors import require

_PSEUDO_RATINGS = 5
_LEVELS = np.linspace(0, 1, 1001)
_ERROR_FEATURES = 6
_FLOOR = 0.05
"""This share of the mean squared error is expected of every rating, so that no interval is a point."""


@dataclass(frozen=True)
class RatingMoments:
    """The count, mean and sum of squares of each item's normalized ratings, or of each user's."""

    counts: Int32
    means: Float32
    squares: Float32  # Σ (rating - mean)²

    @classmethod
    def by_item(cls, ratings: Sparse) -> Self:
        return cls._by_owner(ratings.indices, ratings.data, ratings.shape[1])

    @classmethod
    def by_user(cls, ratings: Sparse) -> Self:
        return cls._by_owner(cell_rows(ratings), ratings.data, ratings.shape[0])

    @classmethod
    def _by_owner(cls, owners: Int32, values: Float32, count: int) -> Self:
        counts = np.bincount(owners, minlength=count)
        means = np.bincount(owners, values, count) / np.maximum(counts, 1)
        squares = np.bincount(owners, (values - means[owners]) ** 2, count)
        return cls(counts.astype(np.int32), means.astype(np.float32), squares.astype(np.float32))

    @property
    def pooled(self) -> float:
        """The variance of ratings about the mean of their own item or user."""
        return float(self.squares.sum(dtype=np.float64) / max(self._degrees_of_freedom.sum(), 1))

    @property
    def shrunk_means(self) -> Float32:
        """The means, as if each had a few more ratings at the mean of all."""
        return np.asarray(self.means * (self.counts / (self.counts + _PSEUDO_RATINGS)), np.float32)

    def variances(self, usual: float) -> Array:
        """The variances, shrunk towards `usual` as if each had a few more ratings with that variance."""
        return np.asarray(
            (self.squares + _PSEUDO_RATINGS * usual) / (self._degrees_of_freedom + _PSEUDO_RATINGS)
        )

    def take(self, rows: Array) -> Self:
        return type(self)(*(take(column, rows, 0) for column in vars(self).values()))

    @property
    def _degrees_of_freedom(self) -> Array:
        return np.asarray(np.maximum(self.counts - 1, 0))


@dataclass(frozen=True)
class Intervals:
    """Prediction intervals, calibrated on held-out ratings.

    The squared error is modelled as a sum of `error_features` with weights that are never negative. An
    interval is the root of that sum, times a quantile of the held-out errors measured in such roots.
    """

    weights: Float64  # Of each feature.
    quantiles: Float64  # At each of `_LEVELS`.

    @classmethod
    def fit(cls, features: Float64, errors: Array) -> Self:
        from scipy.optimize import nnls

        squares = np.square(errors, dtype=np.float64)
        weights = nnls(features, squares)[0]
        weights[0] += max(_FLOOR * squares.mean(), 1e-12)
        return cls(weights, np.quantile(np.abs(errors) / _roots(features, weights), _LEVELS))

    @classmethod
    def untested(cls) -> Self:
        """With too few ratings to hold any out: normal errors as wide as the ratings themselves."""
        return cls(np.eye(_ERROR_FEATURES)[0], ndtri(0.5 + np.minimum(_LEVELS, 0.9999) / 2))

    def margins(self, features: Float64, level: float) -> Float64:
        """Half the width of each pair's interval, which should hold this share of true ratings."""
        return _roots(features, self.weights) * float(np.interp(level, _LEVELS, self.quantiles))

    def check(self) -> None:
        require(
            self.weights.shape == (_ERROR_FEATURES,) and self.quantiles.shape == _LEVELS.shape, "intervals"
        )


def error_features(users: RatingMoments, items: RatingMoments, fractions: Float64) -> Float64:
    """(pairs, features) that predict a squared error.

    `fractions` places each prediction in the range, near whose ends it errs less.
    """
    sides = [one for side in (users, items) for one in (side.variances(1), 1 / np.sqrt(1 + side.counts))]
    return np.column_stack([np.ones(len(fractions)), fractions * (1 - fractions), *sides])


def _roots(features: Float64, weights: Float64) -> Float64:
    """The root of each expected squared error. Not by BLAS, whose rounding depends on the batch."""
    return np.asarray(np.sqrt(sum(one * weight for one, weight in zip(features.T, weights, strict=True))))
