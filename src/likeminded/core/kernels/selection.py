"""Kernels that keep the k largest values of each row, also of a product that is never stored whole.

Of equal values the lower column wins. `top_k` ranks what it keeps, and the others leave it in column order.
"""

import numpy as np

from likeminded.core.arrays import Array, Bool, Float32, Int32, Int64, UInt32
from likeminded.core.kernels import Csr, inlined, kernel, prefetch

_BUCKETS = 256
_AHEAD = 6
_TILE = 1024
_BISECTIONS = 8
_OCTAVES = 2 << 23
"""A factor of 4, in the bits of a float."""

_HALF, _LOW, _SIGN = np.uint64(32), np.uint64(2**32 - 1), np.uint64(2**31)


@inlined
def _worse(scores: Float32, a: int, b: int) -> bool:
    return bool(scores[a] < scores[b] or (scores[a] == scores[b] and a > b))


@kernel
def _sink(scores: Float32, heap: Int64, size: int, cell: int) -> None:
    """Put `cell` in place of the root of a heap that keeps its worst cell on top."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _worse(scores, heap[child + 1], heap[child]):
            child += 1
        if not _worse(scores, heap[child], cell):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = cell


@kernel
def top_k(scores: Float32, starts: Int64, k: int) -> tuple[Int64, Int64]:
    """The best cells of each list `scores[starts[i]:starts[i + 1]]`, best first, and where each list begins.

    Of equal scores the earlier cell wins. A score of minus infinity is never chosen.
    """
    lists = len(starts) - 1
    best = np.empty(min(len(scores), lists * k), np.int64)
    ends = np.zeros(lists + 1, np.int64)
    for row in range(lists):
        heap = best[ends[row] :]
        size, floor = 0, -np.inf
        for cell in range(starts[row], starts[row + 1]):
            if not scores[cell] > floor:
                continue
            if size == k:
                _sink(scores, heap, size, cell)
            else:
                at = size
                while at > 0 and _worse(scores, cell, heap[(at - 1) // 2]):
                    heap[at] = heap[(at - 1) // 2]
                    at = (at - 1) // 2
                heap[at] = cell
                size += 1
            if size == k:
                floor = scores[heap[0]]
        for last in range(size - 1, 0, -1):
            worst = heap[0]
            _sink(scores, heap, last, heap[last])
            heap[last] = worst
        ends[row + 1] = ends[row] + size
    return best[: ends[lists]], ends


@inlined
def _key(bits: np.uint32, column: np.int32) -> np.uint64:
    """One number that sorts as (value, -column) does, from the bits of the value."""
    ordered = np.uint64(bits) ^ (_LOW if np.uint64(bits) >= _SIGN else _SIGN)
    return np.uint64(ordered << _HALF | (_LOW - np.uint64(column)))


@kernel
def _kth_largest(keys: Array, k: int, spare: Array) -> np.uint64:
    """The k-th largest of distinct keys, or 0. Each round keeps the one bucket that it must be in."""
    if len(keys) <= k:
        return np.uint64(0)
    sizes = np.empty(_BUCKETS, np.int32)
    while len(keys) > 1:
        low = high = keys[0]
        for at in range(len(keys)):
            low, high = min(low, keys[at]), max(high, keys[at])
        shift = np.uint64(0)
        while (high - low) >> shift >= _BUCKETS:
            shift += np.uint64(1)
        sizes[:] = 0
        for at in range(len(keys)):
            sizes[(high - keys[at]) >> shift] += 1
        bucket = count = 0
        while sizes[bucket] < k:
            k -= sizes[bucket]
            bucket += 1
        for at in range(len(keys)):
            spare[np.uint32(count)] = keys[at]
            count += (high - keys[at]) >> shift == np.uint64(bucket)
        keys = spare[:count]
    return np.uint64(keys[0])


@kernel
def largest_cells(starts: Int32, bits: UInt32, k: int) -> Bool:
    """Marks the k largest cells of each row. `bits` are those of its float32 values."""
    keep, longest = np.ones(len(bits), np.bool_), 0
    for row in range(len(starts) - 1):
        longest = max(longest, starts[row + 1] - starts[row])
    keys, spare = np.empty(longest, np.uint64), np.empty(longest, np.uint64)
    for row in range(len(starts) - 1):
        first, size = starts[row], starts[row + 1] - starts[row]
        if size > k:
            for at in range(size):
                keys[at] = _key(bits[np.uint32(first + at)], np.int32(at))
            floor = _kth_largest(keys[:size], k, spare)
            for at in range(size):
                keep[np.uint32(first + at)] = keys[at] >= floor
    return keep


@kernel
def _add_rows(left: Csr, row: int, right: Csr, sums: Float32, touched: Int32) -> int:
    """Add a row of the product to `sums`, and list the column of each term."""
    (left_starts, links, weights), (starts, columns, values) = left, right
    count = 0
    for link in range(left_starts[row], left_starts[row + 1]):
        soon = starts[links[min(link + _AHEAD, len(links) - 1)]]
        for line in range(0, 48, 16):
            prefetch(columns, soon + line)
            prefetch(values, soon + line)
        weight = weights[link]
        for cell in range(starts[links[link]], starts[links[link] + 1] if weight else 0):
            column = np.uint32(columns[np.uint32(cell)])
            touched[np.uint32(count)] = column
            sums[column] += weight * values[np.uint32(cell)]
            count += 1
    return count


@kernel
def _lower_bound(bits: Int32, k: int) -> np.int32:
    """The bits of a positive float that at least k of these reach, if so many are positive, and few more.

    Counting is far cheaper than selecting, so it is worth a few rounds of bisection.
    """
    low = high = np.int32(1)
    for at in range(len(bits)):
        high = max(high, bits[at])
    for round_ in range(_BISECTIONS if len(bits) > 2 * k else 0):
        middle, count = np.int32(max(low + (high - low) // 2, high - (_OCTAVES << round_))), np.int32(0)
        for at in range(len(bits)):
            count = np.int32(count + (bits[at] >= middle))
        low, high = (middle, high) if count >= k else (low, middle)
        if k <= count <= 2 * k:
            break
    return low


@kernel
def largest_products(left: Csr, right: Csr, k: int, allowed: Bool, excluded: Csr, sums: Float32) -> Csr:
    """The k largest positive cells in each row of `left @ right`, for a k of a few hundred at most.

    Columns that are not `allowed`, unless that is empty, or that the row has in `excluded` are passed over.
    `sums` has a zero for each column, and is left so.
    """
    (left_starts, links, _), right_starts = left, right[0]
    rows, longest = len(left_starts) - 1, 0
    for row in range(rows):
        terms = 0
        for link in range(left_starts[row], left_starts[row + 1]):
            terms += right_starts[links[link] + 1] - right_starts[links[link]]
        longest = max(longest, terms)
    touched, found = np.empty(longest + 1, np.int32), np.empty(longest + 1, np.float32)
    keys, spare, bits = np.empty(longest + 1, np.uint64), np.empty(longest, np.uint64), found.view(np.int32)
    starts, columns = np.zeros(rows + 1, np.int32), np.empty(rows * k, np.int32)
    values = np.empty(rows * k, np.float32)
    for row in range(rows):
        size, count = _add_rows(left, row, right, sums, touched), 0
        for cell in range(excluded[0][row], excluded[0][row + 1]):
            sums[excluded[1][cell]] = 0
        for at in range(size):
            column = np.uint32(touched[at])  # If it is listed again, it will then read as zero.
            found[at], sums[column] = sums[column], 0
        for at in range(size if len(allowed) else 0):
            found[at] *= allowed[np.uint32(touched[at])]
        bound = _lower_bound(bits[:size], k)
        for at in range(size):
            if bits[at] >= bound:
                keys[count] = _key(bits[at], touched[at])
                touched[count], found[count] = touched[at], found[at]
                count += 1
        floor, size = _kth_largest(keys[:count], k, spare), 0
        for at in range(count):
            if keys[at] >= floor:
                touched[size], found[size] = touched[at], found[at]
                size += 1
        for at in range(size):  # So few are sorted fastest by counting, for each, those before it.
            before = np.int32(0)
            for other in range(size):
                before = np.int32(before + (touched[other] < touched[at]))
            columns[starts[row] + before], values[starts[row] + before] = touched[at], found[at]
        starts[row + 1] = starts[row] + size
    return starts, columns[: starts[rows]], values[: starts[rows]]


@kernel
def _keep_largest(keys: Array, k: int, spare: Array) -> np.uint64:
    """Move the k largest keys to the front, in the order that they have, and give the least of them."""
    floor, count = _kth_largest(keys, k, spare), 0
    for at in range(len(keys)):
        keys[np.uint32(count)] = keys[at]
        count += keys[at] >= floor
    return floor


@kernel
def largest_dots(left: Float32, right: Float32, k: int) -> Int32:
    """(rows, k): the columns of the k largest cells in each row of `left @ right`, which has at least k.

    The shared dimension is a multiple of 4. A tile of `right` stays in the cache for all rows.
    """
    keys, spare = np.empty((len(left), 2 * k + _TILE), np.uint64), np.empty(2 * k + _TILE, np.uint64)
    counts, floors = np.zeros(len(left), np.int64), np.full(len(left), np.nan, np.float32)
    sums, least = np.empty(_TILE, np.float32), np.empty(1, np.uint32)
    bits = sums.view(np.uint32)
    for first in range(0, right.shape[1], _TILE):
        last = min(first + _TILE, right.shape[1])
        for row in range(len(left)):
            sums[:] = 0
            for d in range(0, len(right), 4):
                a, b, c, e = left[row, d], left[row, d + 1], left[row, d + 2], left[row, d + 3]
                w, x = right[d, first:last], right[d + 1, first:last]
                y, z = right[d + 2, first:last], right[d + 3, first:last]
                for at in range(last - first):
                    sums[at] += (a * w[at] + b * x[at]) + (c * y[at] + e * z[at])
            count, floor = counts[row], floors[row]
            for at in range(last - first):
                if not sums[at] <= floor:  # True of everything until there is a floor, so k are always found.
                    keys[row, count] = _key(bits[at], np.int32(first + at))
                    count += 1
            if count >= 2 * k or last == right.shape[1]:
                ordered, count = _keep_largest(keys[row, :count], k, spare) >> _HALF, k
                least[0] = ordered ^ (_SIGN if ordered >= _SIGN else _LOW)
                floors[row] = least.view(np.float32)[0]
            counts[row] = count
    out = np.empty((len(left), k), np.int32)
    for row in range(len(left)):
        for at in range(k):
            out[row, at] = _LOW - (keys[row, at] & _LOW)
    return out
