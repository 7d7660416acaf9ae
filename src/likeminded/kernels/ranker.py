"""The ranker's score, for many candidates at once. S signals, C candidates, T trees."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.arrays import Float32, Int32, UInt32
from likeminded.kernels.runtime import inlined, kernel

_TILE = 256
_ALL = np.uint32(2**32 - 1)
_ONE, _FOUR, _EIGHT = np.float32(1), np.float32(4), np.float32(8)


class Splits(NamedTuple):
    """Trees on numbers that are never missing."""

    signals: Int32  # (T, splits) Negative past a tree's last split.
    thresholds: Float32
    left_leaves: UInt32  # A bit for each leaf that a value above the threshold rules out.
    leaf_values: Float32  # (T, leaves)


@inlined
def _bent(value: np.float32) -> np.float32:
    """Much like arcsinh(4x), but from square roots, which a processor takes several at a time."""
    root = np.sqrt(np.sqrt(np.sqrt(_ONE + _FOUR * abs(value))))
    return np.float32(np.copysign(_EIGHT * (root - _ONE), value))


@kernel
def bend(values: Float32) -> Float32:
    """Flat values, with diminishing returns."""
    out = np.empty(len(values), np.float32)
    for at in range(len(values)):
        out[at] = _bent(values[at])
    return out


@kernel
def score(
    values: Float32, settled: Float32, inverse_scales: Float32, weights: Float32, trees: Splits
) -> Float32:
    """The blend plus the trees, for `values` (S, C). See `Ranker` for the other arrays.

    Each split is put to a whole tile of candidates, which needs no branch and no search.
    """
    out, tile = np.zeros(values.shape[1], np.float32), np.zeros((len(values), _TILE), np.float32)
    reach, sums, mix = np.empty(_TILE, np.uint32), np.empty(_TILE, np.float32), np.zeros(_TILE, np.float32)
    for first in range(0, len(out), _TILE):
        size = min(_TILE, len(out) - first)
        for at in range(size):
            mix[at], sums[at] = settled[np.uint32(first + at)], 0
        for signal in range(len(values)):
            new_straight, new_bent = weights[0, 0, signal], weights[0, 1, signal]
            old_straight, old_bent = weights[1, 0, signal], weights[1, 1, signal]
            row, inverse = values[signal, first : first + size], inverse_scales[signal]
            for at in range(size):
                tile[signal, at] = row[at]
            for at in range(size):
                straight = row[at] * inverse
                bent = _bent(straight)
                new = straight * new_straight + bent * new_bent
                sums[at] += new + (straight * old_straight + bent * old_bent - new) * mix[at]
        for tree in range(len(trees.signals)):
            reach[:] = _ALL
            for split in range(trees.signals.shape[1]):
                if trees.signals[tree, split] < 0:
                    break
                column, threshold = tile[trees.signals[tree, split]], trees.thresholds[tree, split]
                left = trees.left_leaves[tree, split]
                for at in range(_TILE):
                    reach[at] &= ~(left if column[at] > threshold else np.uint32(0))
            for at in range(size):
                sums[at] += trees.leaf_values[tree, trailing_zeros(reach[at])]
        for at in range(size):
            out[np.uint32(first + at)] = sums[at]
    return out
