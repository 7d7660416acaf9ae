"""Between ratings as given and as fitted: less their mean, and divided by a unit."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Array, Float32, Float64

_DIGITS = 6


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    mean: float
    unit: float  # The range for the paper's method, else the standard deviation. 0 if all are equal.

    @classmethod
    def of(cls, ratings: Float64, *, standardised: bool) -> Self:
        low, high = float(ratings.min()), float(ratings.max())
        spread = float(ratings.std()) if standardised and low < high else high - low
        return cls(low, high, float(ratings.mean().clip(low, high)), spread)

    @property
    def bounds(self) -> Float32:
        """The lowest and the highest rating, as fitted."""
        return self.fitted(np.array([self.low, self.high]))

    def fitted(self, ratings: Array) -> Float32:
        """A described person's rating from outside the range counts as the nearest end of it."""
        return np.asarray((ratings.clip(self.low, self.high) - self.mean) / (self.unit or 1), np.float32)

    def fractions(self, values: Array) -> Float64:
        """Fitted values as places in the range, from 0 to 1: eq. 26."""
        ratings = self.mean + self.unit * values.astype(np.float64)
        return np.asarray(np.clip((ratings - self.low) / (self.high - self.low or 1), 0, 1))

    def ratings(self, values: Array) -> Float64:
        """Fitted values as ratings within the range: eq. 27."""
        return self.levels(values).clip(self.low, self.high)

    def levels(self, values: Array) -> Float64:
        """The same, but free to leave the range."""
        return self._rounded(self.mean + self.unit * values.astype(np.float64))

    def points(self, differences: Array) -> Float64:
        """Differences between fitted values, as differences between ratings."""
        return self._rounded(self.unit * differences.astype(np.float64))

    def _rounded(self, figures: Float64) -> Float64:
        """Without the digits that float32 only appears to have, whatever the scale. Never minus zero."""
        if self.low == self.high:
            return figures + 0.0
        return figures.round(min(_DIGITS - math.floor(math.log10(self.high - self.low)), 200)) + 0.0
