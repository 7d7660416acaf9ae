"""Kernels that score boosted trees by bit masks, for pairs of users.

A tree's leaves are numbered from the left, one bit each. A value that sends a split to the right rules out
the leaves on that split's left, and the leaf reached is the lowest bit that no value ruled out (the idea of
QuickScorer).

For pairs, what one user's own features rule out is worked out once, so a pair costs one AND and one lookup
per tree. A pair's own features are made a tile at a time within the same kernel, and never leave the cache.

Shapes: T trees (in masks, rounded up to whole cache lines), P pair features (the sparse ones first),
D dimensions of the dense ones, B targets, N other users.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.core.arrays import Float32, Float64, Int32, UInt8, UInt32
from likeminded.core.kernels import LANES, Csr, add_scaled, and_lanes, inlined, kernel, prefetch

LEAVES = 32
ALL_LEAVES = np.uint32(2**LEAVES - 1)
_USERS_PER_TILE = 1000
"""Other users scored at a time: their masks stay in the processor's cache from one target to the next."""


class Bins(NamedTuple):
    """Lookup tables from a feature's value to a mask.

    Feature f owns rows `starts[f]:starts[f + 1]`: its bins in order, then one for a missing value.
    """

    starts: Int32
    edges: Float32  # (bins,) The largest value in each bin.
    masks: UInt32  # (bins, T) The leaves that a value in the bin leaves within reach.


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
    """(rows, T): the leaf that each mask leads to."""
    out = np.empty(masks.shape, np.uint8)
    for row in range(masks.shape[0]):
        for tree in range(masks.shape[1]):
            out[row, tree] = trailing_zeros(masks[row, tree])
    return out


class Side(NamedTuple):
    """One user's part of a pair's score: what their own features settle."""

    masks: UInt32  # (users, T)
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

    starts: Int32  # (P, B + 1) Where each target's terms for each feature begin.
    keys: Int32
    weights: Float32


@inlined
def _leaf(leaf_values: Float32, reach: UInt32, tree: int) -> np.float32:
    """The value of the leaf that a tree's mask leads to."""
    leaf = np.uint64(trailing_zeros(reach[np.uint64(tree)]))
    return np.float32(leaf_values[np.uint64(tree * LEAVES) + leaf])


@kernel
def _score_tile(
    model: PairTerms,
    mask: UInt32,
    offset: float,
    others: Side,
    places: Int32,
    pair: Float32,
    column: int,
    out: Float32,
) -> None:
    """One target against the others at `places`, with pair features from `pair[:, column]` on."""
    (starts, edges, masks), slopes, lows, highs, leaf_values, sparse_count = model
    (other_masks, other_offsets), width = others, len(mask)
    reach, totals = np.empty(width, np.uint32), np.empty(len(out))
    some, bins = np.empty(len(out), np.uint32), np.empty(len(out), np.uint32)
    amounts = np.empty(len(out), np.float32)
    # For each pair, the bins that may rule something out.
    found, counts = np.empty((len(out), len(slopes)), np.uint32), np.zeros(len(out), np.uint32)
    for at in range(len(out)):
        totals[at] = offset + other_offsets[np.uint32(places[at])]
    for feature in range(len(slopes)):
        values, count = pair[feature, column:], 0
        for at in range(len(out)):  # A sparse feature's zero goes left at every split.
            some[np.uint32(count)], amounts[np.uint32(count)] = at, values[at]
            count += (values[at] > 0) | (feature >= sparse_count)
        bins[:count], size = starts[feature], starts[feature + 1] - starts[feature] - 1
        while size > 1:  # A step of every binary search at a time, so that none waits for the last.
            half = np.uint32(size >> 1)
            for at in range(count):
                bins[at] += half * np.uint32(edges[np.uint32(bins[at] + half - np.uint32(1))] < amounts[at])
            size -= half
        slope, low, high = slopes[feature], lows[feature], highs[feature]
        for at in range(count):
            totals[some[at]] += slope * max(min(amounts[at], high) - low, 0)
            found[some[at], counts[some[at]]] = bins[at]
            counts[some[at]] += 1
    for at in range(len(out)):
        other, soon = places[at] * width, places[np.uint32(min(at + 3, len(out) - 1))] * width
        for lane in range(0, width, LANES):
            prefetch(other_masks, soon + lane)
            and_lanes(reach, lane, mask, lane, other_masks, other + lane)
        for feature in range(counts[at]):
            for lane in range(0, width, LANES):
                and_lanes(reach, lane, reach, lane, masks, found[at, feature] * width + lane)
        a = b = c = d = np.float32(0)  # Four sums, so that one addition need not wait for the last.
        for four in range(len(leaf_values) // (4 * LEAVES)):
            a += _leaf(leaf_values, reach, 4 * four)
            b += _leaf(leaf_values, reach, 4 * four + 1)
            c += _leaf(leaf_values, reach, 4 * four + 2)
            d += _leaf(leaf_values, reach, 4 * four + 3)
        out[at] = totals[at] + ((a + b) + (c + d))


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
    """For each term, the first cell of its row of the postings."""
    cursors = np.empty(len(terms.keys), np.int32)
    for term in range(len(cursors)):
        cursors[term] = postings[0][terms.keys[term]]
    return cursors


@kernel
def score_all(
    model: PairTerms,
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
    cursors, places = _cursors(terms, postings), np.arange(count).astype(np.int32)
    for first in range(0, count, _USERS_PER_TILE):
        last = min(first + _USERS_PER_TILE, count)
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
            scores = out[target, first:last]
            _score_tile(model, mask, offset, others, places[first:last], pair, np.int64(0), scores)  # type: ignore[arg-type]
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
def add_tastes(tastes: Float32, vectors: Float32, starts: Int32, places: Int32, out: Float32) -> None:
    """The dense features of listed pairs, as `score_all` adds them up. There are at most `LANES`."""
    transposed, sums = np.zeros((tastes.shape[2], LANES), np.float32), np.empty((8, LANES), np.float32)
    for target in range(len(starts) - 1):
        for taste in range(len(out)):
            for dimension in range(len(transposed)):
                transposed[dimension, taste] = tastes[target, taste, dimension]
        for first in range(starts[target], starts[target + 1] if len(out) else 0, len(sums)):
            some = places[first : min(first + len(sums), starts[target + 1])]
            for soon in places[first + len(sums) : first + 2 * len(sums)]:
                for line in range(0, len(transposed), LANES):
                    prefetch(vectors, soon * len(transposed) + line)
            sums[:] = 0
            # Several pairs at a time, so that no sum waits for itself.
            for dimension in range(len(transposed)):
                for at in range(len(some)):
                    value = vectors[np.uint32(some[at]), dimension]
                    add_scaled(sums, at * LANES, transposed, dimension * LANES, value)
            for taste in range(len(out)):
                for at in range(len(some)):
                    out[taste, np.uint32(first + at)] = sums[at, taste]


@kernel
def score_listed(
    model: PairTerms, targets: Side, others: Side, starts: Int32, places: Int32, pair: Float32
) -> Float32:
    """Raw scores of target b against `places[starts[b]:starts[b + 1]]`, given the features (P, pairs)."""
    out = np.empty(len(places), np.float32)
    for target in range(len(starts) - 1):
        first, last = np.int64(starts[target]), starts[target + 1]
        mask, offset = targets.masks[target], targets.offsets[target]
        _score_tile(model, mask, offset, others, places[first:last], pair, first, out[first:last])  # type: ignore[arg-type]
    return out
