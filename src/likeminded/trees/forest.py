"""Trees as arrays, and the tables that score them by bit masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likeminded.arrays import Bool, Float32, Float64, Int32, UInt8, UInt32, within
from likeminded.errors import require
from likeminded.kernels.lanes import LANES
from likeminded.kernels.masks import ALL_LEAVES, LEAVES, Bins, lowest_leaves, narrow
from likeminded.kernels.ranker import Splits

SPLITS = LEAVES - 1
MOST_CATEGORIES = 256
UNUSED = -1


@dataclass(frozen=True)
class Forest:
    """Splits are numbered parent first, and leaves from the left. A child `c < 0` is leaf `~c`."""

    category_counts: Int32  # (features,) 0 for a numeric feature.
    feature: Int32  # (trees, SPLITS) `UNUSED` past a tree's last split.
    threshold: Float32  # A number up to this goes left.
    categories: UInt8  # (trees, SPLITS, MOST_CATEGORIES / 8) Packed bits: the categories that go left.
    missing_left: Bool
    left: Int32
    right: Int32
    leaf_values: Float32  # (trees, LEAVES)
    leaf_sizes: Float32  # (trees, LEAVES) How many training rows reached each.

    def __len__(self) -> int:
        return len(self.feature)

    @property
    def mask_width(self) -> int:
        return len(self) + -len(self) % LANES

    def leaves(self, values: Float32) -> UInt8:
        """(rows, trees): the leaf that each row of `values` (rows, features) reaches."""
        return lowest_leaves(narrow(self._all_bins, np.ascontiguousarray(values)))[:, : len(self)]

    def scores(self, values: Float32) -> Float64:
        return np.asarray(
            self.leaf_values[np.arange(len(self)), self.leaves(values)].sum(axis=1, dtype=float)
        )

    @cached_property
    def splits(self) -> Splits:
        """For trees with no categories, on values that are never missing."""
        return Splits(self.feature, self.threshold, self._left_leaves, self.leaf_values)

    def contributions(self, row: Float32) -> tuple[float, Float64]:
        """The mean score in training, and each feature's part in this row's difference from it.

        Each split on the row's path gets the change that it makes to the mean of the leaves still in reach.
        """
        parts, mean = np.zeros(len(row)), 0.0
        for tree, leaf in enumerate(self.leaves(row[None])[0].tolist()):
            sizes, first, end = self.leaf_sizes[tree] + 1e-9, 0, LEAVES
            values = self.leaf_values[tree].astype(np.float64)
            before = np.average(values, weights=sizes)
            mean, split = mean + before, 0 if self.feature[tree, 0] != UNUSED else ~0
            while split >= 0:
                feature, middle = self.feature[tree, split], int(self._left_leaves[tree, split]).bit_length()
                first, end = (first, middle) if leaf < middle else (middle, end)
                split = (self.left if leaf < middle else self.right)[tree, split]
                after = values[leaf] if split < 0 else np.average(values[first:end], weights=sizes[first:end])
                parts[feature] += after - before
                before = after
        return float(mean), parts

    @cached_property
    def _all_bins(self) -> Bins:
        return self.bins(range(len(self.category_counts)))

    def bins(self, features: Sequence[int]) -> Bins:
        tables = [self._table(feature) for feature in features]
        return Bins(
            np.cumsum([0, *(len(edges) for edges, _ in tables)]).astype(np.int32),
            np.concatenate([np.empty(0, np.float32), *(edges for edges, _ in tables)]),
            np.concatenate([np.empty((0, self.mask_width), np.uint32), *(masks for _, masks in tables)]),
        )

    def _table(self, feature: int) -> tuple[Float32, UInt32]:
        at = trees, _ = np.nonzero(self.feature == feature)
        if count := self.category_counts[feature]:
            edges = np.arange(count, dtype=np.float32)
            goes_left = np.unpackbits(self.categories[at], axis=1, count=count).T.astype(bool)
        else:
            edges = np.unique(np.append(self.threshold[at], np.float32(np.inf)))
            goes_left = edges[:, None] <= self.threshold[at]
        goes_left = np.vstack([goes_left, self.missing_left[at]])
        masks = np.full((len(goes_left), self.mask_width), ALL_LEAVES)
        np.bitwise_and.at(masks.T, trees, np.where(goes_left, ALL_LEAVES, ~self._left_leaves[at]).T)
        return np.append(edges, np.float32(np.nan)), masks

    @cached_property
    def _left_leaves(self) -> UInt32:
        """(trees, SPLITS) The leaves under each split's left child."""
        trees = np.arange(len(self))
        left, under = np.zeros((2, len(self), SPLITS), np.uint32)

        def leaves_of(child: Int32) -> UInt32:
            leaf = np.uint32(1) << np.maximum(~child, 0).astype(np.uint32)
            return np.where(child < 0, leaf, under[trees, np.maximum(child, 0)])

        for split in reversed(range(SPLITS)):
            left[:, split] = leaves_of(self.left[:, split])
            under[:, split] = left[:, split] | leaves_of(self.right[:, split])
        return np.asarray(left)

    def check(self) -> None:
        splits = (self.feature, self.threshold, self.missing_left, self.left, self.right)
        require(all(part.shape == (len(self), SPLITS) for part in splits), "trees")
        require(self.categories.shape == (len(self), SPLITS, MOST_CATEGORIES // 8), "trees")
        require(self.leaf_values.shape == self.leaf_sizes.shape == (len(self), LEAVES), "trees")
        require(within(self.feature - UNUSED, len(self.category_counts) + 1), "trees")
        require(within(self.category_counts, MOST_CATEGORIES + 1), "trees")
        require(within(np.r_[self.left, self.right] + LEAVES, LEAVES + SPLITS), "trees")
        children, parents = np.r_[self.left, self.right], np.arange(SPLITS)
        require(((children < 0) | (children > parents)).all(), "trees")
        # With the last leaf never ruled out, no mask is empty and no lookup passes the end.
        require(not (self._left_leaves >> SPLITS).any(), "trees")
