"""Choosing some columns for each row, from one source after another."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from likeminded.core.arrays import Array, Bool, Float32, Int32, Sparse, from_rows
from likeminded.core.errors import require
from likeminded.core.kernels import Csr, Links, selection
from likeminded.core.threads import scratch

_WHOLE_ROWS = 2**31 - 1
_ALL_ALLOWED, _NO_COLUMNS = np.empty(0, bool), np.empty(0, np.int32)


@dataclass(frozen=True)
class Shortlist:
    """Some columns with their vectors, few enough to score them all for each row."""

    members: Int32
    vectors: Float32  # (blocks of members, dimensions, members in a block)

    @classmethod
    def build(cls, members: Array, vectors: Float32) -> Self:
        """From a vector for each member."""
        padded = np.pad(vectors, ((0, -len(members) % selection.DOTS_AT_ONCE), (0, 0)))
        blocks = padded.reshape(-1, selection.DOTS_AT_ONCE, vectors.shape[1]).swapaxes(1, 2)
        return cls(members.astype(np.int32), np.ascontiguousarray(blocks, np.float32))

    def check(self) -> None:
        blocks, _, each = self.vectors.shape
        require(each == selection.DOTS_AT_ONCE and blocks == -(-len(self.members) // each), "shortlists")


class Selection:
    """A list for each row, with `room` for all that will be added. No column comes twice, nor a barred one.

    `fill` asks for more than k where a list would otherwise be shorter than that.
    """

    def __init__(
        self, rows: int, width: int, room: int, allowed: Bool | None = None, excluded: Sparse | None = None
    ) -> None:
        self._marks = scratch(width)
        barred = (
            (np.zeros(rows + 1, np.int32), _NO_COLUMNS)
            if excluded is None
            else (excluded.indptr, excluded.indices)
        )
        self._chosen = (
            np.empty((rows, room), np.int32),
            np.empty((rows, room), np.float32),
            np.zeros(rows, np.int32),
        )
        self._lists: Any = (_ALL_ALLOWED if allowed is None else allowed, *barred, *self._chosen)

    def allow(self, allowed: Bool) -> None:
        """From now on, add only these columns."""
        self._lists = (allowed, *self._lists[1:])

    def add_products(
        self,
        k: int,
        left: Links,
        lane: int,
        right: Csr,
        depth: int = _WHOLE_ROWS,
        shared: bool = False,
        fill: int = 0,
    ) -> None:
        """The largest positive cells of `left @ right`. Of a row of `right`, up to `depth` cells are read.

        If `shared`, only the cells count that at least two rows of `right` have.
        """
        selection.add_largest_products(
            self._lists, k, fill, left, lane, right, depth, shared, self._marks.view(np.float32)
        )

    def add_dots(self, k: int, left: Float32, shortlist: Shortlist, fill: int = 0) -> None:
        """The members whose vectors have the largest products with the leading dimensions of `left`."""
        require(left.shape[1] >= shortlist.vectors.shape[1], "vectors")
        selection.add_largest_dots(
            self._lists, k, fill, left, shortlist.vectors, shortlist.members, self._marks
        )

    def add_first(self, k: int, order: Int32, fill: int = 0) -> None:
        selection.add_first(self._lists, k, fill, order, self._marks)

    def unsorted(self) -> Csr:
        """The lists with their values, in the order in which they were found."""
        return selection.packed(*self._chosen, False)

    def matrix(self) -> Sparse:
        is_short = self._chosen[0].shape[1] <= selection.MOST_SORTED
        matrix = from_rows(*selection.packed(*self._chosen, is_short), len(self._marks))
        if not is_short:
            matrix.sort_indices()
        return matrix
