"""Passes over the rows of a sparse matrix, with no array as long as its cells in between."""

import numpy as np

from likeminded.arrays import Float64, Int64
from likeminded.kernels.runtime import Csr, kernel


@kernel
def product_sizes(left: Csr, right: Csr, width: int) -> tuple[Float64, Int64]:
    """Of `left @ right`, where neither is negative: each row's length, and each column's cells above zero."""
    (left_starts, links, weights), (starts, columns, values) = left, right
    lengths, holders = np.zeros(len(left_starts) - 1), np.zeros(width, np.int64)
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
            holders[touched[at]] += 1
            sums[touched[at]] = 0
        lengths[row] = np.sqrt(total)
    return lengths, holders
