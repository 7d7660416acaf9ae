"""Item-to-item scores among the most popular items (EASE: Steck 2019)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from likeminded.arrays import Float32, Int32, Sparse, column_sizes, within
from likeminded.errors import require
from likeminded.recommending.popularity import FEWEST_USERS

_MOST_ITEMS = 3000
"""The solve is cubic in this, so it is fixed. Less popular items are reached through votes."""

_PENALTY = 45


@dataclass(frozen=True)
class ItemLinks:
    items: Int32  # Sorted.
    weights: Float32  # How much having seen the row's item speaks for the column's.

    @classmethod
    def of(cls, seen: Sparse) -> Self:
        """With P = (XᵀX + λI)⁻¹, the weights are -P / diag(P), and zero on the diagonal."""
        viewers = column_sizes(seen)
        top = np.argsort(-viewers, kind="stable")[:_MOST_ITEMS]
        items = np.sort(top[viewers[top] >= FEWEST_USERS]).astype(np.int32)
        if not len(items):
            return cls(items, np.zeros((0, 0), np.float32))
        head = seen[:, items]
        gram = (head.T @ head).toarray(order="F")
        gram[np.diag_indices_from(gram)] += _PENALTY * np.sqrt(viewers[items].mean())
        inverse = np.triu(lapack.spotri(lapack.spotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0])
        weights = np.ascontiguousarray((inverse + inverse.T) / -inverse.diagonal())
        np.fill_diagonal(weights, 0)
        return cls(items, weights)

    def scores(self, history: Sparse) -> Float32:
        """(users, `items`)"""
        return np.asarray(history[:, self.items] @ self.weights)

    def check(self) -> None:
        require(self.weights.shape == (len(self.items),) * 2 and (np.diff(self.items) > 0).all(), "items")
        require(within(self.items, np.iinfo(np.int32).max), "items")
