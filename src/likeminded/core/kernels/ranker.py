"""The kernels of the ranker: its linear start, and its trees by the bit masks that `trees.py` describes."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.core.arrays import Float32, Int32, UInt32
from likeminded.core.kernels import inlined, kernel
from likeminded.core.kernels.trees import ALL_LEAVES

_CANDIDATES_PER_TILE = 256
_ONE, _FOUR, _EIGHT = np.float32(1), np.float32(4), np.float32(8)


class Splits(NamedTuple):
    """Trees on numbers that are never missing."""

    features: Int32  # (T, splits) Negative past a tree's last split.
    thresholds: Float32
    left_leaves: UInt32  # A bit for each leaf that a value above the threshold rules out.
    leaf_values: Float32  # (T, leaves)


@inlined
def _concave(value: np.float32) -> np.float32:
    """Much like arcsinh(4x), but from square roots, which a processor takes several at a time."""
    root = np.sqrt(np.sqrt(np.sqrt(_ONE + _FOUR * abs(value))))
    return np.float32(np.copysign(_EIGHT * (root - _ONE), value))


@kernel
def concave(values: Float32) -> Float32:
    """Flat values, with diminishing returns."""
    out = np.empty(len(values), np.float32)
    for at in range(len(values)):
        out[at] = _concave(values[at])
    return out


@kernel
def ranker_scores(
    values: Float32, warm_weight: Float32, inverse_scales: Float32, weights: Float32, trees: Splits
) -> Float32:
    """The linear start plus the trees, for `values` (features, candidates). `Ranker` describes the rest.

    Each split is put to a whole tile of candidates, which needs no branch and no search.
    """
    out = np.zeros(values.shape[1], np.float32)
    tile = np.zeros((len(values), _CANDIDATES_PER_TILE), np.float32)
    sums, mix = np.empty(_CANDIDATES_PER_TILE, np.float32), np.zeros(_CANDIDATES_PER_TILE, np.float32)
    reach = np.empty(_CANDIDATES_PER_TILE, np.uint32)
    for first in range(0, len(out), _CANDIDATES_PER_TILE):
        size = min(_CANDIDATES_PER_TILE, len(out) - first)
        for at in range(size):
            mix[at], sums[at] = warm_weight[np.uint32(first + at)], 0
        for feature in range(len(values)):
            cold_linear, cold_concave = weights[0, 0, feature], weights[0, 1, feature]
            warm_linear, warm_concave = weights[1, 0, feature], weights[1, 1, feature]
            row, inverse = values[feature, first : first + size], inverse_scales[feature]
            for at in range(size):
                tile[feature, at] = row[at]
            for at in range(size):
                linear = row[at] * inverse
                curved = _concave(linear)
                cold = linear * cold_linear + curved * cold_concave
                sums[at] += cold + (linear * warm_linear + curved * warm_concave - cold) * mix[at]
        for tree in range(len(trees.features)):
            reach[:] = ALL_LEAVES
            for split in range(trees.features.shape[1]):
                if trees.features[tree, split] < 0:
                    break
                column, threshold = tile[trees.features[tree, split]], trees.thresholds[tree, split]
                left = trees.left_leaves[tree, split]
                for at in range(_CANDIDATES_PER_TILE):
                    reach[at] &= ~(left if column[at] > threshold else np.uint32(0))
            for at in range(size):
                sums[at] += trees.leaf_values[tree, trailing_zeros(reach[at])]
        for at in range(size):
            out[np.uint32(first + at)] = sums[at]
    return out
