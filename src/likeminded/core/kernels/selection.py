"""Kernels that keep the k largest values of each row, also of a product that is never stored whole.

Of equal values the one that is met first wins. Only `top_k` ranks what it keeps.
"""

from typing import TypeAlias

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.core.arrays import Bool, Float32, Int32, Int64
from likeminded.core.kernels import LANES, Csr, Links, inlined, kernel, prefetch
from likeminded.core.kernels.lanes import bits_above, count_above, filled, load, store

Lists: TypeAlias = tuple[Bool, Int32, Int32, Int32, Float32, Int32]
"""A list for each row, which kernels add to: the allowed columns (empty for all), the row starts and columns
that are excluded, the (rows, room) columns and values so far, and each list's size. No column comes twice."""

DOTS_AT_ONCE = 4 * LANES
MOST_SORTED = 512
_MOST_COUNTED = 256
_AHEAD = 10
_INFINITY = 0x7F800000
_NOTHING = np.float32(-np.inf)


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


@inlined
def _sort_by_counting(scores: Float32, first: int, size: int, keys: Float32, order: Int64) -> int:
    """Put a short list's cells in `order` by counting, for each, the higher scores. Give how many count."""
    count = 0
    for at in range(size):
        keys[at], order[at] = scores[first + at] if scores[first + at] > _NOTHING else _NOTHING, -1
        count += keys[at] > _NOTHING
    store(keys, size, filled(_NOTHING))
    for at in range(size):
        place = 0
        for lane in range(0, size, LANES):
            place += count_above(load(keys, lane), filled(keys[at]))
        while order[place] >= 0:  # An equal score came before.
            place += 1
        order[place] = first + at
    return count


@kernel
def top_k(scores: Float32, starts: Int64, k: int) -> tuple[Int64, Int64]:
    """The best cells of each list `scores[starts[i]:starts[i + 1]]`, best first, and where each list begins.

    Of equal scores the earlier cell wins. A score of minus infinity is never chosen.
    """
    lists = len(starts) - 1
    best = np.empty(min(len(scores), lists * k), np.int64)
    ends = np.zeros(lists + 1, np.int64)
    keys, order = np.empty(_MOST_COUNTED + LANES, np.float32), np.empty(_MOST_COUNTED, np.int64)
    for row in range(lists):
        heap, size = best[ends[row] :], starts[row + 1] - starts[row]
        if size <= min(_MOST_COUNTED, 8 * k):
            size = min(_sort_by_counting(scores, starts[row], size, keys, order), k)
            for at in range(size):
                heap[at] = order[at]
            ends[row + 1] = ends[row] + size
            continue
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
def _float(rank: int) -> np.float32:
    """The float with this place among all floats, counted from zero."""
    return np.uint32(rank if rank >= 0 else 2**31 - rank).view(np.float32)


@kernel
def _keep_largest(values: Float32, keys: Int32, size: int, k: int, positive: np.bool_) -> int:
    """Move the k largest of the first `size` values to the front, with their keys, and count them.

    Counting is far cheaper than sorting, so the least value to keep is found by bisection.
    `values` needs `LANES` more places. Minus infinity is never kept.
    """
    store(values, size, filled(_NOTHING))
    low = middle = 0 if positive else -_INFINITY
    low, high, above = low - 1, _INFINITY, 0
    while high - low > 1 and above != k:
        floor, count = filled(_float(middle)), 0
        for first in range(0, size, LANES):
            count += count_above(load(values, first), floor)
        if count > k:
            low = middle
        else:
            high, above = middle, count
        middle = (low + high) >> 1
    least, has_ties = _float(high), above < k and high != (0 if positive else -_INFINITY)
    floor, ties, count = filled(_float(low) if has_ties else least), k - above, 0
    for first in range(0, size, LANES):
        marks = bits_above(load(values, first), floor)
        while marks:
            at, marks = np.uint32(first + trailing_zeros(marks)), marks & (marks - 1)
            ties -= values[at] == least
            if values[at] > least or ties >= 0:
                values[np.uint32(count)], keys[np.uint32(count)] = values[at], keys[at]
                count += 1
    return count


@kernel
def largest_cells(matrix: Csr, rows: Int32, k: int, scales: Float32, sign: float) -> tuple[Csr, Int32]:
    """The k largest cells in each of these rows, and where each lies in the matrix.

    Values are multiplied by their column's scale, unless `scales` is empty. A `sign` of -1 gives the least.
    """
    starts, columns, values = matrix
    ends, longest = np.empty(len(rows) + 1, np.int32), 0
    ends[0] = 0
    for row in range(len(rows)):
        size = starts[rows[row] + 1] - starts[rows[row]]
        ends[row + 1], longest = ends[row] + min(size, k), max(longest, size)
        prefetch(columns, starts[rows[row]])
        prefetch(values, starts[rows[row]])
    total, factor = np.int64(ends[-1]), np.float32(sign)
    kept, cells, found = np.empty(total, np.int32), np.empty(total, np.int32), np.empty(total, np.float32)
    keys, signed = np.empty(longest, np.int32), np.empty(longest + LANES, np.float32)
    for row in range(len(rows)):
        first = starts[rows[row]]
        size = starts[rows[row] + 1] - first
        for at in range(size):
            cell = np.uint32(first + at)
            scale = scales[np.uint32(columns[cell])] if len(scales) else np.float32(1)
            keys[at], signed[at] = cell, factor * values[cell] * scale
        if size > k:
            _keep_largest(signed, keys, size, k, np.bool_(False))
        for at in range(min(size, k)):
            out = np.uint32(ends[row] + at)
            cells[out], kept[out], found[out] = keys[at], columns[np.uint32(keys[at])], factor * signed[at]
    return (ends, kept, found), cells


@kernel
def add_largest_products(
    lists: Lists,
    k: int,
    fill: int,
    left: Links,
    lane: int,
    right: Csr,
    depth: int,
    shared: bool,
    sums: Float32,
) -> None:
    """Add the k largest positive cells in each row of `left @ right`, or more to fill the list that far.

    Of a row of `right`, at most `depth` cells are read, evenly spaced. If `shared`, a cell needs two terms,
    and none may be negative. `sums` has a zero for each column, and is left so.
    """
    allowed, barred_starts, barred, chosen, scores, sizes = lists
    (link_starts, links, weights), (starts, columns, values) = left, right
    longest = 0
    for row in range(len(sizes)):
        terms = 0
        for link in range(link_starts[row], link_starts[row + 1]):
            terms += min(starts[np.uint32(links[link] + 1)] - starts[np.uint32(links[link])], depth)
        longest = max(longest, terms)
    touched, found = np.empty(longest + 1, np.int32), np.empty(longest + LANES, np.float32)
    for row in range(len(sizes)):
        count = 0
        for link in range(link_starts[row], link_starts[row + 1]):
            next_link = np.uint32(min(link + _AHEAD, len(links) - 1))
            prefetch(starts, links[np.uint32(min(link + 2 * _AHEAD, len(links) - 1))])
            soon = starts[np.uint32(links[next_link])]
            for line in range(0, 3 * LANES if weights[next_link, lane] > 0 else 0, LANES):
                prefetch(columns, soon + line)
                prefetch(values, soon + line)
            weight, key = weights[np.uint32(link), lane], np.uint32(links[np.uint32(link)])
            cell, end = np.int64(starts[key]), np.int64(starts[key + 1])
            step = np.int64(1 if end - cell <= depth else (end - cell + depth - 1) // depth)
            while cell < end and weight > 0:
                column = np.uint32(columns[np.uint64(cell)])
                touched[np.uint64(count)] = column
                before, term = sums[column], weight * values[np.uint64(cell)]
                count += before == 0
                if shared:  # A first term is kept as its negative.
                    sums[column] = abs(before) + term if before else -term
                else:
                    sums[column] = before + term
                cell += step
        for at in range(barred_starts[row], barred_starts[row + 1] if count else 0):
            sums[np.uint32(barred[np.uint32(at)])] = 0
        for at in range(sizes[row] if count else 0):
            sums[np.uint32(chosen[row, at])] = 0
        for at in range(count):
            column = np.uint32(touched[at])  # If it is listed again, it will then read as zero.
            found[at], sums[column] = sums[column], 0
        for at in range(count if len(allowed) else 0):
            found[at] *= allowed[np.uint32(touched[at])]
        size = sizes[row]
        for at in range(_keep_largest(found, touched, count, max(k, fill - size), np.bool_(True))):
            chosen[row, size + at], scores[row, size + at] = touched[at], found[at]
            sizes[row] += 1


@kernel
def add_largest_dots(
    lists: Lists, k: int, fill: int, left: Float32, right: Float32, members: Int32, marks: Int32
) -> None:
    """Add the k members with the largest dot products with each row of `left`.

    `right` is (blocks, dimensions, DOTS_AT_ONCE), and only so many leading dimensions count. `marks` has
    a zero for each column of the lists, and is left so.
    """
    allowed, barred_starts, barred, chosen, scores, sizes = lists
    width = len(right) * DOTS_AT_ONCE
    found, keys, bars = (
        np.empty(width + LANES, np.float32),
        np.empty(width, np.int32),
        np.empty(width, np.float32),
    )
    for at in range(len(members)):
        bars[at] = 0 if not len(allowed) or allowed[members[at]] else _NOTHING
        marks[members[at]] = at + 1
    for row in range(len(sizes)):
        for block in range(len(right)):
            first = block * DOTS_AT_ONCE
            a, b = load(bars, first), load(bars, first + LANES)
            c, d = load(bars, first + 2 * LANES), load(bars, first + 3 * LANES)
            for dimension in range(right.shape[1]):
                weight, at = left[row, dimension], (block * right.shape[1] + dimension) * DOTS_AT_ONCE
                a, b = a + load(right, at) * weight, b + load(right, at + LANES) * weight
                c, d = c + load(right, at + 2 * LANES) * weight, d + load(right, at + 3 * LANES) * weight
            store(found, first, a)
            store(found, first + LANES, b)
            store(found, first + 2 * LANES, c)
            store(found, first + 3 * LANES, d)
        size = sizes[row]
        for cell in range(barred_starts[row], barred_starts[row + 1]):  # Others fall on the last place.
            found[marks[barred[cell]] - 1] = _NOTHING
        for at in range(size):
            found[marks[chosen[row, at]] - 1] = _NOTHING
        for at in range(len(members)):
            keys[at] = members[at]
        for at in range(_keep_largest(found, keys, len(members), max(k, fill - size), np.bool_(False))):
            chosen[row, size + at], scores[row, size + at] = keys[at], found[at]
            sizes[row] += 1
    for at in range(len(members)):
        marks[members[at]] = 0


@kernel
def add_first(lists: Lists, k: int, fill: int, order: Int32, marks: Int32) -> None:
    """Add the first k columns of `order` to each list, or more to fill it that far. `marks` is as above."""
    allowed, barred_starts, barred, chosen, scores, sizes = lists
    longest = 0
    for row in range(len(sizes)):
        longest = max(longest, barred_starts[row + 1] - barred_starts[row])
    # However few are allowed, the order is read only once, and only as far as is needed.
    free, count, read = np.empty(longest + chosen.shape[1] + 1, np.int32), 0, 0
    for row in range(len(sizes)):
        size = before = sizes[row]
        wanted = max(size + k, fill)
        if size == wanted:
            continue
        for cell in range(barred_starts[row], barred_starts[row + 1]):
            marks[np.uint32(barred[np.uint32(cell)])] = 1
        for at in range(before):
            marks[np.uint32(chosen[row, at])] = 1
        at = 0
        while size < wanted:
            while at == count and read < len(order):
                free[count] = order[read]
                count, read = count + (not len(allowed) or allowed[np.uint32(order[read])]), read + 1
            if at == count:
                break
            chosen[row, size], scores[row, size] = free[at], 1
            size, at = size + 1 - marks[np.uint32(free[at])], at + 1
        sizes[row] = size
        for cell in range(barred_starts[row], barred_starts[row + 1]):
            marks[np.uint32(barred[np.uint32(cell)])] = 0
        for at in range(before):
            marks[np.uint32(chosen[row, at])] = 0


@kernel
def packed(chosen: Int32, scores: Float32, sizes: Int32, sort: bool) -> Csr:
    """The lists end to end. Up to `MOST_SORTED` are sorted fastest by counting, for each, those before it."""
    starts = np.empty(len(sizes) + 1, np.int32)
    starts[0] = 0
    for row in range(len(sizes)):
        starts[row + 1] = starts[row] + sizes[row]
    total = np.int64(starts[-1])
    columns, values, keys = (
        np.empty(total, np.int32),
        np.empty(total, np.float32),
        np.empty(MOST_SORTED + LANES, np.float32),
    )
    for row in range(len(sizes)):
        size = sizes[row]
        for at in range(size if sort else 0):
            keys[at] = _float(chosen[row, at] + 2**23)  # Past the denormals, which a processor may read as 0.
        store(keys, size if sort else 0, filled(np.inf))
        for at in range(size):
            before = 0 if sort else at
            for first in range(0, size if sort else 0, LANES):
                before += count_above(filled(keys[at]), load(keys, first))
            out = np.uint32(starts[row] + before)
            columns[out], values[out] = chosen[row, at], scores[row, at]
    return starts, columns, values
