"""The hybrid tree-encoded linear model of section 5.1, once fitted.

It has a weight for each leaf and each original feature. So it is a tree ensemble with new leaf values plus a
linear term, and answering needs no one-hot matrix.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from likeminded.arrays import Array, Float32, Float64, Int32, Sparse, starts_of, varies
from likeminded.errors import require
from likeminded.kernels.masks import LEAVES, Bins, narrow
from likeminded.kernels.scoring import PairModel, Side, score_listed
from likeminded.similarity.features import FeatureSet
from likeminded.trees.forest import Forest


@dataclass(frozen=True)
class Scaling:
    """How original features enter the linear model: a category as one column each, a number as one column.

    A number is held to the range seen in training, so that an outlier cannot run away with a prediction.
    A missing value adds nothing.
    """

    category_counts: Int32
    low: Float32
    high: Float32
    centre: Float64
    spread: Float64

    @classmethod
    def of(cls, values: Float32, category_counts: Int32) -> Self:
        known = [column[~np.isnan(column)].astype(np.float64) for column in values.T]
        # The median keeps a mostly zero feature sparse.
        figures = [
            (x.min(), x.max(), np.median(x), x.std() if varies(x) else 1) if len(x) else (0, 0, 0, 1)
            for x in known
        ]
        low, high, centre, spread = np.array(figures, np.float64).T.copy()
        return cls(category_counts, low.astype(np.float32), high.astype(np.float32), centre, spread)

    @cached_property
    def starts(self) -> Array:
        """Where each feature's columns start, and where the last one's end."""
        return starts_of(np.maximum(self.category_counts, 1))

    def cells(self, values: Float32, features: range) -> tuple[Array, Float64]:
        """For `values` (rows, features): the column that each falls in, and what it puts there."""
        categorical, missing = self.category_counts[features] > 0, np.isnan(values)
        held = np.clip(values, self.low[features], self.high[features])
        amounts = np.where(categorical, 1, (held - self.centre[features]) / self.spread[features])
        columns = self.starts[features] + np.where(categorical & ~missing, values, 0).astype(np.int32)
        return columns, np.where(missing, 0, amounts)

    def check(self) -> None:
        parts = (self.low, self.high, self.centre, self.spread)
        require(all(part.shape == self.category_counts.shape for part in parts), "linear terms")


def encode(forest: Forest, scaling: Scaling, values: Float32) -> Sparse:
    """The linear model's input: a column for each leaf of each tree, then the original features."""
    columns, amounts = scaling.cells(values, range(values.shape[1]))
    leaves = forest.leaves(values) + LEAVES * np.arange(len(forest), dtype=np.int32)
    columns = np.hstack([leaves, columns + LEAVES * len(forest)], dtype=np.int32)
    amounts = np.hstack([np.ones(leaves.shape), amounts])
    starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    shape = len(values), LEAVES * len(forest) + scaling.starts[-1]
    encoded = sp.csr_array((amounts.ravel(), columns.ravel(), starts), shape)
    encoded.eliminate_zeros()
    return encoded


@dataclass(frozen=True)
class Hybrid:
    """Its raw score is a similarity for regression, and log-odds for classification."""

    forest: Forest  # Its leaf values are the linear model's weights.
    scaling: Scaling
    weights: Float64  # Of the original features' columns.
    intercept: float
    penalty: float

    def contributions(self, row: Float32) -> tuple[float, Float64]:
        """A constant, and what each feature of the row adds to it, through the trees and directly."""
        mean, parts = self.forest.contributions(row)
        (columns,), (amounts,) = self.scaling.cells(row[None], range(len(row)))
        return self.intercept + mean, parts + self.weights[columns] * amounts

    def check(self) -> None:
        require(np.array_equal(self.forest.category_counts, self.scaling.category_counts), "linear terms")
        require(self.weights.shape == (self.scaling.starts[-1],), "linear terms")


@dataclass(frozen=True)
class HybridScorer:
    """A hybrid model in three parts: what the target settles, what the other user does, and the rest."""

    model: Hybrid
    features: FeatureSet
    target_bins: Bins
    other_bins: Bins
    pair: PairModel

    @classmethod
    def of(cls, model: Hybrid, features: FeatureSet) -> Self:
        forest, scaling, columns = model.forest, model.scaling, features.pair_columns
        slopes = model.weights[scaling.starts[columns]] / scaling.spread[columns]
        pair = PairModel(
            forest.bins(columns),
            slopes,
            scaling.low[columns],
            scaling.high[columns],
            np.pad(forest.leaf_values.ravel(), (0, LEAVES * (-len(forest) % 4))),
            len(features.overlaps),
        )
        return cls(
            model, features, forest.bins(features.target_columns), forest.bins(features.other_columns), pair
        )

    def __call__(self, values: Float32) -> Float32:
        """Raw scores of rows of all features, equal to the bit to those of a search."""
        target, other, pair = np.split(
            values, [self.features.other_columns.start, self.features.pair_columns.start], 1
        )
        each, sides = np.arange(len(values) + 1, dtype=np.int32), (self.targets(target), self.others(other))
        return score_listed(self.pair, *sides, each, each[:-1], np.ascontiguousarray(pair.T))

    def targets(self, values: Float32) -> Side:
        centres = self.model.scaling.centre[self.features.pair_columns]
        constant = self.model.intercept + float(np.sum(self.pair.slopes * (self.pair.lows - centres)))
        return self._side(values, self.features.target_columns, self.target_bins, constant)

    def others(self, values: Float32) -> Side:
        return self._side(values, self.features.other_columns, self.other_bins, 0.0)

    def _side(self, values: Float32, features: range, bins: Bins, constant: float) -> Side:
        columns, amounts = self.model.scaling.cells(values, features)
        offsets = np.full(len(values), constant)
        for term in (self.model.weights[columns] * amounts).T:
            offsets += term
        return Side(narrow(bins, np.ascontiguousarray(values)), offsets)
