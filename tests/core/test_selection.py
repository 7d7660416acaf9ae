"""Lists that are chosen from one source after another, against sorting."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from likeminded.core.arrays import canonical
from likeminded.core.kernels import as_links, csr
from likeminded.core.ranking import among_largest, largest, largest_in_rows
from likeminded.core.selection import Selection, Shortlist
from likeminded.core.threads import scratch

SEEDS, LEVELS = st.integers(0, 2**32 - 1), st.sampled_from([1, 3, 100])
ROWS, WIDTH = 4, 700


def whole_numbers(rng, shape, levels, share=1):
    """So small that sums are exact, and ties are common."""
    return np.float32(rng.integers(-levels, levels + 1, shape) * (rng.random(shape) < share))


@given(SEEDS, st.integers(0, 200), st.integers(0, 600), LEVELS)
def test_each_source_adds_its_best_among_those_allowed_and_not_yet_chosen(seed, k, fill, levels):
    rng = np.random.default_rng(seed)
    allowed, excluded = rng.random(WIDTH) < rng.choice([0, 0.05, 0.9]), rng.random((ROWS, WIDTH)) < 0.1
    left, right = (
        np.abs(whole_numbers(rng, (ROWS, 12), levels, 0.5)),
        whole_numbers(rng, (12, WIDTH), levels, 0.3),
    )
    members, order = rng.permutation(WIDTH)[: rng.integers(WIDTH)], rng.permutation(WIDTH).astype(np.int32)
    products, dots = left @ right, np.where(np.isin(np.arange(WIDTH), members), left @ right[::-1], -np.inf)
    lists, shortlist = (
        Selection(ROWS, WIDTH, 4 * k + fill, allowed, canonical(excluded)),
        Shortlist.build(members, right[::-1].T[members]),
    )
    sources = [
        (lambda: lists.add_dots(k, left, shortlist), dots, 0),
        (
            lambda: lists.add_products(
                k, as_links(csr(canonical(left))), 0, csr(canonical(right)), fill=fill
            ),
            np.where(products > 0, products, -np.inf),
            fill,
        ),
        (
            lambda: lists.add_products(
                k, as_links(csr(canonical(left))), 0, csr(canonical(np.abs(right))), shared=True
            ),
            np.where(np.sign(left) @ np.abs(np.sign(right)) > 1, left @ np.abs(right), -np.inf),
            0,
        ),
        (lambda: lists.add_first(k, order, fill), np.tile(-np.argsort(order), (ROWS, 1)), fill),
    ]
    before = np.zeros((ROWS, WIDTH), bool)
    for add, scores, length in sources:
        add()
        found, now = lists.matrix(), np.zeros_like(before)
        assert found.has_canonical_format
        now[np.arange(ROWS).repeat(np.diff(found.indptr)), found.indices] = True
        for row, free in enumerate(allowed & ~excluded & ~before & (scores > -np.inf)):
            best = np.sort(scores[row, free])[::-1][: max(k, length - before[row].sum())]
            assert not (now[row] & ~before[row] & ~free).any()
            np.testing.assert_array_equal(np.sort(scores[row, now[row] & ~before[row]])[::-1], best)
        before = now
    assert not scratch(WIDTH).any()


@given(SEEDS, st.integers(1, 300), LEVELS, st.sampled_from([1.0, -1.0]))
def test_the_largest_cells_are_those_of_a_stable_sort(seed, k, levels, sign):
    rng = np.random.default_rng(seed)
    dense, scales = (
        whole_numbers(rng, (ROWS, WIDTH), levels, rng.random((ROWS, 1))),
        np.float32(rng.integers(1, 4, WIDTH)),
    )

    def kept(values):
        order = np.argsort(np.where(values, -values, np.inf), axis=1, kind="stable")
        return (np.argsort(order, axis=1) < k) & (values != 0)

    matrix = canonical(dense)
    np.testing.assert_array_equal(largest(matrix, k).toarray(), dense * kept(dense))
    np.testing.assert_array_equal(among_largest(matrix, k, sign), kept(sign * dense)[dense != 0])
    (_, columns, values), cells = largest_in_rows(matrix, np.int32([2]), k, scales, sign)
    np.testing.assert_array_equal(columns, np.flatnonzero(kept(sign * dense * scales)[2]))
    np.testing.assert_array_equal(values, matrix.data[cells] * scales[columns])
