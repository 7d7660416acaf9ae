"""What the parts of a study hand in: figures, comparisons to be tested, and what could not be done."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from likeminded.arrays import Float64
from likeminded.validation.intervals import SMALLEST_CELL, Estimate, Verdict

Topic: TypeAlias = Literal["tags", "attributes", "ties", "time", "models", "lists"]


@dataclass(frozen=True)
class Figure:
    """A statistic's jackknife replicates, the sample behind them, and the range that it can lie in."""

    replicates: Float64
    users: int
    pairs: int | None
    bounds: tuple[float, float] = (0.0, 1.0)
    private: bool = False  # So few users are on one side of its pairs that it could describe one of them.
    relative: bool = False  # It is a ratio less 1.
    chance: float = 0.0  # A size that luck alone can give it, however well the replicates agree.

    @property
    def shown(self) -> bool:
        return not self.private and self.users >= SMALLEST_CELL and bool(np.isfinite(self.replicates).all())

    def estimate(self, risk: float = 0.05) -> Estimate:
        return Estimate.of(self.replicates, *self.bounds, risk)

    def verdict(self, risk: float) -> Verdict:
        """Whether it is clearly above or below zero.

        Where few pairs share anything, a sample that has too few of those also varies too little. So a ratio
        must be clear as a logarithm too.
        """
        found = self.estimate(risk).verdict if abs(self.replicates[0]) > self.chance else "unclear"
        if not self.relative:
            return found
        logs = np.log(np.where(self.replicates > -1, 1 + self.replicates, np.nan))
        return found if Estimate.of(logs, -np.inf, np.inf, risk).verdict == found else "unclear"

    def minus(self, other: Self) -> Self:
        lucky = all(abs(one.replicates[0]) < one.chance for one in (self, other))
        difference = self._against(other, self.replicates - other.replicates, (-np.inf, np.inf))
        return replace(difference, chance=np.inf if lucky else 0.0)

    def above(self, other: Self) -> Self:
        """By what share of the other this one is larger."""
        ratio = self._against(other, quotient(self.replicates, other.replicates) - 1, (-1.0, np.inf))
        return replace(ratio, relative=True)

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
