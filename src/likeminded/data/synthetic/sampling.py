"""Weighted draws, many at a time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Urns:
    """Rows shared out among numbered urns, to be drawn in proportion to their weights."""

    rows: Ints
    """Sorted by urn."""
    edges: Floats
    """The running weight before each of `rows`, then the total."""
    starts: Ints
    """Where each urn begins in `rows`, then the end."""

    @classmethod
    def fill(cls, urn: Ints, weight: Floats) -> Self:
        rows = np.argsort(urn, kind="stable")
        return cls(rows, np.append(0.0, weight[rows].cumsum()), np.append(0, np.bincount(urn).cumsum()))

    def draw(self, rng: Generator, urn: Ints) -> Ints:
        """One row from each urn named, with replacement. Each must hold some weight."""
        start, stop = self.starts[urn], self.starts[urn + 1]
        low, high = self.edges[start], self.edges[stop]
        found = np.searchsorted(self.edges, low + rng.random(len(urn)) * (high - low), side="right") - 1
        # Rounding can land a draw on the urn's upper edge.
        return self.rows[np.minimum(found, stop - 1)]


def weighted(rng: Generator, weight: Floats, count: int) -> Ints:
    """`count` row numbers, each drawn in proportion to its weight."""
    return rng.choice(len(weight), count, p=weight / weight.sum())


def zipf(count: int, exponent: float) -> Floats:
    """Weights that fall as a power of rank."""
    return np.arange(1, count + 1, dtype=np.float64) ** -exponent
