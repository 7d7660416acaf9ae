"""The kernels of features against NumPy."""

import numpy as np
import pytest

from likeminded.core.arrays import as_bfloat16, as_float32, canonical, from_rows, unit_rows
from likeminded.core.feature_table import ONES, SECONDS, FeatureTable, Vote, Votes
from likeminded.core.kernels import LANES, csr
from likeminded.core.kernels.features import CAPPED, LARGEST, clear_unsupported, embed
from likeminded.core.threads import scratch


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def chosen(rng):
    """(users, items) candidates, in lists of all lengths."""
    return rng.random((30, 90)) < np.linspace(0, 1, 30)[rng.permutation(30), None]


def links(rng, width):
    """Links with random lanes, and the same as (lanes, users, width)."""
    starts, keys, _ = csr(canonical(rng.random((30, width)) < rng.random((30, 1)) * 0.5))
    weights = np.float32(rng.random((len(keys), LANES)) * (rng.random((len(keys), LANES)) < 0.8))
    return (starts, keys, weights), np.array(
        [from_rows(starts, keys, lane, width).toarray() for lane in weights.T]
    )


def test_votes_are_sums_largest_terms_and_sums_in_which_no_term_is_over_half(rng, chosen):
    (given, dense), table = links(rng, 20), canonical(rng.random((20, 90)) * (rng.random((20, 90)) < 0.4))
    features, seconds = FeatureTable(canonical(chosen), 4), np.sqrt(table.data)
    ways = {
        "sum": Vote(3),
        "largest": Vote(0, LARGEST),
        "capped": Vote(15, CAPPED, ONES),
        "root": Vote(7, of=SECONDS),
    }
    features.add_votes(Votes(ways), given, 1, csr(table), seconds)
    terms, values = (dense * (dense[1] > 0))[..., None], table.toarray()
    ones = terms[15] * (values > 0)
    others = ones.sum(axis=1) - ones.max(axis=1)
    expected = {
        "sum": (terms[3] * values).sum(axis=1),
        "largest": (terms[0] * values).max(axis=1),
        "capped": others + np.minimum(others, ones.max(axis=1)),
        "root": (terms[7] * np.sqrt(values)).sum(axis=1),
    }
    for name, one in expected.items():
        np.testing.assert_allclose(features[name], one[chosen], atol=1e-5)
    assert not features["capped"][(np.count_nonzero(ones, axis=1) < 2)[chosen]].any()
    assert not scratch(90).any()


def test_a_long_row_votes_with_evenly_spaced_cells():
    features, link = (
        FeatureTable(canonical(np.ones((1, 10))), 1),
        (np.int32([0, 1]), np.int32([0]), np.ones((1, LANES), "f4")),
    )
    features.add_votes(Votes({"sum": Vote(0)}), link, 0, csr(canonical(np.ones((1, 10)))), depth=4)
    assert np.flatnonzero(features["sum"]).tolist() == [0, 3, 6, 9]


@pytest.mark.parametrize(("dimensions", "width"), [(5, 32), (90, 96), (90, 32)])
def test_embeddings_and_their_products_with_candidates(rng, chosen, dimensions, width):
    (given, dense), exact = links(rng, 90), rng.normal(size=(90, dimensions))
    halves, rows = as_bfloat16(exact), rng.permutation(30).astype(np.int32)
    np.testing.assert_allclose(as_float32(halves)[:, :dimensions], exact, rtol=2**-8)
    vectors = as_float32(halves)[:, :width]
    sums = (dense[[4, 2]][:, rows] @ vectors).swapaxes(0, 1)
    np.testing.assert_allclose(embed(given, rows, np.int32([4, 2]), halves, width, False), sums, atol=1e-4)
    units = embed(given, rows, np.int32([4, 2]), halves, width, True)
    np.testing.assert_allclose(units[:, 1], unit_rows(sums[:, 1]), atol=1e-5)
    features, scales = FeatureTable(canonical(chosen), 2), np.float32(rng.random(90) * (np.arange(90) > 40))
    found = features.add_dots(("a", "b"), units, halves, scales)
    np.testing.assert_allclose(found, (units.swapaxes(0, 1) @ vectors.T * scales)[:, chosen], atol=1e-4)


def test_facts_of_users_and_items_and_those_that_need_support(rng, chosen):
    features, (users, items) = FeatureTable(canonical(chosen), 4), chosen.nonzero()
    by_user, by_item = np.float32(rng.random((30, 2))), np.float32(rng.normal(size=(90, 3)))
    features.add_by_user(("a", "b"), by_user)
    features.add_by_item(("c", "d"), by_item)
    clear_unsupported(features.matrix, np.int32([2, 3]), np.int32([1]))
    supported = (by_item[items, :2] > 0).any(axis=1)
    expected = by_user[users, 0], by_user[users, 1] * supported, by_item[items, 0], by_item[items, 1]
    np.testing.assert_array_equal(list(features.values()), expected)
    with pytest.raises(ValueError, match="no room"):
        features.rows("e")
