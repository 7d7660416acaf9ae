"""Trees scored by bit masks, and pair features computed on the way.

A tree's leaves are numbered from the left, one bit each. A value that sends a split to the right rules out
the leaves on that split's left, and the leaf reached is the lowest bit that no value ruled out (the idea
of QuickScorer). So what one user's own features rule out is worked out once, and a pair costs one AND
and one lookup per tree.

Shapes: T trees, P pair features (the sparse ones first), D dimensions of the dense ones,
B targets, N other users.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.arrays import Float32, Float64, Int32, UInt8, UInt32
from likeminded.kernels.runtime import Csr, inlined, kernel

LEAVES = 32
ALL_LEAVES = np.uint32(2**LEAVES - 1)
_TILE = 1000
"""Other users scored at a time: their masks stay in the processor's cache from one target to the next."""


class Bins(NamedTuple):
    """Feature f owns rows `starts[f]:starts[f + 1]`: its bins in order, then one for a missing value."""

    starts: Int32
    edges: Float32  # (bins,) The largest value in each bin.
    masks: UInt32  # (bins, T) The leaves that a value in the bin leaves within reach.


class Side(NamedTuple):
    """What users' own features settle."""

    masks: UInt32  # (users, T)
    offsets: Float64  # (users,) Their part of the linear term.


class PairModel(NamedTuple):
    """What is left for the pair to settle. Pair features are never missing, nor sparse ones negative."""

    bins: Bins  # Of the P pair features.
    slopes: Float64  # (P,)
    lows: Float32  # (P,) The linear term is 0 up to these,
    highs: Float32  # and flat above these.
    leaf_values: Float32  # (T, LEAVES)
    sparse_count: int


class Terms(NamedTuple):
    """Targets' halves of the sparse features: feature f of (b, v) = Σ weight · postings[key, v]."""

    starts: Int32  # (P, B + 1) Where each target's terms for each feature begin.
    keys: Int32
    weights: Float32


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


@kernel
def _score_tile(
    model: PairModel,
    mask: UInt32,
    offset: float,
    others: Side,
    first: int,
    pair: Float32,
    column: int,
    out: Float32,
) -> None:
    """One target against `len(out)` others from `first` on, with pair features from `pair[:, column]` on."""
    (starts, edges, masks), slopes, lows, highs, leaf_values, sparse_count = model
    other_masks, other_offsets = others
    trees = len(mask)
    reach = np.empty(trees, np.uint32)
    for at in range(len(out)):
        other = np.uint32(first + at)
        total = offset + other_offsets[other]
        for tree in range(trees):
            reach[tree] = mask[tree] & other_masks[other, tree]
        for feature in range(len(slopes)):
            value = pair[feature, np.uint32(column + at)]
            if value > 0 or feature >= sparse_count:  # A sparse feature's zero goes left at every split.
                total += slopes[feature] * max(min(value, highs[feature]) - lows[feature], 0)
                found = np.uint32(_bin(starts, edges, feature, value))
                for tree in range(trees):
                    reach[tree] &= masks[found, tree]
        # Four sums, so that one addition need not wait for the last.
        a = b = c = d = np.float32(0)
        for four in range(trees // 4):
            tree = 4 * four
            a += leaf_values[tree, trailing_zeros(reach[tree])]
            b += leaf_values[tree + 1, trailing_zeros(reach[tree + 1])]
            c += leaf_values[tree + 2, trailing_zeros(reach[tree + 2])]
            d += leaf_values[tree + 3, trailing_zeros(reach[tree + 3])]
        for tree in range(trees - trees % 4, trees):
            a += leaf_values[tree, trailing_zeros(reach[tree])]
        out[at] = total + ((a + b) + (c + d))


@kernel
def _scatter(terms: Terms, target: int, postings: Csr, cursors: Int32, first: int, pair: Float32) -> None:
    """Add a target's pair features with the others from `first` on to `pair`, and move the cursors on."""
    starts, users, values = postings
    last = first + pair.shape[1]
    for feature in range(len(terms.starts)):
        for term in range(terms.starts[feature, target], terms.starts[feature, target + 1]):
            weight = terms.weights[term]
            cell, end = np.uint32(cursors[term]), np.uint32(starts[terms.keys[term] + 1])
            while cell < end and users[cell] < last:
                pair[feature, np.uint32(users[cell] - first)] += weight * values[cell]
                cell = np.uint32(cell + np.uint32(1))
            cursors[term] = cell


@kernel
def _cursors(terms: Terms, postings: Csr) -> Int32:
    cursors = np.empty(len(terms.keys), np.int32)
    for term in range(len(cursors)):
        cursors[term] = postings[0][terms.keys[term]]
    return cursors


@kernel
def score_all(
    model: PairModel,
    targets: Side,
    terms: Terms,
    tastes: Float32,
    others: Side,
    postings: Csr,
    vectors: Float32,
) -> Float32:
    """(B, N) raw scores, with the features made a tile at a time.

    A sparse feature costs only what the two users share. A dense one is a product of
    `tastes` (B, features, D) and `vectors` (D, N).
    """
    count = len(others.offsets)
    out = np.empty((len(targets.offsets), count), np.float32)
    cursors = _cursors(terms, postings)
    for first in range(0, count, _TILE):
        last = min(first + _TILE, count)
        for target in range(len(out)):
            pair = np.zeros((len(model.slopes), last - first), np.float32)
            _scatter(terms, target, postings, cursors, first, pair)
            for taste in range(tastes.shape[1]):
                sums = pair[model.sparse_count + taste]
                for dimension in range(len(vectors)):
                    weight, column = tastes[target, taste, dimension], vectors[dimension, first:last]
                    for at in range(len(sums)):
                        sums[at] += weight * column[at]
            mask, offset = targets.masks[target], targets.offsets[target]
            _score_tile(model, mask, offset, others, first, pair, np.int64(0), out[target, first:last])  # type: ignore[arg-type]
    return out


@kernel
def dot_all(terms: Terms, postings: Csr, count: int) -> Float32:
    """(B, N) values of a single pair feature."""
    out = np.zeros((terms.starts.shape[1] - 1, 1, count), np.float32)
    cursors = _cursors(terms, postings)
    for target in range(len(out)):
        _scatter(terms, target, postings, cursors, np.int64(0), out[target])  # type: ignore[arg-type]
    return out.reshape(len(out), count)


@kernel
def score_rows(model: PairModel, targets: Side, others: Side, pair: Float32) -> Float32:
    """Raw scores of listed pairs: pair p joins `targets[p]` and `others[p]`, with features `pair[:, p]`."""
    out = np.empty(pair.shape[1], np.float32)
    for at in range(len(out)):
        _score_tile(model, targets.masks[at], targets.offsets[at], others, at, pair, at, out[at : at + 1])
    return out


@kernel
def sum_leaves(bins: Bins, leaf_values: Float32, values: Float32) -> Float64:
    """A plain ensemble's score for each row of `values` (rows, features)."""
    out = np.zeros(len(values))
    for first in range(0, len(values), _TILE // 16):
        masks = narrow(bins, values[first : first + _TILE // 16])
        for row in range(len(masks)):
            total = 0.0
            for tree in range(masks.shape[1]):
                total += leaf_values[tree, trailing_zeros(masks[row, tree])]
            out[first + row] = total
    return out
