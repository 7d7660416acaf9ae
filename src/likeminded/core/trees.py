"""Boosted trees: grown by LightGBM, and kept and scored as plain arrays."""

import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from likeminded.core.arrays import Array, Bool, Float32, Float64, Int32, UInt8, UInt32, varies, within
from likeminded.core.errors import LikeMindedError, require
from likeminded.core.kernels import LANES
from likeminded.core.kernels.ranker import Splits
from likeminded.core.kernels.trees import ALL_LEAVES, LEAVES, Bins, lowest_leaves, narrow
from likeminded.core.process import passive_openmp
from likeminded.core.threads import cached

if TYPE_CHECKING:
    from lightgbm import Booster

SPLITS = LEAVES - 1
MOST_CATEGORIES = 256
UNUSED = -1

_PATIENCE = 8
"""Boosting stops after this many trees that do not help the held-out examples."""

_DEFAULTS = {"num_leaves": LEAVES, "deterministic": True, "force_col_wise": True, "verbose": -1}
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Forest:
    """Trees as arrays, which kernels score by bit masks.

    Splits are numbered parent first, and leaves from the left. A child `c < 0` is leaf `~c`.
    """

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
        """The number of trees, rounded up to whole cache lines."""
        return len(self) + -len(self) % LANES

    def leaves(self, values: Float32) -> UInt8:
        """(rows, trees): the leaf that each row of `values` (rows, features) reaches."""
        return lowest_leaves(narrow(self._all_bins, np.ascontiguousarray(values)))[:, : len(self)]

    def scores(self, values: Float32) -> Float64:
        """(rows,): the sum of the leaves that each row reaches."""
        reached = self.leaf_values[np.arange(len(self)), self.leaves(values)]
        return np.asarray(reached.sum(axis=1, dtype=float))

    @cached
    def splits(self) -> Splits:
        """The form that the ranker's kernel takes: for trees with no categories and no missing values."""
        return self.feature, self.threshold, self._left_leaves, self.leaf_values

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

    @cached
    def _all_bins(self) -> Bins:
        return self.bins(range(len(self.category_counts)))

    def bins(self, features: Sequence[int]) -> Bins:
        """The lookup tables of these features, end to end."""
        tables = [self._table(feature) for feature in features]
        return Bins(
            np.cumsum([0, *(len(edges) for edges, _ in tables)]).astype(np.int32),
            np.concatenate([np.empty(0, np.float32), *(edges for edges, _ in tables)]),
            np.concatenate([np.empty((0, self.mask_width), np.uint32), *(masks for _, masks in tables)]),
        )

    def _table(self, feature: int) -> tuple[Float32, UInt32]:
        """A feature's bin edges and its (bins, mask width) masks, with a last bin for a missing value."""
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

    @cached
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
        children, parents = np.r_[self.left, self.right], np.arange(SPLITS)
        require(within(children + LEAVES, LEAVES + SPLITS), "trees")
        require(((children < 0) | (children > parents)).all(), "trees")
        # With the last leaf never ruled out, no mask is empty and no lookup passes the end.
        require(not (self._left_leaves >> SPLITS).any(), "trees")


@dataclass(frozen=True)
class Examples:
    """Labelled and weighted rows to learn from."""

    values: Float32  # (rows, features)
    labels: Array
    weights: Array

    def take(self, rows: Array) -> "Examples":
        return Examples(self.values[rows], self.labels[rows], self.weights[rows])


def boost(
    examples: Examples,
    category_counts: Int32,
    settings: Mapping[str, Any],
    held_out: Examples | None = None,
    **dataset: Any,
) -> "Booster":
    """Train LightGBM, with a result that does not depend on threads.

    With `held_out`, it keeps only as many trees as help there. `dataset` goes to `lightgbm.Dataset`.
    """
    # No split is made on differences of rounding.
    usable = varies(examples.values) | np.isnan(examples.values).any(axis=0)
    settings = {**_DEFAULTS, "feature_contri": usable.astype(float).tolist(), **settings}
    with _LOADING:
        if not _load_lightgbm():
            settings["num_threads"] = 1  # Spinning threads can slow a busy machine many times over.
    import lightgbm

    categorical = np.flatnonzero(category_counts).tolist()
    data = lightgbm.Dataset(
        examples.values, examples.labels, weight=examples.weights, categorical_feature=categorical, **dataset
    )
    if held_out is None:
        return lightgbm.train(settings, data)
    checks = [data.create_valid(held_out.values, held_out.labels, weight=held_out.weights)]
    stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
    return lightgbm.train(settings, data, valid_sets=checks, callbacks=[stop])


def as_forest(booster: "Booster", category_counts: Int32) -> Forest:
    """A booster's trees, copied into arrays."""
    return _forest([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]], category_counts)


def no_trees(category_counts: Int32) -> Forest:
    """A forest that scores everything 0."""
    return _forest([], category_counts)


@cache
def _load_lightgbm() -> bool:
    """Import LightGBM, which answering never needs, and return whether its idle threads sleep."""
    # If the caller loaded it first, OpenMP has already read its policy.
    may_spin = "lightgbm" in sys.modules and "OMP_WAIT_POLICY" not in os.environ
    try:
        with passive_openmp():
            import_module("lightgbm")
    except OSError as error:
        raise LikeMindedError(
            f"fitting needs LightGBM, which could not load the system's OpenMP library ({error}). Install it "
            "with `apt-get install libgomp1` on Debian or Ubuntu, or `brew install libomp` on macOS"
        ) from error
    return not may_spin


def _forest(roots: list[dict[str, Any]], category_counts: Int32) -> Forest:
    shape = (len(roots), SPLITS)
    forest = Forest(
        category_counts,
        feature=np.full(shape, UNUSED, np.int32),
        threshold=np.zeros(shape, np.float32),
        categories=np.zeros((*shape, MOST_CATEGORIES // 8), np.uint8),
        missing_left=np.zeros(shape, bool),
        left=np.full(shape, ~0, np.int32),
        right=np.full(shape, ~0, np.int32),
        leaf_values=np.zeros((len(roots), LEAVES), np.float32),
        leaf_sizes=np.zeros((len(roots), LEAVES), np.float32),
    )
    for tree, root in enumerate(roots):
        _copy(root, forest, tree, count(), count())
    return forest


def _copy(
    node: dict[str, Any], forest: Forest, tree: int, splits: Iterator[int], leaves: Iterator[int]
) -> int:
    """Write a node and all below it, and return its number as a child."""
    if "leaf_value" in node:
        leaf = next(leaves)
        forest.leaf_values[tree, leaf] = node["leaf_value"]
        forest.leaf_sizes[tree, leaf] = node.get("leaf_count", 1)
        return ~leaf
    at = tree, next(splits)
    forest.feature[at] = node["split_feature"]
    if node["decision_type"] == "==":  # LightGBM sends a missing category to the right.
        chosen = [int(category) for category in str(node["threshold"]).split("||")]
        forest.categories[at] = np.packbits(np.isin(np.arange(MOST_CATEGORIES), chosen))
    else:
        forest.threshold[at] = _rounded_down(node["threshold"])
        # Where it met no missing value in training, it reads one as zero.
        met_missing = node["missing_type"] == "NaN"
        forest.missing_left[at] = node["default_left"] if met_missing else node["threshold"] >= 0
    forest.left[at] = _copy(node["left_child"], forest, tree, splits, leaves)
    forest.right[at] = _copy(node["right_child"], forest, tree, splits, leaves)
    return at[1]


def _rounded_down(threshold: float) -> np.float32:
    """The float32 that parts float32 values just as the threshold does."""
    rounded = np.float32(min(threshold, float(np.finfo(np.float32).max)))
    return rounded if float(rounded) <= threshold else np.nextafter(rounded, np.float32(-np.inf))
