"""Each product against NumPy's, with enough rows to be shared out among threads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from likeminded.core import products
from likeminded.core.arrays import canonical, union
from likeminded.core.threads import scratch, using

SEEDS = st.integers(0, 2**32 - 1)


def sparse(rng, shape, share, levels=None):
    """With `levels`, values are small whole numbers, so that sums are exact and ties are common."""
    values = rng.random(shape) if levels is None else rng.integers(1, levels + 1, shape)
    return np.float32(values * (rng.random(shape) < share))


def only_largest(values, k):
    ranks = np.argsort(np.argsort(-values, axis=1, kind="stable"), axis=1)
    return values * (ranks < k)


def test_paired_dots_of_empty_short_and_huge_rows():
    rng = np.random.default_rng(0)
    left, right = sparse(rng, (2, 6, 1000), np.array([0, 0.002, 0.01, 0.1, 0.9, 1])[:, None])
    rows = rng.integers(6, size=(2, 200)).astype(np.int32)
    np.testing.assert_allclose(
        products.paired_dots(canonical(left), canonical(right), *rows), (left @ right.T)[*rows], rtol=1e-5
    )
    assert not scratch(1000).any()


def test_products_at_chosen_cells():
    left, right, cells = sparse(np.random.default_rng(1), (3, 30, 30), 0.3)
    rows, expected = np.int32(cells.nonzero()), (left @ right.T)[cells > 0]
    np.testing.assert_allclose(products.row_dots(left, right, *rows), expected, atol=1e-6)
    np.testing.assert_allclose(
        products.cell_dots([left, -left], right, canonical(cells)), [expected, -expected], atol=1e-6
    )
    np.testing.assert_array_equal(
        products.all_dots(left, right.T)[*rows], products.row_dots(left, right, *rows)
    )
    np.testing.assert_array_equal(products.values_at(canonical(left), canonical(cells)), left[*rows])


@pytest.mark.parametrize("width", [0, 3, 16, 37])
def test_products_with_dense_matrices_do_not_depend_on_threads(width):
    rng = np.random.default_rng(2)
    matrix = sparse(rng, (9000, 200), 0.5)
    right, left = sparse(rng, (200, width), 1), sparse(rng, (9000, width), 1)
    cells, found = canonical(matrix), []
    for threads in 1, 2:
        with using(threads):
            found.append(np.vstack([products.matmul(cells, right), products.transposed_matmul(cells, left)]))
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], np.vstack([matrix @ right, matrix.T @ left]), rtol=1e-4)


def test_a_product_and_a_union():
    rng = np.random.default_rng(2)
    left, right, other = (
        sparse(rng, (40, 20), 0.1, 3),
        sparse(rng, (20, 30), 0.2, 3),
        sparse(rng, (40, 20), 0.1),
    )
    for found, expected in (
        (products.sparse_matmul(canonical(left), canonical(right)), left @ right),
        (union([canonical(left), canonical(other)]), left + other > 0),
    ):
        np.testing.assert_array_equal(found.indices, canonical(expected).indices)
        np.testing.assert_array_equal(found.toarray(), expected)


def test_the_sizes_of_a_product():
    rng = np.random.default_rng(3)
    left, right = sparse(rng, (9000, 200), 0.5), sparse(rng, (200, 30), 0.01)
    lengths, holders = products.product_sizes(canonical(left), canonical(right))
    np.testing.assert_allclose(lengths, np.linalg.norm(left @ right, axis=1), rtol=1e-5)
    np.testing.assert_array_equal(holders, np.count_nonzero(left @ right, axis=0))


@given(SEEDS, st.integers(1, 60), st.sampled_from([1, 3, 1000]))
def test_the_largest_cells_of_a_product_are_those_of_a_sort(seed, k, levels):
    rng = np.random.default_rng(seed)
    left, right = sparse(rng, (4, 12), rng.random((4, 1)), levels), sparse(rng, (12, 400), 0.3, levels)
    allowed, excluded = rng.random(400) < rng.choice([0, 0.05, 0.9]), sparse(rng, (4, 400), 0.1)
    found = products.largest_products(canonical(left), canonical(right), k, allowed, canonical(excluded))
    assert found.has_canonical_format
    whole = left @ right * allowed * (excluded == 0)
    np.testing.assert_array_equal(np.sort(found.toarray()), np.sort(only_largest(whole, k)))
    np.testing.assert_array_equal(found.toarray(), whole * (found.toarray() > 0))
    assert not scratch(400).any()


def test_the_truncated_svd_finds_a_planted_low_rank():
    rng = np.random.default_rng(2)
    factors = rng.normal(size=(200, 3)), rng.normal(size=(3, 50))
    matrix = np.matmul(*factors)
    directions, sizes = products.truncated_svd(list(map(canonical, factors)), 10)
    np.testing.assert_allclose(sizes, np.linalg.svd(matrix, compute_uv=False)[:3], rtol=1e-4)
    np.testing.assert_allclose(matrix @ directions @ directions.T, matrix, atol=1e-3)


def test_columns_that_are_folded_in_get_the_vectors_that_they_would_have_had():
    rng = np.random.default_rng(3)
    matrix = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 400))
    vectors, sizes = products.truncated_svd([canonical(matrix)], 4)
    new = np.arange(400) < 3
    found = products.folded_in(canonical(matrix), vectors * ~new[:, None], sizes, new)
    np.testing.assert_allclose(found, vectors[new], atol=0.03 * np.abs(vectors).max())
