"""Kernels that find cells of a sparse matrix."""

import numpy as np

from likeminded.core.arrays import Int32, Int64
from likeminded.core.kernels import kernel


@kernel
def find_cells(starts: Int32, rows: Int64) -> tuple[Int32, Int64]:
    """The cells of some rows, end to end, after where each row begins among them. Row -1 has none."""
    found = np.empty(len(rows) + 1, np.int32)
    found[0] = 0
    for place in range(len(rows)):
        row = rows[place]
        if row < -1 or row >= len(starts) - 1:
            raise IndexError
        found[place + 1] = found[place] + (0 if row < 0 else starts[row + 1] - starts[row])
    cells = np.empty(np.int64(found[len(rows)]), np.int64)
    for place in range(len(rows)):
        for cell in range(found[place], found[place + 1]):
            cells[cell] = starts[rows[place]] + cell - found[place]
    return found, cells


@kernel
def locate_cells(starts: Int32, columns: Int32, rows: Int32, wanted: Int32, out: Int32) -> None:
    """The number of the stored cell at each of (`rows`, `wanted`), all of which must exist."""
    for place in range(len(rows)):
        cell, size = np.int64(starts[rows[place]]), np.int64(starts[rows[place] + 1] - starts[rows[place]])
        while size > 1:
            half = size >> 1
            cell += half * (columns[cell + half] <= wanted[place])
            size -= half
        out[place] = cell
