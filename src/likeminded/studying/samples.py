"""Pairs of users, and their means and correlations with jackknife replicates.

Users are dealt into groups, and a replicate leaves out every pair with a user of one group on either side.
All figures of a study use the same groups, so the replicates of any two can be subtracted or divided.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from likeminded.arrays import Array, Bool, Float64, Int32, marked, row_sizes
from likeminded.studying.entries import Figure, quotient
from likeminded.validation.intervals import SMALLEST_CELL, pair_masks

_GROUPS = 50
_LUCKY_ERRORS = 4


def deal(count: int, rng: np.random.Generator) -> Int32:
    """A group for each of `count` users."""
    return (rng.permutation(count) % _GROUPS).astype(np.int32)


@dataclass(frozen=True)
class Sample:
    """Pairs of users. A figure about single users pairs each one with themselves."""

    groups: Int32  # Of every user, in the sample or not.
    first: Int32
    second: Int32
    weights: Float64  # How many of all such pairs each one stands for.

    @classmethod
    def of(cls, groups: Int32, first: Array, second: Array, weight: float | Array = 1.0) -> Self:
        return cls(groups, first.astype(np.int32), second.astype(np.int32), np.zeros(len(first)) + weight)

    @classmethod
    def of_users(cls, groups: Int32, users: Array) -> Self:
        return cls.of(groups, users, users)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def group_count(self) -> int:
        return min(len(self.groups), _GROUPS)

    @property
    def masks(self) -> Array:
        """(replicates, pairs)"""
        return pair_masks(self.groups[self.first], self.groups[self.second], self.group_count)

    def where(self, keep: Array) -> Self:
        return replace(self, first=self.first[keep], second=self.second[keep], weights=self.weights[keep])

    def turned(self, turn: Bool) -> Self:
        """With the marked pairs the other way round."""
        first, second = np.where(turn, [self.second, self.first], [self.first, self.second])
        return replace(self, first=first, second=second)

    def cells(self, codes: Array, count: int) -> "Cells":
        """`codes` puts each pair in a cell from 0 to `count`, or in none with -1."""
        return Cells(self, np.where(codes < 0, count, codes).astype(np.int64), count)

    def only(self, keep: Bool | None = None) -> "Cells":
        """One cell, with the pairs that `keep` marks, or with all."""
        return self.cells(np.zeros(len(self), int) if keep is None else keep - 1, 1)


@dataclass(frozen=True)
class Cells:
    sample: Sample
    codes: Array  # A pair in no cell has the code `count`.
    count: int

    def means(self, values: Array) -> list[Figure]:
        return self.figures(quotient(self.sums(values), self._totals))

    def ratios(self, above: Array, below: Array) -> list[Figure]:
        return self.figures(quotient(self.sums(above), self.sums(below)), (0.0, np.inf))

    def correlations(self, x: Array, y: Array) -> list[Figure]:
        x, y = x.astype(np.float64), y.astype(np.float64)
        mx, my, xy, xx, yy = (quotient(self.sums(v), self._totals) for v in (x, y, x * y, x * x, y * y))
        spreads = [np.sqrt(np.where(v > 1e-12, v, np.nan)) for v in (xx - mx**2, yy - my**2)]
        found = self.figures((xy - mx * my) / (spreads[0] * spreads[1]), (-1.0, 1.0))
        # Two amounts that are nearly always zero have a slight negative correlation in every replicate.
        return [replace(one, chance=_LUCKY_ERRORS / np.sqrt(one.pairs or 1)) for one in found]

    def sums(self, values: Array) -> Float64:
        """(cells, replicates) of the weighted sum."""
        values, width = values * self.sample.weights, self.sample.group_count
        first, second = self._places
        size = (self.count + 1) * width
        lost = np.bincount(first, values, size) + np.bincount(second, values * (first != second), size)
        totals = np.bincount(self.codes, values, self.count + 1)[:, None]
        left = np.hstack([totals, totals - lost.reshape(-1, width)])[:-1]
        return np.where(np.abs(left) > 1e-9 * np.abs(totals[:-1]), left, 0.0)  # All lost, but for rounding.

    def figures(self, replicates: Float64, bounds: tuple[float, float] = (0.0, 1.0)) -> list[Figure]:
        return [
            Figure(row, users, pairs, bounds, private)
            for row, (users, pairs, private) in zip(replicates, self._sizes, strict=True)
        ]

    @cached_property
    def _totals(self) -> Float64:
        return self.sums(np.ones(len(self.sample)))

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        sample, starts = self.sample, self.codes * self.sample.group_count
        return starts + sample.groups[sample.first], starts + sample.groups[sample.second]

    @cached_property
    def _sizes(self) -> list[tuple[int, int | None, bool]]:
        sample, shape = self.sample, (self.count + 1, len(self.sample.groups))
        firsts, seconds = (marked(self.codes, side, shape) for side in (sample.first, sample.second))
        users, pairs = row_sizes(firsts + seconds), np.bincount(self.codes, minlength=shape[0])
        private = np.minimum(row_sizes(firsts), row_sizes(seconds)) < SMALLEST_CELL
        single = np.array_equal(sample.first, sample.second)
        return [
            (int(users[c]), None if single else int(pairs[c]), bool(private[c])) for c in range(self.count)
        ]
