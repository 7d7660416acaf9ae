"""Dot products between chosen rows of two sparse matrices."""

import numpy as np

from likeminded.arrays import Float32, Int32
from likeminded.kernels.lanes import LANES, prefetch
from likeminded.kernels.runtime import Csr, kernel, reordering_kernel

_LOPSIDED = 16
_AHEAD = 4


@kernel
def paired_dots(left: Csr, right: Csr, left_rows: Int32, right_rows: Int32, dense: Float32) -> Float32:
    """out[p] = left[left_rows[p]] · right[right_rows[p]], fastest when equal left rows are adjacent.

    Terms are added in float32 and in column order, as `scoring` adds them, so the two agree to the bit.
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
        soon = right_starts[right_rows[min(pair + _AHEAD, len(out) - 1)]]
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
def row_dots(left: Float32, right: Float32, left_rows: Int32, right_rows: Int32) -> Float32:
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
def cell_dots(vectors: Float32, right: Float32, starts: Int32, columns: Int32) -> Float32:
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
def values_at(matrix: Csr, starts: Int32, columns: Int32, dense: Float32) -> Float32:
    """The matrix at the cells of another. `dense` has a zero for each column, and is left so."""
    own_starts, own_columns, values = matrix
    out = np.empty(len(columns), np.float32)
    for row in range(len(starts) - 1):
        for cell in range(own_starts[row], own_starts[row + 1]):
            dense[own_columns[cell]] = values[cell]
        for cell in range(starts[row], starts[row + 1]):
            out[cell] = dense[columns[cell]]
        for cell in range(own_starts[row], own_starts[row + 1]):
            dense[own_columns[cell]] = 0
    return out
