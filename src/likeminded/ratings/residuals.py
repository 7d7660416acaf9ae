"""What is left of each rating without its item's mean and its rater's generosity.

Every test against chance starts here. It takes no fitted model, so it is the same for both methods.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Array,
    Float64,
    Sparse,
    binarize,
    canonical,
    cell_rows,
    column_sizes,
    row_sizes,
    row_sums,
    with_values,
)
from likeminded.core.products import values_at

_ROUNDS = 5
_PSEUDO_RATINGS = 1


@dataclass(frozen=True)
class Residuals:
    """Ratings less a bias for the user and one for the item. Each item's add up to zero."""

    cells: Sparse  # (users, items)
    generosity: Float64  # Each user's bias.
    levels: Float64  # Each item's.

    @classmethod
    def fit(cls, ratings: Sparse) -> Self:
        """By alternating means. The mean of an item's only rating would leave nothing, so it is shrunk."""
        users, items = cell_rows(ratings), ratings.indices
        raters, generosity = column_sizes(ratings), np.zeros(ratings.shape[0])
        for _ in range(_ROUNDS):
            totals = np.bincount(items, ratings.data - generosity[users], len(raters))
            left = ratings.data - (totals / (raters + _PSEUDO_RATINGS))[items]
            generosity = np.bincount(users, left, len(generosity)) / (row_sizes(ratings) + _PSEUDO_RATINGS)
        left = ratings.data - generosity[users]
        levels = np.bincount(items, left, len(raters)) / np.maximum(raters, 1)
        return cls(with_values(ratings, (left - levels[items]).astype(np.float32)), generosity, levels)

    @cached_property
    def variance(self) -> float:
        """That of one rating about its two biases."""
        freedom = self.cells.nnz - np.count_nonzero(column_sizes(self.cells))
        return float(np.square(self.cells.data).sum(dtype=np.float64) / max(freedom, 1))

    def preferences(self, ratings: Sparse, topics: Sparse) -> Sparse:
        """(users, topics): by how many standard errors a user rates a topic's items above their other items.

        `ratings` may be anyone's, and `topics` is (items, topics). Only rated topics have a cell.
        """
        counts = canonical(binarize(ratings) @ topics)
        sums = values_at(
            canonical(centred(ratings, ratings.data - self.levels[ratings.indices]) @ topics), counts
        )
        others = 1 - counts.data / row_sizes(ratings)[cell_rows(counts)]
        errors = np.sqrt(self.variance * counts.data * others)
        return with_values(counts, (sums / np.where(errors > 1e-5, errors, np.inf)).astype(np.float32))


def centred(cells: Sparse, values: Array) -> Sparse:
    """The matrix with these values, each less the mean of its row."""
    means = row_sums(cells, values) / np.maximum(row_sizes(cells), 1)
    return with_values(cells, (values - means[cell_rows(cells)]).astype(np.float32))
