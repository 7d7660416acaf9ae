"""A kernel that finds each query's largest dot products among clustered vectors.

Vectors lie in blocks of (D dimensions, LANES vectors), and a cluster has whole blocks. An unused lane holds
NaN, which is above no floor and so is never chosen.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.core.arrays import NOBODY, Float32, Int32, Int64
from likeminded.core.kernels import LANES, kernel
from likeminded.core.kernels.lanes import bits_above, filled, larger, load, smaller, store

_BISECTIONS = 16
_LARGEST = np.float32(1e30)


@kernel
def _dots(queries: Float32, rows: Int64, blocks: Float32, ends: Int64, out: Float32) -> None:
    """Append the products of each of the `rows` with the blocks at `out[ends[row]]`, and move its end on.

    Four rows share each load from the blocks. A short last group repeats a row.
    """
    last, depth = len(rows) - 1, queries.shape[1]
    for first in range(0, len(rows), 4):
        a, b = rows[first], rows[min(first + 1, last)]
        c, d = rows[min(first + 2, last)], rows[min(first + 3, last)]
        a_, b_, c_, d_ = np.uint64(a), np.uint64(b), np.uint64(c), np.uint64(d)
        for block in range(len(blocks)):
            w = x = y = z = filled(np.float32(0))
            for dimension in range(depth):
                values = load(blocks, (block * depth + dimension) * LANES)
                w += values * queries[a_, dimension]
                x += values * queries[b_, dimension]
                y += values * queries[c_, dimension]
                z += values * queries[d_, dimension]
            store(out, ends[a] + block * LANES, w)
            store(out, ends[b] + block * LANES, x)
            store(out, ends[c] + block * LANES, y)
            store(out, ends[d] + block * LANES, z)
    for row in rows:
        ends[row] += len(blocks) * LANES


@kernel
def _choose(scores: Float32, out: Int32) -> int:
    """Fill `out` with the places of about the largest scores, and say how many there were to choose.

    Counting is far cheaper than sorting, so bisection finds a narrow band that the last of them lies in.
    Within the band, the first come first.
    """
    lows, highs, ends = filled(_LARGEST), filled(-_LARGEST), np.empty(2 * LANES, np.float32)
    for at in range(0, len(scores), LANES):
        lows, highs = smaller(load(scores, at), lows), larger(load(scores, at), highs)
    store(ends, 0, lows)
    store(ends, LANES, highs)
    least, high = _LARGEST, -_LARGEST
    for lane in range(LANES):
        least, high = min(least, ends[lane]), max(high, ends[LANES + lane])
    low, spare = -_LARGEST, len(out)  # `spare` are left after all that are above `high`.
    for _ in range(_BISECTIONS):
        middle, count = np.float32((max(low, least) + high) / 2), np.int32(0)
        for at in range(len(scores)):
            count = np.int32(count + (scores[at] > middle))
        if count > len(out):
            low = middle
        else:
            high, spare = middle, len(out) - count
        if count > len(out) and count - len(out) + spare <= len(out) // 16:
            break
    size = 0
    for first in range(0, len(scores), LANES):
        marks = bits_above(load(scores, first), filled(low))
        while marks:
            at, marks = first + trailing_zeros(marks), marks & (marks - 1)
            if scores[at] > high or spare:
                spare -= not scores[at] > high
                out[size] = at
                size += 1
    return size


@kernel
def largest_dots(
    queries: Float32, centres: Float32, starts: Int32, blocks: Float32, members: Int32, visits: int, k: int
) -> Int32:
    """(queries, k): about the best members of each query's `visits` best clusters, and then `NOBODY`.

    Cluster c is `blocks[starts[c]:starts[c + 1]]`, `centres` are in blocks too, and `members` names each
    lane. A cluster is read once for all the queries that visit it.
    """
    count, clusters, width = len(queries), len(starts) - 1, len(centres) * LANES
    rows, ends = np.empty(count, np.int64), np.empty(count, np.int64)
    for row in range(count):
        rows[row], ends[row] = row, row * width
    scores = np.empty(count * width, np.float32)
    _dots(queries, rows, centres, ends, scores)
    chosen, places = np.empty((count, visits), np.int32), np.empty(k, np.int32)
    visitors, sizes = np.empty((clusters, count), np.int64), np.zeros(clusters, np.int64)
    firsts = np.zeros(count + 1, np.int64)
    for row in range(count):
        ends[row] = firsts[row + 1] = firsts[row]
        for at in range(_choose(scores[row * width : (row + 1) * width], chosen[row])):
            cluster = chosen[row, at]
            visitors[cluster, sizes[cluster]] = row
            sizes[cluster] += 1
            firsts[row + 1] += (starts[cluster + 1] - starts[cluster]) * LANES
    scores = np.empty(firsts[count], np.float32)
    for cluster in range(clusters):
        some = blocks[starts[cluster] : starts[cluster + 1]]
        _dots(queries, visitors[cluster, : sizes[cluster]], some, ends, scores)
    out = np.empty((count, k), np.int32)
    for row in range(count):
        size, visit, passed, end = _choose(scores[firsts[row] : firsts[row + 1]], places), 0, 0, 0
        for at in range(size):
            while places[at] >= passed:
                end = starts[chosen[row, visit] + 1] * LANES
                passed += end - starts[chosen[row, visit]] * LANES
                visit += 1
            out[row, at] = members[end - passed + places[at]]
        for at in range(size, k):
            out[row, at] = NOBODY
    return out
