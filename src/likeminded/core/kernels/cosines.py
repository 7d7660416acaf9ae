"""A kernel that finds each target's largest cosines with sparse unit profiles.

Users are taken a tile at a time, whose sums stay in the processor's first cache. A common key adds a dense
row to them, and a rare one its postings. Either way terms are added in float32 and in key order, as
`paired_dots` adds them, so the two agree to the bit.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.core.arrays import NOBODY, Array, Float32, Int32
from likeminded.core.kernels import LANES, Csr, kernel
from likeminded.core.kernels.lanes import bits_above, filled, load, store

TILE = 512

_HALF, _LOW, _ONE = np.uint64(32), np.uint64(2**32 - 1), np.uint64(1)


class Viewers(NamedTuple):
    """Users' profiles by key: a tag, or an item."""

    dense_rows: Int32  # (keys,) A common key's row in `dense`, and otherwise `NOBODY`.
    dense: Float32  # (tiles, common keys, TILE)
    postings: Csr  # (keys, users), of the rare keys.
    users: int


@kernel
def _replace_least(heap: Array, entry: np.uint64) -> None:
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        child += heap[min(child + 1, len(heap) - 1)] < heap[child]
        if heap[child] >= entry:
            break
        heap[at], at = heap[child], child
    heap[at] = entry


@kernel
def largest_cosines(targets: Csr, selves: Int32, viewers: Viewers, k: int, sums: Float32) -> Array:
    """(targets, k) entries in no order, for all users but the target's own place in `selves`.

    An entry has 1 more than the cosine's bits, and below them the user's place with its bits flipped, so that
    a larger entry is a better one. 0 is none. `sums` is a tile of zeros, and is left so.
    """
    (target_starts, keys, weights), (dense_rows, dense, (starts, users, values), count) = targets, viewers
    heaps, floors = np.zeros((len(selves), k), np.uint64), np.empty(len(selves), np.float32)
    cursors, number = np.empty(len(keys), np.int32), np.empty(1, np.float32)
    bits = number.view(np.uint32)
    for term in range(len(keys)):
        cursors[term] = starts[keys[term]]
    for target in range(len(selves)):
        floors[target] = -1
    for tile in range(len(dense)):
        first = tile * TILE
        for target in range(len(selves)):
            for term in range(target_starts[target], target_starts[target + 1]):
                key, weight = np.uint32(keys[np.uint32(term)]), weights[np.uint32(term)]
                if dense_rows[key] != NOBODY:
                    row = (tile * dense.shape[1] + dense_rows[key]) * TILE
                    for at in range(0, TILE, LANES):
                        store(sums, at, load(sums, at) + load(dense, row + at) * weight)
                    continue
                cell, end = np.uint32(cursors[np.uint32(term)]), np.uint32(starts[key + 1])
                while cell < end and users[cell] < first + TILE:
                    sums[np.uint32(users[cell] - first)] += weight * values[cell]
                    cell = np.uint32(cell + np.uint32(1))
                cursors[np.uint32(term)] = cell
            heap, floor = heaps[target], floors[target]
            for lane in range(0, TILE, LANES):
                marks = bits_above(load(sums, lane), filled(floor))
                while marks:
                    at, marks = lane + trailing_zeros(marks), marks & (marks - 1)
                    number[0] = min(sums[at], np.float32(1))
                    if number[0] > floor and first + at < count and first + at != selves[target]:
                        _replace_least(heap, (bits[0] + _ONE) << _HALF | (_LOW - np.uint64(first + at)))
                        if heap[0]:
                            bits[0] = (heap[0] >> _HALF) - _ONE
                            floor = number[0]
                store(sums, lane, filled(np.float32(0)))
            floors[target] = floor
    return heaps
