"""The kernels of the ranker: its linear start, and its trees by the bit masks that `trees.py` describes."""

from typing import TypeAlias

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.core.arrays import Float32, Int32, UInt32
from likeminded.core.kernels import LANES, Cube, Matrix, inlined, kernel, prefetch
from likeminded.core.kernels.lanes import cleared_above, filled, load, store

Splits: TypeAlias = tuple[Matrix[Int32], Matrix[Float32], Matrix[UInt32], Matrix[Float32]]
"""Trees on numbers that are never missing. For each tree and split: its feature (negative past the last), its
threshold, and a bit for each leaf that a larger value rules out. Then the (trees, leaves) values."""

HALF_WARM = np.float32(5)
"""At this length of history, the linear weights are halfway from a cold user's to a warm user's."""

_TILE = 4 * LANES
_ONE_BITS, _LOG_PER_BIT = 0x3F800000, np.float32(0.8 / 2**23)


@inlined
def _concave(value: np.float32) -> np.float32:
    """Much like arcsinh(4x). The bits of a float are its logarithm, drawn straight between powers of two."""
    bits = np.float32(np.float32(1) + np.float32(4) * abs(value)).view(np.int32)
    return np.float32(np.copysign(np.float32(np.int32(bits - _ONE_BITS)) * _LOG_PER_BIT, value))


@kernel
def fill_design(out: Matrix[Float32], values: Matrix[Float32], rows: Int32, inverse_scales: Float32) -> None:
    """Fill (candidates, 2 * features): each feature scaled, and then each with diminishing returns."""
    for cell in range(len(out)):
        for feature in range(len(rows)):
            value = values[np.uint32(rows[feature]), cell] if rows[feature] >= 0 else np.float32(0)
            out[cell, feature] = value * inverse_scales[feature]
        for feature in range(len(rows)):
            out[cell, np.uint32(len(rows) + feature)] = _concave(out[cell, feature])


@kernel
def linear_parts(
    values: Matrix[Float32],
    rows: Int32,
    history: int,
    inverse_scales: Float32,
    weights: Cube[Float32],
    cells: Int32,
    groups: Int32,
    count: int,
) -> Float32:
    """(cells, count): for some columns of `values`, the linear start of `ranker_scores` by groups of rows."""
    out, warmth = np.zeros((len(cells), count), np.float32), np.zeros(len(cells), np.float32)
    for at in range(len(cells) if rows[history] >= 0 else 0):
        length = values[rows[history], cells[at]]
        warmth[at] = length / (length + HALF_WARM)
    for feature in range(len(rows)):
        for at in range(len(cells) if rows[feature] >= 0 and groups[rows[feature]] >= 0 else 0):
            linear = values[np.uint32(rows[feature]), np.uint32(cells[at])] * inverse_scales[feature]
            curved = _concave(linear)
            cold = linear * weights[0, 0, feature] + curved * weights[0, 1, feature]
            warm = linear * weights[1, 0, feature] + curved * weights[1, 1, feature]
            out[at, np.uint32(groups[rows[feature]])] += cold + (warm - cold) * warmth[at]
    return out


@kernel
def ranker_scores(
    values: Matrix[Float32],
    rows: Int32,
    history: int,
    inverse_scales: Float32,
    weights: Cube[Float32],
    trees: Splits,
) -> Float32:
    """The linear start plus the trees, for each column of `values`. `Ranker` describes the rest.

    `rows` has each feature's row of `values`, or -1 if it is 0. `history` is the feature that says how warm a
    user is. Each split is put to a whole tile of candidates, which needs no branch and no search.
    """
    features, thresholds, left_leaves, leaf_values = trees
    out = np.empty(values.shape[1], np.float32)
    tile, sums = np.empty(len(rows) * _TILE, np.float32), np.empty(3 * _TILE, np.float32)
    reach, every_leaf = sums.view(np.uint32), filled(np.uint32(2**32 - 1).view(np.float32))
    for at in range(len(tile)):
        tile[at] = 0
    for first in range(0, len(out), _TILE):
        size = min(_TILE, len(out) - first)
        for at in range(2 * _TILE):
            sums[at] = 0
        for feature in range(len(rows)):
            if rows[feature] < 0:
                continue
            for at in range(size):
                tile[np.uint64(feature * _TILE + at)] = values[
                    np.uint32(rows[feature]), np.uint64(first + at)
                ]
            for line in range(_TILE, 2 * _TILE, LANES):
                prefetch(values, rows[feature] * len(out) + first + line)
            cold_linear, cold_concave = weights[0, 0, feature], weights[0, 1, feature]
            warm_linear, warm_concave = weights[1, 0, feature], weights[1, 1, feature]
            inverse = inverse_scales[feature]
            for at in range(_TILE):
                linear = tile[np.uint64(feature * _TILE + at)] * inverse
                curved = _concave(linear)
                sums[at] += linear * cold_linear + curved * cold_concave
                sums[at + _TILE] += linear * warm_linear + curved * warm_concave
        for at in range(_TILE):
            length = tile[np.uint64(history * _TILE + at)]
            sums[at] += (sums[at + _TILE] - sums[at]) * (length / (length + HALF_WARM))
        for tree in range(len(features)):
            a = b = c = d = every_leaf
            for split in range(features.shape[1]):
                row = features[tree, split] * _TILE
                if row < 0:
                    break
                floor, left = filled(thresholds[tree, split]), left_leaves[tree, split]
                a = cleared_above(a, load(tile, row), floor, left)
                b = cleared_above(b, load(tile, row + LANES), floor, left)
                c = cleared_above(c, load(tile, row + 2 * LANES), floor, left)
                d = cleared_above(d, load(tile, row + 3 * LANES), floor, left)
            store(sums, 2 * _TILE, a)
            store(sums, 2 * _TILE + LANES, b)
            store(sums, 2 * _TILE + 2 * LANES, c)
            store(sums, 2 * _TILE + 3 * LANES, d)
            for at in range(size):
                sums[at] += leaf_values[tree, np.uint32(trailing_zeros(reach[2 * _TILE + at]))]
        for at in range(size):
            out[np.uint64(first + at)] = sums[at]
    return out
