"""Kernels for products of sparse and dense matrices, whole or at chosen cells.

Unlike SciPy's, they fetch rows ahead of need.
"""

import numpy as np

from likeminded.core.arrays import Float32, Float64, Int32, Int64
from likeminded.core.kernels import LANES, Csr, Cube, Matrix, inlined, kernel, prefetch, reordering_kernel
from likeminded.core.kernels.lanes import filled, load, store

_ROWS_AHEAD, _LINES_AHEAD = 32, 128
_PAIRS_AHEAD = 4
_ROWS_PER_TILE = 2000
_LOPSIDED = 16
"""A row that is this many times as long as its partner is searched, not read."""


@inlined
def _soon(columns: Int32, cell: int, ahead: int) -> int:
    """The column of a cell some way ahead, whose dense row is worth fetching now."""
    return int(columns[np.uint32(min(cell + ahead, len(columns) - 1))])


@inlined
def _add_row(out: Float32, row: int, source: Float32, other: int, weight: float) -> None:
    """`out[row] += weight * source[other]`"""
    width = source.shape[1]
    for lane in range(0, width - LANES + 1, LANES):
        at = row * width + lane
        store(out, at, load(out, at) + load(source, other * width + lane) * weight)
    for column in range(width - width % LANES, width):
        out[row, column] += weight * source[other, column]


@inlined
def _fetch_row(dense: Float32, row: int) -> None:
    for lane in range(0, min(dense.shape[1], 5 * LANES), LANES):
        prefetch(dense, row * dense.shape[1] + lane)


@kernel
def gather(matrix: Csr, dense: Float32, out: Float32) -> None:
    """`out += matrix @ dense`"""
    starts, columns, values = matrix
    for row in range(len(starts) - 1):
        # The ridge's case, in which loops over a row would take most of the time.
        if dense.shape[1] == LANES:
            sums = load(out, row * LANES)
            for cell in range(starts[row], starts[row + 1]):
                prefetch(dense, _soon(columns, cell, _LINES_AHEAD) * LANES)
                sums += load(dense, columns[np.uint32(cell)] * LANES) * values[np.uint32(cell)]
            store(out, row * LANES, sums)
            continue
        for cell in range(starts[row], starts[row + 1]):
            _fetch_row(dense, _soon(columns, cell, _ROWS_AHEAD))
            _add_row(out, row, dense, columns[cell], values[cell])


@kernel
def scatter(matrix: Csr, dense: Float32, out: Float32) -> None:
    """`out += matrix.T @ dense`"""
    starts, columns, values = matrix
    for row in range(len(starts) - 1):
        if dense.shape[1] == LANES:
            for cell in range(starts[row], starts[row + 1]):
                prefetch(out, _soon(columns, cell, _LINES_AHEAD) * LANES)
                at = columns[np.uint32(cell)] * LANES
                store(out, at, load(out, at) + load(dense, row * LANES) * values[np.uint32(cell)])
            continue
        for cell in range(starts[row], starts[row + 1]):
            _fetch_row(out, _soon(columns, cell, _ROWS_AHEAD))
            _add_row(out, columns[cell], dense, row, values[cell])


@kernel
def paired_dots(left: Csr, right: Csr, left_rows: Int32, right_rows: Int32, dense: Float32) -> Float32:
    """out[p] = left[left_rows[p]] · right[right_rows[p]], fastest when equal left rows are adjacent.

    Terms are added in float32 and in column order, as `score_all` adds them, so the two agree to the bit.
    `dense` has a zero for each column, and is left so.
    """
    left_starts, left_columns, left_values = left
    right_starts, right_columns, right_values = right
    out = np.zeros(len(left_rows), np.float32)
    first = last = 0
    for pair in range(len(left_rows)):
        if pair == 0 or left_rows[pair] != left_rows[pair - 1]:
            for cell in range(first, last):
                dense[left_columns[cell]] = 0
            first, last = left_starts[left_rows[pair]], left_starts[left_rows[pair] + 1]
            for cell in range(first, last):
                dense[left_columns[cell]] = left_values[cell]
        soon = right_starts[right_rows[min(pair + _PAIRS_AHEAD, len(out) - 1)]]
        for line in range(0, 4 * LANES, LANES):
            prefetch(right_columns, soon + line)
            prefetch(right_values, soon + line)
        start, end = right_starts[right_rows[pair]], right_starts[right_rows[pair] + 1]
        total = np.float32(0)
        if (end - start) // _LOPSIDED <= last - first:
            for cell in range(start, end):
                total += dense[np.uint32(right_columns[cell])] * right_values[cell]
        else:  # A hub or a bot: search its row instead of reading it.
            for cell in range(first, last):
                high = end
                while start < high:
                    middle = (start + high) // 2
                    if right_columns[middle] < left_columns[cell]:
                        start = middle + 1
                    else:
                        high = middle
                if start < end and right_columns[start] == left_columns[cell]:
                    total += left_values[cell] * right_values[start]
        out[pair] = total
    for cell in range(first, last):
        dense[left_columns[cell]] = 0
    return out


@kernel
def row_dots(left: Matrix[Float32], right: Matrix[Float32], left_rows: Int32, right_rows: Int32) -> Float32:
    """The same for dense rows. Unlike BLAS, it adds in one order, whatever else is in the batch."""
    out = np.empty(len(left_rows), np.float32)
    for pair in range(len(out)):
        a, b = np.uint32(left_rows[pair]), np.uint32(right_rows[pair])
        total = np.float32(0)
        for column in range(left.shape[1]):
            total += left[a, column] * right[b, column]
        out[pair] = total
    return out


@kernel
def all_dots(left: Float32, right: Float32) -> Float32:
    """`left @ right`, adding in the order of `row_dots`."""
    out = np.zeros((len(left), right.shape[1]), np.float32)
    for row in range(len(left)):
        for middle in range(len(right)):
            weight = left[row, middle]
            for column in range(right.shape[1]):
                out[row, column] += weight * right[middle, column]
    return out


@reordering_kernel
def cell_dots(vectors: Cube[Float32], right: Matrix[Float32], starts: Int32, columns: Int32) -> Float32:
    """out[j, cell] = vectors[row, j] · right[column], for each cell of a sparse matrix."""
    out = np.empty((vectors.shape[1], len(columns)), np.float32)
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            other = np.uint32(columns[cell])
            for vector in range(len(out)):
                total = np.float32(0)
                for dimension in range(right.shape[1]):
                    total += vectors[row, vector, dimension] * right[other, dimension]
                out[vector, cell] = total
    return out


@kernel
def values_at(matrix: Csr, rows: Int32, starts: Int32, columns: Int32, dense: Float32) -> Float32:
    """Some rows of the matrix at the cells of another. `dense` has a zero for each column, and is left so."""
    own_starts, own_columns, values = matrix
    out = np.empty(len(columns), np.float32)
    for row in range(len(rows)):
        own = range(own_starts[rows[row]], own_starts[rows[row] + 1])
        for cell in own:
            dense[own_columns[cell]] = values[cell]
        for cell in range(starts[row], starts[row + 1]):
            out[np.uint32(cell)] = dense[np.uint32(columns[np.uint32(cell)])]
        for cell in own:
            dense[own_columns[cell]] = 0
    return out


@kernel
def product_sizes(left: Csr, right: Csr, width: int) -> tuple[Float64, Int64]:
    """Of `left @ right`, where neither is negative: each row's length, and each column's cells above zero."""
    (left_starts, links, weights), (starts, columns, values) = left, right
    lengths, column_sizes = np.zeros(len(left_starts) - 1), np.zeros(width, np.int64)
    sums, touched = np.zeros(width, np.float32), np.empty(width + 1, np.uint32)
    for row in range(len(lengths)):
        count = 0
        for link in range(left_starts[row], left_starts[row + 1]):
            for cell in range(starts[links[link]], starts[links[link] + 1]):
                column, term = np.uint32(columns[np.uint32(cell)]), weights[link] * values[np.uint32(cell)]
                touched[np.uint32(count)] = column
                count += (sums[column] == 0) & (term > 0)
                sums[column] += term
        total = 0.0
        for at in range(count):
            total += np.float64(sums[touched[at]]) ** 2
            column_sizes[touched[at]] += 1
            sums[touched[at]] = 0
        lengths[row] = np.sqrt(total)
    return lengths, column_sizes


@kernel
def product(left: Csr, right: Csr, sums: Float32) -> Csr:
    """`left @ right`, where neither is negative, with columns in no order. `sums` is zero, and is left so."""
    (left_starts, links, weights), (starts, columns, values) = left, right
    ends, most = np.zeros(len(left_starts), np.int32), 0
    for row in range(len(ends) - 1):
        terms = 0
        for link in range(left_starts[row], left_starts[row + 1]):
            terms += starts[links[link] + 1] - starts[links[link]]
        most += min(terms, len(sums))
    touched, found, count = np.empty(most + 1, np.int32), np.empty(most, np.float32), 0
    for row in range(len(ends) - 1):
        for link in range(left_starts[row], left_starts[row + 1]):
            for cell in range(starts[links[link]], starts[links[link] + 1]):
                column, term = np.uint32(columns[np.uint32(cell)]), weights[link] * values[np.uint32(cell)]
                touched[np.uint32(count)] = column
                count += (sums[column] == 0) & (term > 0)
                sums[column] += term
        for at in range(ends[row], count):
            found[at], sums[touched[at]] = sums[touched[at]], 0
        ends[row + 1] = count
    return ends, touched[:count].copy(), found[:count].copy()


@kernel
def upper_gram(starts: Int32, columns: Int32, values: Float64, weights: Float64, width: int) -> Float64:
    """The upper triangle of `X.T @ diag(weights) @ X`, for rows with sorted columns.

    Each row's nth cell is taken for a tile of rows at a time. Where rows are laid out alike, as the leaves of
    a forest are, those cells then add to a few rows of the result, which stay in the cache.
    """
    out = np.zeros((width, width))
    for first in range(0, len(weights), _ROWS_PER_TILE):
        last = min(first + _ROWS_PER_TILE, len(weights))
        for place in range((starts[first + 1 : last + 1] - starts[first:last]).max()):
            for row in range(first, last):
                cell, end = starts[row] + place, starts[row + 1]
                if cell < end:
                    sums, weight = out[columns[cell]], weights[row] * values[cell]
                    for other in range(cell, end):
                        sums[np.uint32(columns[np.uint32(other)])] += weight * values[np.uint32(other)]
    return out


@kernel
def gram_product(matrix: Csr, dense: Float32, out: Float32) -> None:
    """`out += matrix.T @ matrix @ dense` for 2 * `LANES` columns, with nothing stored in between."""
    starts, columns, values = matrix
    for row in range(len(starts) - 1):
        low = high = filled(0)
        for cell in range(starts[row], starts[row + 1]):
            soon, at = _soon(columns, cell, _ROWS_AHEAD) * 2 * LANES, columns[np.uint32(cell)] * 2 * LANES
            for line in range(0, 2 * LANES, LANES):
                prefetch(dense, soon + line)
                prefetch(out, soon + line)
            low, high = (
                low + load(dense, at) * values[np.uint32(cell)],
                high + load(dense, at + LANES) * values[np.uint32(cell)],
            )
        for cell in range(starts[row], starts[row + 1]):
            at, value = columns[np.uint32(cell)] * 2 * LANES, values[np.uint32(cell)]
            store(out, at, load(out, at) + low * value)
            store(out, at + LANES, load(out, at + LANES) + high * value)
