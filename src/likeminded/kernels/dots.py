"""Dot products between chosen rows of two sparse matrices."""

import numpy as np

from likeminded.arrays import Float32, Int32
from likeminded.kernels.runtime import Csr, kernel

_LOPSIDED = 16


@kernel
def paired_dots(left: Csr, right: Csr, left_rows: Int32, right_rows: Int32, width: int) -> Float32:
    """out[p] = left[left_rows[p]] · right[right_rows[p]], fastest when equal left rows are adjacent.

    Terms are added in float32 and in column order, as `scoring` adds them, so the two agree to the bit.
    A negative right row is empty.
    """
    left_starts, left_columns, left_values = left
    right_starts, right_columns, right_values = right
    out = np.zeros(len(left_rows), np.float32)
    dense = np.zeros(width, np.float32)
    first = last = 0
    for pair in range(len(left_rows)):
        if pair == 0 or left_rows[pair] != left_rows[pair - 1]:
            for cell in range(first, last):
                dense[left_columns[cell]] = 0
            first, last = left_starts[left_rows[pair]], left_starts[left_rows[pair] + 1]
            for cell in range(first, last):
                dense[left_columns[cell]] = left_values[cell]
        if right_rows[pair] < 0:
            continue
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
    return out
