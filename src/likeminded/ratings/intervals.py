"""Intervals for a rating, calibrated on ratings that a trial fit did not see.

The square of an error is expected to be a sum of a few causes, with weights that are never negative. An
interval is the root of that sum, times a quantile of the held-out errors measured in such roots.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from likeminded.arrays import Array, Float64
from likeminded.errors import require
from likeminded.ratings.spreads import Spreads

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
