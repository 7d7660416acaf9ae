"""Products of two sparse matrices, a row at a time."""

import numpy as np

from likeminded.arrays import Float32, Float64, Int64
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
