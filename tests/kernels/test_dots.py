import numpy as np

from likeminded.arrays import tidy
from likeminded.kernels.dots import paired_dots
from likeminded.kernels.runtime import csr
from likeminded.products import all_dots, leading_directions, product_at, row_dots


def test_equals_dense_products_for_empty_short_and_huge_rows():
    rng = np.random.default_rng(0)
    fill = np.array([0, 0.002, 0.01, 0.1, 0.9, 1])[:, None]
    left, right = rng.random((2, 6, 1000)) * (rng.random((2, 6, 1000)) < fill)
    rows = rng.integers(6, size=(2, 200)).astype(np.int32)
    found = paired_dots(csr(tidy(left)), csr(tidy(right)), *rows, 1000)
    np.testing.assert_allclose(found, (left @ right.T)[*rows], rtol=1e-5)


def test_a_product_at_chosen_cells_and_dense_dots_equal_numpy():
    rng = np.random.default_rng(1)
    left, right, cells = rng.random((3, 30, 30), np.float32) * (rng.random((3, 30, 30)) < 0.3)
    rows = np.int32(cells.nonzero())
    np.testing.assert_allclose(
        product_at(tidy(left), tidy(right), tidy(cells)), (left @ right)[*rows], atol=1e-6
    )
    np.testing.assert_allclose(row_dots(left, right, *rows), (left @ right.T)[*rows], atol=1e-6)
    assert np.array_equal(all_dots(left, right.T)[*rows], row_dots(left, right, *rows))


def test_leading_directions_find_a_planted_low_rank():
    rng = np.random.default_rng(2)
    matrix = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 50))
    directions, sizes = leading_directions(tidy(matrix), 10)
    np.testing.assert_allclose(sizes, np.linalg.svd(matrix, compute_uv=False)[:3], rtol=1e-4)
    np.testing.assert_allclose(matrix @ directions @ directions.T, matrix, atol=1e-3)
