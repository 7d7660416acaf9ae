import numpy as np

from likeminded.arrays import NOBODY, tidy
from likeminded.kernels.dots import paired_dots
from likeminded.kernels.runtime import csr


def test_equals_dense_products_for_empty_short_and_huge_rows():
    rng = np.random.default_rng(0)
    fill = np.array([0, 0.002, 0.01, 0.1, 0.9, 1])[:, None]
    left, right = rng.random((2, 6, 1000)) * (rng.random((2, 6, 1000)) < fill)
    rows = rng.integers(6, size=(2, 200)).astype(np.int32)
    found = paired_dots(csr(tidy(left)), csr(tidy(right)), *rows, 1000)
    np.testing.assert_allclose(found, (left @ right.T)[*rows], rtol=1e-5)


def test_nobody_shares_nothing():
    matrix = csr(tidy(np.ones((2, 3))))
    assert paired_dots(matrix, matrix, np.int32([0, 0]), np.int32([NOBODY, 1]), 3).tolist() == [0, 3]
