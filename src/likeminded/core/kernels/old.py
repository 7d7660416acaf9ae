import numpy as np

from likeminded.core.arrays import Array, Float32, Int32
from likeminded.core.kernels import inlined, kernel

_BUCKETS = 256
_TILE = 1024
_HALF, _LOW, _SIGN = np.uint64(32), np.uint64(2**32 - 1), np.uint64(2**31)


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
