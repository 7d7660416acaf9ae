"""Kernels on the symmetric matrix of all users' contacts."""

import numpy as np

from likeminded.core.arrays import Float32, Int32
from likeminded.core.kernels import LANES, Csr, kernel, prefetch
from likeminded.core.kernels.lanes import filled, load, store

_AHEAD = 8
_FILTER_SIZE = 1 << 14


@kernel
def heaviest_steps(starts: Int32, columns: Int32, scales: Float32, most: int) -> Csr:
    """The `most` largest cells in each row of `diag(scales) @ (contacts + I) @ diag(scales)`.

    Of equal cells, the lower column stays.
    """
    ends, longest = np.zeros(len(starts), np.int32), 0
    for row in range(len(scales)):
        size = starts[row + 1] - starts[row] + 1
        ends[row + 1], longest = ends[row] + min(size, most), max(longest, size)
    # A row is written whole and then cut down, so there is room for one more.
    users, values = np.empty(ends[-1] + longest, np.int32), np.empty(ends[-1] + longest, np.float32)
    bits = values.view(np.int32)
    for row in range(len(scales)):
        first, before = np.int64(ends[row]), 0
        last = first + starts[row + 1] - starts[row] + 1
        for cell in range(starts[row], starts[row + 1]):
            other = columns[np.uint32(cell)]
            at = np.uint32(first + cell - starts[row] + (other > row))
            users[at], values[at] = other, scales[np.uint32(other)] * scales[row]
            before += other <= row
        users[first + before], values[first + before] = row, scales[row] * scales[row]
        if last - first > most:
            low, high, spare = np.int64(-1), np.int64(2**31 - 1), most  # The last to stay is above `low`.
            while high - low > 1 and spare:
                middle, above = np.int32((low + high) // 2), np.int32(0)
                for at in range(first, last):
                    above = np.int32(above + (bits[np.uint32(at)] > middle))
                if above > most:
                    low = middle
                else:
                    high, spare = middle, most - above
            kept = first
            for at in range(first, last):
                is_tied = (bits[at] == high) & (spare > 0)
                stays = (bits[at] > high) | is_tied
                users[kept], values[kept] = users[at], values[at]
                kept, spare = kept + stays, spare - is_tied
    return ends, users[: ends[-1]], values[: ends[-1]]


@kernel
def upward_links(starts: Int32, columns: Int32) -> tuple[Int32, Int32]:
    """The starts and columns of each link once, in the row of whichever end has fewer links.

    Even a hub then has a short row, since few have more links than it has.
    """
    ends, kept, count = np.zeros(len(starts), np.int32), np.empty(len(columns) + 1, np.int32), 0
    for row in range(len(starts) - 1):
        own = np.int64(starts[row + 1] - starts[row]) << 32 | row
        for cell in range(starts[row], starts[row + 1]):
            other = np.uint32(columns[np.uint32(cell)])
            kept[count] = other
            count += (np.int64(starts[other + 1] - starts[other]) << 32 | np.int64(other)) > own
        ends[row + 1] = count
    return ends, kept[:count]


@kernel
def linked_sums(weights: Csr, count: int, cells: Csr, upward: tuple[Int32, Int32], slots: Int32) -> Float32:
    """(count, cells): up to `LANES` products `weights @ contacts` at the cells, from `upward_links`.

    `weights` has the `count` matrices stacked. A row's weighted users and its cells' users get slots, and
    each link between two is met once, from its lower end. `slots` has a zero for each user, and is left so.
    """
    (weight_starts, weighted, values), (cell_starts, listed, _), (starts, columns) = weights, cells, upward
    rows, most = len(cell_starts) - 1, 0
    for row in range(rows):
        size = cell_starts[row + 1] - cell_starts[row]
        for part in range(row, count * rows, rows):
            size += weight_starts[part + 1] - weight_starts[part]
        most = max(most, size)
    out, users = np.empty((count, len(listed)), np.float32), np.empty(most + 1, np.uint32)
    given, sums = np.empty((most + 1, LANES), np.float32), np.empty((most + 1, LANES), np.float32)
    # `slots` is as long as the users, so a filter that fits in the first cache spares most reads of it.
    may_have_slot, zeros = np.zeros(_FILTER_SIZE, np.uint8), filled(np.float32(0))
    hits = np.empty(256, np.uint32)
    for row in range(rows):
        size = 0
        for part in range(-1, count if cell_starts[row] < cell_starts[row + 1] else -1):
            some, bounds, at = (
                (listed, cell_starts, row) if part < 0 else (weighted, weight_starts, part * rows + row)
            )
            for cell in range(bounds[at], bounds[at + 1]):
                user = np.uint32(some[np.uint32(cell)])
                if not slots[user]:
                    size += 1
                    slots[user], users[size], may_have_slot[user % _FILTER_SIZE] = size, user, 1
                    store(given, size * LANES, zeros)
                    store(sums, size * LANES, zeros)
                    prefetch(starts, user)
                if part >= 0:
                    given[np.uint32(slots[user]), part] = values[np.uint32(cell)]
        store(given, 0, zeros)
        store(sums, 0, zeros)
        for slot in range(1, size + 1):
            soon = starts[users[min(slot + _AHEAD, size)]]
            prefetch(columns, soon)
            prefetch(columns, soon + LANES)
            own, total, end = load(given, slot * LANES), load(sums, slot * LANES), starts[users[slot] + 1]
            for first in range(starts[users[slot]], end, len(hits)):
                found = np.uint32(0)
                for cell in range(first, min(first + len(hits), end)):
                    hits[found] = other = np.uint32(columns[np.uint32(cell)])
                    found = np.uint32(found + may_have_slot[other % _FILTER_SIZE])
                for hit in range(found):
                    place = slots[hits[hit]] * LANES
                    total += load(given, place)
                    store(sums, place, load(sums, place) + own)
            store(sums, slot * LANES, total)
        for cell in range(cell_starts[row], cell_starts[row + 1]):
            for part in range(count):
                out[part, np.uint32(cell)] = sums[np.uint32(cell - cell_starts[row] + 1), part]
        for slot in range(1, size + 1):
            slots[users[slot]] = may_have_slot[users[slot] % _FILTER_SIZE] = 0
    return out
