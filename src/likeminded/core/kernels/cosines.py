"""A kernel that finds each target's largest cosines with sparse unit profiles.

A group of targets meets a tile of users at a time, whose sums stay in the processor's first cache. A common
key adds a dense row to them, and a rare one its postings. Either is fetched once for the group. Terms are
added in float32 and in key order, as `paired_dots` adds them, so the two agree to the bit.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.core.arrays import NOBODY, Array, Bool, Float32, Int32
from likeminded.core.kernels import LANES, Csr, kernel
from likeminded.core.kernels.lanes import bits_above, filled, load, store

TILE = 1024
GROUP = 8

_HALF, _LOW, _ONE = np.uint64(32), np.uint64(2**32 - 1), np.uint64(1)


class Viewers(NamedTuple):
    """Users' profiles by key: a tag, or an item."""

    dense_rows: Int32  # (keys,) A common key's row in `dense`, and otherwise `NOBODY`.
    dense: Float32  # (common keys, users and at least LANES more)
    postings: Csr  # (keys, users), of the rare keys.
    tiles: Int32  # Where each tile of at most TILE users begins, and where the last one ends.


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
def _first_from(users: Int32, low: int, high: int, user: int) -> int:
    """The first place from `low` whose user is at least this one, or `high`."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (users[np.uint32(low + half - 1)] < user)
        size -= half
    return int(low + (users[np.uint32(low)] < user))


@kernel
def largest_cosines(
    terms: Csr, owners: Int32, selves: Int32, viewers: Viewers, visits: Bool, k: int, sums: Float32
) -> Array:
    """(targets, k) entries in no order, for the users in the tiles that a target visits, but for `selves`.

    An entry has 1 more than the cosine's bits, and below them the user's place with its bits flipped, so that
    a larger entry is a better one. 0 is none.

    Args:
        terms: The targets' cells, with a row for each group, in key order.
        owners: Each term's place in its group.
        visits: (tiles, groups, GROUP)
        sums: (GROUP, TILE) zeros, which are left so.
    """
    (group_starts, keys, weights), (dense_rows, dense, (starts, users, values), tiles) = terms, viewers
    heaps, floors = np.zeros((len(selves), k), np.uint64), np.empty(len(selves), np.float32)
    cursors = np.empty(len(keys), np.int32)
    for term in range(len(keys)):
        cursors[term] = starts[keys[term]]
    for target in range(len(selves)):
        floors[target] = -1
    for tile in range(len(visits)):
        first, size = tiles[tile], tiles[tile + 1] - tiles[tile]
        for group in range(len(group_starts) - 1):
            visitors = 0
            for owner in range(GROUP):
                visitors += visits[tile, group, owner]
            for term in range(group_starts[group], group_starts[group + 1] if visitors else 0):
                key, weight = np.uint32(keys[np.uint32(term)]), weights[np.uint32(term)]
                row = np.uint32(owners[np.uint32(term)])
                if not visits[tile, group, row]:
                    continue
                if dense_rows[key] != NOBODY:
                    own, theirs = row * TILE, dense_rows[key] * dense.shape[1] + first
                    for at in range(0, size, LANES):
                        store(sums, own + at, load(sums, own + at) + load(dense, theirs + at) * weight)
                    continue
                cell, end = np.uint32(cursors[np.uint32(term)]), np.uint32(starts[key + 1])
                if cell < end and users[cell] < first:  # Tiles were passed over.
                    cell = np.uint32(_first_from(users, np.int64(cell), np.int64(end), first))
                while cell < end and users[cell] < first + size:
                    sums[row, np.uint32(users[cell] - first)] += weight * values[cell]
                    cell = np.uint32(cell + np.uint32(1))
                cursors[np.uint32(term)] = cell
            for target in range(group * GROUP, min((group + 1) * GROUP, len(selves))):
                if not visits[tile, group, target % GROUP]:
                    continue
                heap, floor, found = heaps[target], floors[target], sums[target % GROUP]
                for lane in range(0, size, LANES):
                    marks = bits_above(load(found, lane), filled(floor))
                    while marks:
                        at, marks = lane + trailing_zeros(marks), marks & (marks - 1)
                        cosine = np.float32(min(found[at], np.float32(1)))
                        if cosine > floor and at < size and first + at != selves[target]:
                            bits = np.uint64(cosine.view(np.uint32)) + _ONE
                            _replace_least(heap, bits << _HALF | (_LOW - np.uint64(first + at)))
                            if heap[0]:
                                floor = np.uint32((heap[0] >> _HALF) - _ONE).view(np.float32)
                    store(found, lane, filled(np.float32(0)))
                floors[target] = floor
    return heaps
