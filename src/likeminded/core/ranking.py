"""Ranked lists of row numbers. Top-k and tie-breaking are written here, once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Array,
    Bool,
    Float32,
    Float64,
    Int32,
    Int64,
    Sparse,
    canonical,
    cell_rows,
    filter_cells,
    places_in_lists,
    starts_of,
    sum_cells,
)
from likeminded.core.kernels.selection import largest_cells, top_k


@dataclass(frozen=True)
class Ranked:
    """Ranked lists, end to end: list i is `rows[starts[i]:starts[i + 1]]`, best first.

    Of equal scores, the lower row comes first.
    """

    starts: Int64
    rows: Int32
    scores: Float32

    @classmethod
    def from_dense(cls, scores: Float32, k: int, excluded: Sparse | None = None) -> Self:
        """The best columns in each row of `scores`, which is overwritten."""
        count, width = scores.shape
        if excluded is not None:
            scores[cell_rows(excluded), excluded.indices] = -np.inf
        row_starts = np.arange(count + 1, dtype=np.int64) * width
        cells, starts = top_k(scores.ravel(), row_starts, max(min(k, width), 1))
        return cls(starts, (cells % max(width, 1)).astype(np.int32), scores.ravel()[cells])

    @classmethod
    def from_sparse(cls, scores: Sparse, k: int) -> Self:
        """The best stored cells in each row of `scores`."""
        scores = canonical(scores)
        cells, starts = top_k(scores.data, scores.indptr.astype(np.int64), max(min(k, scores.shape[1]), 1))
        return cls(starts, scores.indices[cells], scores.data[cells])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """All the parts' lists, in order."""
        starts = starts_of(np.concatenate([part.sizes for part in parts]))
        return cls(starts, np.concatenate([p.rows for p in parts]), np.concatenate([p.scores for p in parts]))

    def take(self, lists: Array) -> Self:
        """The given lists, in order."""
        sizes = self.sizes[lists]
        entries = np.repeat(self.starts[lists], sizes) + places_in_lists(sizes)
        return type(self)(starts_of(sizes), self.rows[entries], self.scores[entries])

    def as_matrix(self, width: int) -> Sparse:
        """(lists, width): each entry's score, in the column of its row number."""
        return sum_cells(self.owners, self.rows, self.scores, (len(self.sizes), width))

    @property
    def sizes(self) -> Int64:
        return np.diff(self.starts)

    @property
    def owners(self) -> Array:
        """The list that each entry is in."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def ranks(self) -> Int64:
        """Each entry's rank in its list, from 1."""
        return places_in_lists(self.sizes) + 1


def largest(matrix: Sparse, k: int) -> Sparse:
    """Only the k largest cells of each row. Of equal values, the lower column stays."""
    return filter_cells(matrix, among_largest(matrix, k))


def among_largest(matrix: Sparse, k: int) -> Bool:
    """For each stored cell, whether `largest` keeps it."""
    return largest_cells(matrix.indptr, matrix.data.view(np.uint32), k)


def rounded(scores: Array) -> Float64:
    """Scores as users get them: without the digits that float32 only appears to have."""
    return scores.astype(np.float64).round(6)
