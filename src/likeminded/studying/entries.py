"""What the parts of a study hand in: figures, comparisons to be tested, and what could not be done."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from likeminded.arrays import Float64
from likeminded.validation.intervals import SMALLEST_CELL, Estimate

Topic: TypeAlias = Literal["tags", "attributes", "ties", "time", "individuality", "models", "lists"]


@dataclass(frozen=True)
class Figure:
    """A statistic's jackknife replicates, the sample behind them, and the range that it can lie in."""

    replicates: Float64
    users: int
    pairs: int | None
    bounds: tuple[float, float] = (0.0, 1.0)
    private: bool = False  # So few users are on one side of its pairs that it could describe one of them.

    @property
    def shown(self) -> bool:
        return not self.private and self.users >= SMALLEST_CELL and bool(np.isfinite(self.replicates).all())

    def estimate(self, risk: float = 0.05) -> Estimate:
        return Estimate.of(self.replicates, *self.bounds, risk)

    def minus(self, other: Self) -> Self:
        return self._against(other, self.replicates - other.replicates, (-np.inf, np.inf))

    def above(self, other: Self) -> Self:
        """By what share of the other this one is larger."""
        return self._against(other, quotient(self.replicates, other.replicates) - 1, (-1.0, np.inf))

    def _against(self, other: Self, replicates: Float64, bounds: tuple[float, float]) -> Self:
        return replace(self, replicates=replicates, bounds=bounds, private=not (self.shown and other.shown))


@dataclass(frozen=True)
class Row:
    """A figure, and the values of its frame's keys, as `result.KEYS` lists them."""

    frame: str
    keys: tuple[object, ...]
    figure: Figure


@dataclass(frozen=True)
class Comparison:
    """By how much `subject` exceeds `reference` in `measure`. Both are noun phrases, for sentences."""

    topic: Topic
    name: str
    profile: str | None
    subject: str
    reference: str
    measure: str
    figure: Figure
    adjusted: Figure | None = None  # The same, had every user been equally mainstream.
    attribute: str | None = None


@dataclass(frozen=True)
class Omission:
    topic: Topic
    reason: str


Entry: TypeAlias = Row | Comparison | Omission


def quotient(above: Float64, below: Float64) -> Float64:
    """NaN where there is nothing to divide by, or only what rounding left of a difference of sums."""
    return np.asarray(above / np.where(below > 1e-12, below, np.nan))
