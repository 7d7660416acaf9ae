"""Trees as arrays, and the tables that score them by bit masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likeminded.arrays import Bool, Float32, Int32, UInt8, UInt32, within
from likeminded.errors import require
from likeminded.kernels.scoring import ALL_LEAVES, LEAVES, Bins, lowest_leaves, narrow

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

    def __len__(self) -> int:
        return len(self.feature)

    def leaves(self, values: Float32) -> UInt8:
        """(rows, trees): the leaf that each row of `values` (rows, features) reaches."""
        return lowest_leaves(narrow(self.bins(range(values.shape[1])), np.ascontiguousarray(values)))

    def bins(self, features: Sequence[int]) -> Bins:
        tables = [self._table(feature) for feature in features]
        return Bins(
            np.cumsum([0, *(len(edges) for edges, _ in tables)]).astype(np.int32),
            np.concatenate([np.empty(0, np.float32), *(edges for edges, _ in tables)]),
            np.concatenate([np.empty((0, len(self)), np.uint32), *(masks for _, masks in tables)]),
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
        masks = np.full((len(goes_left), len(self)), ALL_LEAVES)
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
        require(self.leaf_values.shape == (len(self), LEAVES), "trees")
        require(within(self.feature - UNUSED, len(self.category_counts) + 1), "trees")
        require(within(self.category_counts, MOST_CATEGORIES + 1), "trees")
        require(within(np.r_[self.left, self.right] + LEAVES, LEAVES + SPLITS), "trees")
        # With the last leaf never ruled out, no mask is empty and no lookup passes the end.
        require(not (self._left_leaves >> SPLITS).any(), "trees")
