"""A kernel for vectors that are stored as one byte a value."""

import numpy as np

from likeminded.core.arrays import Float32, UInt8
from likeminded.core.kernels import Csr, Matrix, kernel, prefetch

ZERO = 128
"""The code that stands for 0."""

_CELLS_AHEAD = 32


@kernel
def gather_codes(matrix: Csr, codes: Matrix[UInt8], scales: Float32, out: Matrix[Float32]) -> None:
    """`out += matrix @ ((codes - ZERO) * scales[:, None])`"""
    (starts, columns, values), width = matrix, codes.shape[1]
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            soon, other = columns[min(cell + _CELLS_AHEAD, len(columns) - 1)], np.uint32(columns[cell])
            prefetch(scales, soon)
            prefetch(codes, soon * width)
            prefetch(codes, soon * width + width - 1)
            weight = values[cell] * scales[other]
            for column in range(width):
                out[row, column] += weight * (np.float32(codes[other, column]) - np.float32(ZERO))
