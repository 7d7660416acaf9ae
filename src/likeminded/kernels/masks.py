"""Trees as bit masks.

A tree's leaves are numbered from the left, one bit each. A value that sends a split to the right rules out
the leaves on that split's left, and the leaf reached is the lowest bit that no value ruled out (the idea
of QuickScorer).

Shapes: T trees, rounded up to whole cache lines.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.arrays import Float32, Int32, UInt8, UInt32
from likeminded.kernels.runtime import inlined, kernel

LEAVES = 32
ALL_LEAVES = np.uint32(2**LEAVES - 1)


class Bins(NamedTuple):
    """Feature f owns rows `starts[f]:starts[f + 1]`: its bins in order, then one for a missing value."""

    starts: Int32
    edges: Float32  # (bins,) The largest value in each bin.
    masks: UInt32  # (bins, T) The leaves that a value in the bin leaves within reach.


@inlined
def _bin(starts: Int32, edges: Float32, feature: int, value: float) -> int:
    low: int = starts[feature]
    size = starts[feature + 1] - low - 1
    if value != value:
        return int(low + size)
    while size > 1:
        half = size >> 1
        low += half * (edges[np.uint32(low + half - 1)] < value)
        size -= half
    return low


@kernel
def narrow(bins: Bins, values: Float32) -> UInt32:
    """(rows, T) masks of the leaves that each row of `values` (rows, features) leaves within reach."""
    starts, edges, masks = bins
    out = np.empty((len(values), masks.shape[1]), np.uint32)
    for row in range(len(values)):
        for tree in range(masks.shape[1]):
            out[row, tree] = ALL_LEAVES
        for feature in range(values.shape[1]):
            found = np.uint32(_bin(starts, edges, feature, values[row, feature]))
            for tree in range(masks.shape[1]):
                out[row, tree] &= masks[found, tree]
    return out


@kernel
def lowest_leaves(masks: UInt32) -> UInt8:
    out = np.empty(masks.shape, np.uint8)
    for row in range(masks.shape[0]):
        for tree in range(masks.shape[1]):
            out[row, tree] = trailing_zeros(masks[row, tree])
    return out
