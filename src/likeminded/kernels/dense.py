"""Products of a sparse matrix and a dense one. Unlike SciPy's, they fetch the dense rows ahead of need."""

import numpy as np

from likeminded.arrays import Float32, Int32
from likeminded.kernels.lanes import LANES, add_scaled, prefetch
from likeminded.kernels.runtime import Csr, inlined, kernel

_AHEAD = 32


@inlined
def _soon(columns: Int32, cell: int) -> int:
    return int(columns[np.uint32(min(cell + _AHEAD, len(columns) - 1))])


@inlined
def _add_row(out: Float32, row: int, source: Float32, other: int, weight: float) -> None:
    width = source.shape[1]
    for lane in range(0, width - LANES + 1, LANES):
        add_scaled(out, row * width + lane, source, other * width + lane, weight)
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
        if (
            dense.shape[1] == LANES
        ):  # The ridge's case, in which loops over a row would take most of the time.
            for cell in range(starts[row], starts[row + 1]):
                prefetch(dense, _soon(columns, cell) * LANES)
                add_scaled(out, row * LANES, dense, columns[np.uint32(cell)] * LANES, values[np.uint32(cell)])
            continue
        for cell in range(starts[row], starts[row + 1]):
            _fetch_row(dense, _soon(columns, cell))
            _add_row(out, row, dense, columns[cell], values[cell])


@kernel
def scatter(matrix: Csr, dense: Float32, out: Float32) -> None:
    """`out += matrix.T @ dense`"""
    starts, columns, values = matrix
    for row in range(len(starts) - 1):
        if dense.shape[1] == LANES:
            for cell in range(starts[row], starts[row + 1]):
                prefetch(out, _soon(columns, cell) * LANES)
                add_scaled(out, columns[np.uint32(cell)] * LANES, dense, row * LANES, values[np.uint32(cell)])
            continue
        for cell in range(starts[row], starts[row + 1]):
            _fetch_row(out, _soon(columns, cell))
            _add_row(out, columns[cell], dense, row, values[cell])
