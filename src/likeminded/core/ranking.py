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
    from_rows,
    places_in_lists,
    row_sizes,
    starts_of,
    sum_cells,
)
from likeminded.core.kernels import Csr, csr
from likeminded.core.kernels.selection import largest_cells, top_k

_UNSCALED = np.empty(0, np.float32)


@dataclass(frozen=True)
class Ranked:
    """Ranked lists, end to end: list i is `rows[starts[i]:starts[i + 1]]`, best first.

    Of equal scores, the lower row comes first.
    """

    starts: Int64
    rows: Int32
    scores: Float32
    notes: Int32 | None = None
    """A number that goes with each entry, such as its reason."""

    @classmethod
    def empty(cls, count: int) -> Self:
        return cls(np.zeros(count + 1, np.int64), np.empty(0, np.int32), _UNSCALED)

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
        return cls.from_cells(scores, scores.data, k)

    @classmethod
    def from_cells(cls, cells: Sparse, scores: Float32, k: int, notes: Int32 | None = None) -> Self:
        """The best in each row of a matrix with sorted columns, by a score and any note for each cell."""
        best, starts = top_k(scores, cells.indptr.astype(np.int64), max(min(k, cells.shape[1]), 1))
        return cls(starts, cells.indices[best], scores[best], None if notes is None else notes[best])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """All the parts' lists, in order."""
        if len(parts) == 1:
            return parts[0]
        starts = starts_of(np.concatenate([part.sizes for part in parts]))
        rows, scores = np.concatenate([p.rows for p in parts]), np.concatenate([p.scores for p in parts])
        notes = [part.notes for part in parts if part.notes is not None]
        return cls(starts, rows, scores, np.concatenate(notes) if notes else None)

    def take(self, lists: Array) -> Self:
        """The given lists, in order."""
        sizes = self.sizes[lists]
        entries = np.repeat(self.starts[lists], sizes) + places_in_lists(sizes)
        return self.entries(entries, starts_of(sizes))

    def entries(self, places: Array, starts: Int64) -> Self:
        """New lists, which begin at `starts`, of the entries in these places."""
        notes = None if self.notes is None else self.notes[places]
        return type(self)(starts, self.rows[places], self.scores[places], notes)

    def kept(self, marked: Bool) -> Self:
        """The same lists with only the marked entries."""
        (places,) = marked.nonzero()
        return self.entries(places, places.searchsorted(self.starts))

    def after(self, offset: int) -> Self:
        """Each list without its first entries."""
        return self.kept(self.ranks > offset) if offset else self

    def continued(self, lists: Array, more: Self) -> Self:
        """With the lists of `more` added to the ends of the given ones."""
        owners = np.concatenate([self.owners, lists[more.owners]])
        starts = starts_of(np.bincount(owners, minlength=len(self.starts) - 1))
        return self.joined([self, more]).entries(np.argsort(owners, kind="stable"), starts)

    def as_matrix(self, width: int) -> Sparse:
        """(lists, width): each entry's score, in the column of its row number."""
        return sum_cells(self.owners, self.rows, self.scores, (len(self.sizes), width))

    @property
    def sizes(self) -> Int64:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> Array:
        """The list that each entry is in."""
        return np.arange(len(self.starts) - 1).repeat(self.sizes)

    @property
    def ranks(self) -> Int64:
        """Each entry's rank in its list, from 1."""
        return np.arange(1, len(self.rows) + 1) - self.starts[:-1].repeat(self.sizes)


def largest(matrix: Sparse, k: int) -> Sparse:
    """Only the k largest cells of each row. Of equal values, the lower column stays."""
    if row_sizes(matrix).max(initial=0) <= k:
        return matrix
    return from_rows(
        *largest_in_rows(matrix, np.arange(matrix.shape[0], dtype=np.int32), k)[0], matrix.shape[1]
    )


def largest_in_rows(
    matrix: Sparse, rows: Int32, k: int, scales: Float32 = _UNSCALED, sign: float = 1.0
) -> tuple[Csr, Int32]:
    """The k largest or smallest cells in these rows, once columns are scaled; and where they lie."""
    return largest_cells(csr(matrix), rows, k, scales, sign)


def among_largest(matrix: Sparse, k: int, sign: float = 1.0) -> Bool:
    """For each stored cell, whether `largest` keeps it. A `sign` of -1 asks for the smallest."""
    sizes = row_sizes(matrix)
    keep = np.repeat(sizes <= k, sizes)
    keep[largest_in_rows(matrix, np.flatnonzero(sizes > k).astype(np.int32), k, sign=sign)[1]] = True
    return keep


def rounded(scores: Array) -> Float64:
    """Scores as users get them: without the digits that float32 only appears to have."""
    return scores.astype(np.float64).round(6)
