"""Kernels that score boosted trees by bit masks, for pairs of users.

A tree's leaves are numbered from the left, one bit each. A value that sends a split to the right rules out
the leaves on that split's left, and the leaf reached is the lowest bit that no value ruled out (the idea of
QuickScorer).

For pairs, what one user's own features rule out is worked out once, so a pair costs one AND and one lookup
per tree. A pair's own features are made a tile at a time within the same kernel, and never leave the cache.

Shapes: T trees (in masks, rounded up to whole cache lines), P pair features (the sparse ones first),
D dimensions of the dense ones, B targets, N other users.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from likeminded.core.arrays import Float32, Float64, Int32, UInt8, UInt32
from likeminded.core.kernels import LANES, Csr, Cube, Matrix, inlined, kernel, prefetch
from likeminded.core.kernels.lanes import Lanes, count_above, filled, load, store

LEAVES = 32
ALL_LEAVES = np.uint32(2**LEAVES - 1)
_USERS_PER_TILE = 500
"""Other users scored at a time: their masks stay in the processor's cache from one target to the next."""
_AHEAD = 6


class Bins(NamedTuple):
    """Lookup tables from a feature's value to a mask.

    Feature f owns rows `starts[f]:starts[f + 1]`: its bins in order, then one for a missing value.
    """

    starts: Int32
    edges: Float32  # (bins,) The largest value in each bin.
    masks: Matrix[UInt32]  # (bins, T) The leaves that a value in the bin leaves within reach.


@inlined
def _bin(starts: Int32, edges: Float32, feature: int, value: float) -> int:
    """The row of `Bins` that a value falls in, by binary search."""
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
def narrow(bins: Bins, values: Matrix[Float32]) -> UInt32:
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
def lowest_leaves(masks: Matrix[UInt32]) -> UInt8:
    """(rows, T): the leaf that each mask leads to."""
    out = np.empty(masks.shape, np.uint8)
    for row in range(masks.shape[0]):
        for tree in range(masks.shape[1]):
            out[row, tree] = trailing_zeros(masks[row, tree])
    return out


class Side(NamedTuple):
    """One user's part of a pair's score: what their own features settle."""

    masks: Matrix[UInt32]  # (users, T)
    offsets: Float64  # (users,) Their part of the linear term.


class PairTerms(NamedTuple):
    """The part of a model that reads pair features. They are never missing, nor sparse ones negative."""

    bins: Bins  # Of the P pair features.
    slopes: Float64  # (P,)
    lows: Float32  # (P,) The linear term is 0 up to these,
    highs: Float32  # and flat above these.
    leaf_values: Float32  # (T * LEAVES,) With empty trees, so that T is a multiple of 4.
    sparse_count: int


class Terms(NamedTuple):
    """Targets' halves of the sparse features: feature f of (b, v) = Σ weight · postings[key, v]."""

    starts: Matrix[Int32]  # (P, B + 1) Where each target's terms for each feature begin.
    keys: Int32
    weights: Float32


def _and(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = (builder.bitcast(one, ir.VectorType(ir.IntType(32), LANES)) for one in arguments)
        return builder.bitcast(builder.and_(*words), arguments[0].type)

    return left(left, right), emit


_both: Callable[[Lanes, Lanes], Lanes] = intrinsic(_and)
"""The bits that two sets of lanes share. Masks pass for floats, which no load or store changes."""


@inlined
def _leaf(leaf_values: Float32, reach: UInt32, tree: int) -> np.float32:
    """The value of the leaf that a tree's mask leads to."""
    leaf = np.uint64(trailing_zeros(reach[np.uint64(tree)]))
    return np.float32(leaf_values[np.uint64(tree * LEAVES) + leaf])


@kernel
def _padded_edges(bins: Bins) -> Float32:
    """(features, whole lanes): each feature's edges, and then infinity."""
    most = 0
    for feature in range(len(bins.starts) - 1):
        most = max(most, bins.starts[feature + 1] - bins.starts[feature])
    edges = np.empty((len(bins.starts) - 1, most + -most % LANES), np.float32)
    for feature in range(len(edges)):
        first, size = bins.starts[feature], bins.starts[feature + 1] - bins.starts[feature] - 1
        for at in range(edges.shape[1]):
            edges[feature, at] = bins.edges[first + at] if at < size else np.inf
    return edges


@kernel
def _score_tile(
    model: PairTerms,
    edges: Float32,
    mask: UInt32,
    offset: float,
    others: Side,
    places: Int32,
    pair: Float32,
    column: int,
    out: Float32,
) -> None:
    """One target against the others at `places`, with pair features from `pair[:, column]` on.

    Each step is taken for all the pairs before the next, so that no pair waits for its own last step.
    """
    (starts, _, masks), slopes, lows, highs, leaf_values, sparse_count = model
    (other_masks, other_offsets), width = others, len(mask)
    reach, totals = np.empty((len(out), width), np.uint32), np.empty(len(out))
    # For each pair, where the masks of the bins that may rule something out begin.
    found, counts = np.empty((len(out), len(slopes)), np.uint32), np.empty(len(out), np.uint32)
    for at in range(len(out)):
        totals[at], counts[at] = offset + other_offsets[np.uint32(places[at])], 0
    for feature in range(len(slopes)):
        slope, low, high, is_dense = slopes[feature], lows[feature], highs[feature], feature >= sparse_count
        first_bin, first_edge = starts[feature], feature * edges.shape[1]
        vectors = (starts[feature + 1] - first_bin + LANES - 2) // LANES
        for at in range(len(out)):
            value = pair[feature, np.uint32(column + at)]
            if is_dense or value > 0:  # A sparse feature's zero goes left at every split.
                row = np.int64(first_bin)
                for vector in range(vectors):
                    row += count_above(filled(value), load(edges, first_edge + vector * LANES))
                found[at, counts[at]] = row * width
                counts[at] += 1
                totals[at] += slope * max(min(value, high) - low, np.float32(0))
    own, theirs = mask.view(np.float32), other_masks.view(np.float32)
    by_bin, reach_lanes = masks.view(np.float32), reach.view(np.float32)
    for at in range(len(out)):
        other, soon = np.int64(places[at]) * width, np.int64(places[min(at + _AHEAD, len(out) - 1)]) * width
        for lane in range(0, width, LANES):
            prefetch(theirs, soon + lane)
            left = _both(load(own, lane), load(theirs, other + lane))
            for feature in range(counts[at]):
                left = _both(left, load(by_bin, found[at, feature] + lane))
            store(reach_lanes, at * width + lane, left)
    for at in range(len(out)):
        reached = reach[at]
        a = b = c = d = np.float32(0)  # Four sums, so that one addition need not wait for the last.
        for four in range(len(leaf_values) // (4 * LEAVES)):
            a += _leaf(leaf_values, reached, 4 * four)
            b += _leaf(leaf_values, reached, 4 * four + 1)
            c += _leaf(leaf_values, reached, 4 * four + 2)
            d += _leaf(leaf_values, reached, 4 * four + 3)
        out[at] = totals[at] + ((a + b) + (c + d))


@kernel
def _tastes(tastes: Float32, vectors: Float32, places: Int32, pair: Float32, column: int) -> None:
    """Put one target's dense features with the others at `places` in the last rows of `pair[:, column:]`.

    `tastes` is (features, D) and `vectors` (N, D). Each feature has a lane, and adds in the order of
    `row_dots`. Four pairs go at a time, so that no sum waits for itself.
    """
    (count, depth), last = tastes.shape, len(places) - 1
    transposed, sums = np.zeros((depth, LANES), np.float32), np.empty((4, LANES), np.float32)
    for taste in range(count):
        for dimension in range(depth):
            transposed[dimension, taste] = tastes[taste, dimension]
    for first in range(0, len(places) if count else 0, 4):
        for soon in range(first + 2 * _AHEAD, min(first + 2 * _AHEAD + 4, len(places))):
            for line in range(0, depth + LANES - 1, LANES):
                prefetch(vectors, np.int64(places[soon]) * depth + line)
        a, b = np.uint32(places[first]), np.uint32(places[min(first + 1, last)])
        c, d = np.uint32(places[min(first + 2, last)]), np.uint32(places[min(first + 3, last)])
        w = x = y = z = filled(np.float32(0))
        for dimension in range(depth):
            values = load(transposed, dimension * LANES)
            w += values * vectors[a, dimension]
            x += values * vectors[b, dimension]
            y += values * vectors[c, dimension]
            z += values * vectors[d, dimension]
        store(sums, 0, w)
        store(sums, LANES, x)
        store(sums, 2 * LANES, y)
        store(sums, 3 * LANES, z)
        for at in range(min(4, len(places) - first)):
            for taste in range(count):
                pair[np.uint32(len(pair) - count + taste), np.uint32(column + first + at)] = sums[at, taste]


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
def score_all(
    model: PairTerms,
    targets: Side,
    terms: Terms,
    tastes: Cube[Float32],
    others: Side,
    postings: Csr,
    vectors: Matrix[Float32],
) -> Float32:
    """(B, N) raw scores, with the features made a tile at a time.

    A sparse feature costs only what the two users share. A dense one is a product of
    `tastes` (B, features, D) and `vectors` (N, D).
    """
    count = len(others.offsets)
    out, edges = np.empty((len(targets.offsets), count), np.float32), _padded_edges(model.bins)
    cursors, places = np.empty(len(terms.keys), np.int32), np.empty(count, np.int32)
    for term in range(len(cursors)):
        cursors[term] = postings[0][terms.keys[term]]
    for place in range(count):
        places[place] = place
    for first in range(0, count, _USERS_PER_TILE):
        last = min(first + _USERS_PER_TILE, count)
        for target in range(len(out)):
            pair = np.zeros((len(model.slopes), last - first), np.float32)
            _scatter(terms, target, postings, cursors, first, pair)
            _tastes(tastes[target], vectors, places[first:last], pair, np.int64(0))  # type: ignore[arg-type]
            mask, offset = targets.masks[target], targets.offsets[target]
            scores = out[target, first:last]
            _score_tile(model, edges, mask, offset, others, places[first:last], pair, np.int64(0), scores)  # type: ignore[arg-type]
    return out


@kernel
def add_tastes(tastes: Float32, vectors: Float32, starts: Int32, places: Int32, out: Float32) -> None:
    """Put the dense features of listed pairs in the last rows of `out` (P, pairs)."""
    for target in range(len(starts) - 1):
        first = np.int64(starts[target])
        _tastes(tastes[target], vectors, places[first : starts[target + 1]], out, first)  # type: ignore[arg-type]


@kernel
def score_listed(
    model: PairTerms, targets: Side, others: Side, starts: Int32, places: Int32, pair: Float32
) -> Float32:
    """Raw scores of target b against `places[starts[b]:starts[b + 1]]`, given the features (P, pairs)."""
    out, edges = np.empty(len(places), np.float32), _padded_edges(model.bins)
    for target in range(len(starts) - 1):
        first, last = np.int64(starts[target]), starts[target + 1]
        mask, offset = targets.masks[target], targets.offsets[target]
        _score_tile(model, edges, mask, offset, others, places[first:last], pair, first, out[first:last])  # type: ignore[arg-type]
    return out
