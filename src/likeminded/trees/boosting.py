"""Grow trees with LightGBM and copy them into arrays. Only fitting imports this module."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from likeminded.arrays import Array, Float32, Int32, varies
from likeminded.errors import LikeMindedError
from likeminded.kernels.masks import LEAVES
from likeminded.trees.forest import MOST_CATEGORIES, SPLITS, UNUSED, Forest
from likeminded.trees.openmp import passive_openmp

_MAY_SPIN = "lightgbm" in sys.modules and "OMP_WAIT_POLICY" not in os.environ
"""The caller loaded it first, so its idle threads spin. One thread is then the only safe number."""

try:
    with passive_openmp():
        import lightgbm
except OSError as error:
    raise LikeMindedError(
        f"fitting needs LightGBM, which could not load the system's OpenMP library ({error}). Install it "
        "with `apt-get install libgomp1` on Debian or Ubuntu, or `brew install libomp` on macOS"
    ) from error

_PATIENCE = 20


@dataclass(frozen=True)
class Examples:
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
) -> lightgbm.Booster:
    """With `held_out`, keep only as many trees as help there. The result does not depend on threads."""
    settings = {
        "num_leaves": LEAVES,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
        # No split is made on differences of rounding.
        "feature_contri": (varies(examples.values) | np.isnan(examples.values).any(axis=0))
        .astype(float)
        .tolist(),
        **settings,
        **({"num_threads": 1} if _MAY_SPIN else {}),
    }
    categorical = np.flatnonzero(category_counts).tolist()
    data = lightgbm.Dataset(
        examples.values, examples.labels, weight=examples.weights, categorical_feature=categorical, **dataset
    )
    if held_out is None:
        return lightgbm.train(settings, data)
    checks = [data.create_valid(held_out.values, held_out.labels, weight=held_out.weights)]
    stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
    return lightgbm.train(settings, data, valid_sets=checks, callbacks=[stop])


def as_forest(booster: lightgbm.Booster, category_counts: Int32) -> Forest:
    return _forest([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]], category_counts)


def no_trees(category_counts: Int32) -> Forest:
    return _forest([], category_counts)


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
        forest.missing_left[at] = (
            node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
        )
    forest.left[at] = _copy(node["left_child"], forest, tree, splits, leaves)
    forest.right[at] = _copy(node["right_child"], forest, tree, splits, leaves)
    return at[1]


def _rounded_down(threshold: float) -> np.float32:
    """The float32 that parts float32 values just as the threshold does."""
    rounded = np.float32(min(threshold, float(np.finfo(np.float32).max)))
    return rounded if float(rounded) <= threshold else np.nextafter(rounded, np.float32(-np.inf))
