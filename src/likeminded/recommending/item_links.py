"""Item-to-item scores among the most popular items (EASE: Steck 2019)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from likeminded.arrays import Float32, Int32, Sparse, column_sizes, places_of, with_columns, within
from likeminded.errors import require
from likeminded.products import times
from likeminded.recommending.popularity import FEWEST_USERS

_MOST_ITEMS = 3000
"""The solve is cubic in this, so it is fixed. Less popular items are reached through votes."""

_PENALTY = 45


@dataclass(frozen=True)
class ItemLinks:
    items: Int32  # Sorted.
    places: Int32  # Each item's among those, or `NOBODY`.
    weights: Float32  # How much having seen the row's item speaks for the column's.

    @classmethod
    def of(cls, seen: Sparse) -> Self:
        """With P = (XᵀX + λI)⁻¹, the weights are -P / diag(P), and zero on the diagonal."""
        viewers = column_sizes(seen)
        top = np.argsort(-viewers, kind="stable")[:_MOST_ITEMS]
        items = np.sort(top[viewers[top] >= FEWEST_USERS]).astype(np.int32)
        places = places_of(items, len(viewers))
        if not len(items):
            return cls(items, places, np.zeros((0, 0), np.float32))
        head = with_columns(seen, places, len(items))
        gram = (head.T @ head).toarray(order="F")
        gram[np.diag_indices_from(gram)] += _PENALTY * np.sqrt(viewers[items].mean())
        inverse = np.triu(lapack.spotri(lapack.spotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0])
        weights = np.ascontiguousarray((inverse + inverse.T) / -inverse.diagonal())
        np.fill_diagonal(weights, 0)
        return cls(items, places, weights)

    def narrowed(self, matrix: Sparse) -> Sparse:
        """(users, `items`) of (users, all items)."""
        return with_columns(matrix, self.places, len(self.items))

    def scores(self, history: Sparse) -> Float32:
        """(users, `items`)"""
        return times(self.narrowed(history), self.weights)

    def check(self) -> None:
        require(self.weights.shape == (len(self.items),) * 2 and (np.diff(self.items) > 0).all(), "items")
        require(within(self.places + 1, len(self.items) + 1), "items")
