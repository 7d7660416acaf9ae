"""Matrix products that are wanted only in part: at chosen cells, or in their leading directions."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from likeminded.arrays import Float32, Int32, Sparse, tidy
from likeminded.errors import require
from likeminded.kernels import dots
from likeminded.kernels.runtime import csr

_SPARE_DIRECTIONS = 8
_POWER_STEPS = 3


def paired_dots(left: Sparse, right: Sparse, left_rows: Int32, right_rows: Int32) -> Float32:
    require(left.shape[1] == right.shape[1], "matrices")
    return dots.paired_dots(csr(left), csr(right), left_rows, right_rows, right.shape[1])


def row_dots(left: Float32, right: Float32, left_rows: Int32, right_rows: Int32) -> Float32:
    require(left.shape[1] == right.shape[1], "vectors")
    return dots.row_dots(np.ascontiguousarray(left), np.ascontiguousarray(right), left_rows, right_rows)


def all_dots(left: Float32, right: Float32) -> Float32:
    require(left.shape[1] == len(right), "vectors")
    return dots.all_dots(np.ascontiguousarray(left), np.ascontiguousarray(right))


def product_at(left: Sparse, right: Sparse, cells: Sparse) -> Float32:
    """`left @ right`, for each stored cell of `cells`."""
    require(left.shape[1] == right.shape[0] and cells.shape == (left.shape[0], right.shape[1]), "matrices")
    return dots.product_at(csr(left), csr(right), cells.indptr, cells.indices, right.shape[1])


def values_at(matrix: Sparse, cells: Sparse) -> Float32:
    return product_at(tidy(sp.eye_array(matrix.shape[0], format="csr")), matrix, cells)


def leading_directions(matrix: Sparse, rank: int) -> tuple[Float32, Float32]:
    """Up to `rank` leading right singular vectors, as columns, and their singular values.

    A few steps of subspace iteration cost time in proportion to the stored cells and give the same result
    every time, which ARPACK promises of neither. scikit-learn's version would have to be imported by every
    change to a model's evidence.
    """
    size = min(rank + _SPARE_DIRECTIONS, *matrix.shape)
    if not matrix.nnz:
        return np.zeros((matrix.shape[1], 1), np.float32), np.zeros(1, np.float32)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], size), np.float32)
    for _ in range(_POWER_STEPS):
        basis, _ = scipy.linalg.qr(matrix.T @ (matrix @ basis), mode="economic")
    projected = matrix @ basis
    squares, turn = np.linalg.eigh((projected.T @ projected).astype(np.float64))
    kept = np.flatnonzero(squares > 1e-6 * squares[-1])[::-1][:rank] if squares[-1] > 0 else [0]
    return basis @ turn[:, kept].astype(np.float32), np.sqrt(np.abs(squares[kept])).astype(np.float32)
