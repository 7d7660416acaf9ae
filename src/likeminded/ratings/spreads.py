"""How far apart the ratings of one item, or of one user, lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Array, Float32, Int32, Sparse, cell_rows, take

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
