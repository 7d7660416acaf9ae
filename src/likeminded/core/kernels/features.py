"""Kernels that describe candidates. Each fills some rows of a (features, candidates) matrix.

Candidates are the cells of a sparse matrix, given as its row starts and columns. Vectors are a multiple of
2 * `LANES` wide.
"""

import numpy as np

from likeminded.core.arrays import NOISE, Bfloat16, Float32, Int32
from likeminded.core.kernels import LANES, Csr, Cube, Links, Matrix, kernel, prefetch
from likeminded.core.kernels.lanes import cleared_above, filled, larger, load, store, total, totals

SUM, LARGEST, CAPPED = range(3)
"""Ways to combine votes. In a capped sum, no one vote gives over half."""

_AHEAD = 8
_EVERY_BIT = np.uint32(2**32 - 1)


@kernel
def votes(
    out: Matrix[Float32],
    cell_starts: Int32,
    cells: Int32,
    ways: Matrix[Int32],
    left: Links,
    gate: int,
    right: Csr,
    seconds: Float32,
    depth: int,
    places: Int32,
) -> None:
    """Several products `left @ right` at the candidates, in one pass over `right`.

    Args:
        ways: For each row of `out`: its lane, how to combine its terms, and what the lane's weights multiply:
            0 for 1, 1 for the values of `right`, and 2 for `seconds`, which are other values for its cells.
        left: With `LANES` lanes. A link counts only if its weight in lane `gate` is positive.
        depth: Of a row of `right`, at most this many cells are read, evenly spaced.
        places: A zero for each column, which is left so.
    """
    (link_starts, links, weights), (starts, columns, values) = left, right
    longest = 0
    for row in range(len(cell_starts) - 1):
        longest = max(longest, cell_starts[row + 1] - cell_starts[row])
    sums, hits = np.empty((longest + 1) * 2 * LANES + LANES, np.float32), np.empty(depth + 1, np.int32)
    aligned = -(sums.ctypes.data // 4) % LANES
    picks = np.empty(3 * LANES, np.float32)
    for at in range(3):
        store(picks, at * LANES, filled(0))
    for way in range(len(ways)):
        picks[ways[way, 2] * LANES + ways[way, 0]] = 1
    of_one, of_values, of_seconds = load(picks, 0), load(picks, LANES), load(picks, 2 * LANES)
    for row in range(len(cell_starts) - 1):
        first, size = np.int64(cell_starts[row]), cell_starts[row + 1] - cell_starts[row]
        for at in range(size):
            place = aligned + (at + 1) * 2 * LANES
            places[np.uint32(cells[np.uint64(first + at)])] = place
            store(sums, place, filled(0))
            store(sums, place + LANES, filled(0))
        for way in range(len(ways)):
            for line in range(0, size + LANES, LANES):
                prefetch(out, way * len(cells) + first + line)
        for link in range(link_starts[row], link_starts[row + 1]):
            next_link = np.uint32(min(link + _AHEAD, len(links) - 1))
            prefetch(starts, links[np.uint32(min(link + 2 * _AHEAD, len(links) - 1))])
            if weights[next_link, gate] > 0:
                soon = np.int64(starts[np.uint32(links[next_link])])
                for line in range(
                    soon, min(starts[np.uint32(links[next_link] + 1)], soon + 8 * LANES), LANES
                ):
                    prefetch(columns, line)
                    prefetch(values, line)
                    prefetch(seconds, line)
            if not weights[np.uint32(link), gate] > 0:
                continue
            key, count = np.uint32(links[np.uint32(link)]), 0
            cell, end = np.int64(starts[key]), np.int64(starts[key + 1])
            step = 1 if end - cell <= depth else (end - cell + depth - 1) // depth
            while cell < end:  # With no branch on each column, which could not be predicted.
                hits[np.uint64(count)] = cell
                count += places[np.uint32(columns[np.uint64(cell)])] != 0
                cell += step
            lanes = load(weights, link * LANES)
            for at in range(count):
                hit = np.uint32(hits[at])
                place = places[np.uint32(columns[hit])]
                term = lanes * (of_one + of_values * values[hit] + of_seconds * seconds[hit])
                store(sums, place, load(sums, place) + term)
                store(sums, place + LANES, larger(term, load(sums, place + LANES)))
        for at in range(size):
            places[np.uint32(cells[np.uint64(first + at)])] = 0
        for way in range(len(ways)):
            lane, how = aligned + 2 * LANES + ways[way, 0], ways[way, 1]
            for at in range(size):
                whole, most = (
                    sums[np.uint64(lane + at * 2 * LANES)],
                    sums[np.uint64(lane + at * 2 * LANES + LANES)],
                )
                capped = min(whole, np.float32(2) * (whole - most))
                out[way, np.uint64(first + at)] = whole if how == SUM else most if how == LARGEST else capped


@kernel
def embed(
    left: Links, rows: Int32, lanes: Int32, vectors: Matrix[Bfloat16], width: int, unit: bool
) -> Float32:
    """(rows, lanes, width): `left[rows] @ vectors[:, :width]` for some lanes, perhaps of length 1."""
    (starts, links, weights), stride = left, vectors.shape[1]
    out = np.empty((len(rows), len(lanes), width), np.float32)
    for row in range(len(rows)):
        first, last = starts[rows[row]], starts[rows[row] + 1]
        soon = rows[min(row + 1, len(rows) - 1)]
        for link in range(starts[soon], starts[soon + 1]):
            for line in range(0, width, 2 * LANES):
                prefetch(vectors, links[link] * stride + line)
        prefetch(links, starts[rows[min(row + 4, len(rows) - 1)]])
        for way in range(len(lanes)):
            place, squares = (row * len(lanes) + way) * width, filled(0)
            for part in range(0, width, 2 * LANES):
                low = high = filled(0)
                for link in range(first, last):
                    at, weight = (
                        links[np.uint32(link)] * stride + part,
                        weights[np.uint32(link), np.uint32(lanes[way])],
                    )
                    low, high = low + load(vectors, at) * weight, high + load(vectors, at + LANES) * weight
                store(out, place + part, low)
                store(out, place + part + LANES, high)
                squares += low * low + high * high
            length = np.sqrt(total(squares))
            for part in range(0, width if unit else 0, LANES):
                store(
                    out,
                    place + part,
                    load(out, place + part) * np.float32(1 / length if length > NOISE else 0),
                )
    return out


@kernel
def dots(
    out: Matrix[Float32],
    cell_starts: Int32,
    cells: Int32,
    left: Cube[Float32],
    right: Matrix[Bfloat16],
    scales: Float32,
) -> None:
    """The products of (rows, ways, dimensions) vectors with each candidate's, times its scale.

    Only as many dimensions count as `left` has. Any that rounding could account for is 0.
    """
    ways, width, stride = left.shape[1], left.shape[2], right.shape[1]
    sums, factors, places = (
        np.empty(LANES * LANES, np.float32),
        np.empty(LANES, np.float32),
        np.empty(LANES, np.int64),
    )
    for row in range(len(cell_starts) - 1):
        for first in range(cell_starts[row], cell_starts[row + 1], LANES):
            size, counts = min(LANES, cell_starts[row + 1] - first), False
            for at in range(LANES):
                item = np.uint32(cells[np.uint32(first + min(at, size - 1))])
                factors[at], places[at] = scales[item], item * stride * (scales[item] != 0)
                counts |= scales[item] != 0
            for cell in range(first + LANES, min(first + 2 * LANES, len(cells)) if counts else 0):
                for line in range(0, width, 2 * LANES):
                    prefetch(right, cells[np.uint32(cell)] * stride + line)
            for way in range(ways):
                for at in range(
                    0, LANES if counts else 0, 4
                ):  # Four at a time, so that no sum waits for itself.
                    a = b = c = d = filled(0)
                    for part in range(0, width, LANES):
                        own = load(left, (row * ways + way) * width + part)
                        a, b = (
                            a + own * load(right, places[at] + part),
                            b + own * load(right, places[at + 1] + part),
                        )
                        c, d = (
                            c + own * load(right, places[at + 2] + part),
                            d + own * load(right, places[at + 3] + part),
                        )
                    store(sums, at * LANES, a)
                    store(sums, (at + 1) * LANES, b)
                    store(sums, (at + 2) * LANES, c)
                    store(sums, (at + 3) * LANES, d)
                values = totals(sums, 0) if counts else filled(0)
                values = cleared_above(values, filled(NOISE), larger(values, filled(0) - values), _EVERY_BIT)
                # What spills past a list is written over by the next, but the last has none after it.
                if first + LANES <= len(cells):
                    store(out, way * len(cells) + first, values * load(factors, 0))
                    continue
                store(sums, 0, values * load(factors, 0))
                for at in range(size):
                    out[way, first + at] = sums[at]


@kernel
def looked_up(out: Matrix[Float32], table: Matrix[Float32], rows: Int32) -> None:
    """`table[rows].T`"""
    for first in range(0, len(rows), 8 * LANES):
        for column in range(len(out)):
            for cell in range(first, min(first + 8 * LANES, len(rows))):
                out[column, np.uint64(cell)] = table[np.uint32(rows[np.uint64(cell)]), column]


@kernel
def clear_unsupported(values: Matrix[Float32], supporting: Int32, needing: Int32) -> None:
    """Set the `needing` rows to 0 in each column where none of the `supporting` rows is positive."""
    for cell in range(values.shape[1]):
        is_supported = False
        for row in range(len(supporting)):
            is_supported |= values[np.uint32(supporting[row]), cell] > 0
        for row in range(0 if is_supported else len(needing)):
            values[np.uint32(needing[row]), cell] = 0
