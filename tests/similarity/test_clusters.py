import numpy as np
import pytest

from likeminded.similarity.clusters import Clusters

METRIC = np.eye(5, dtype=np.float32)


@pytest.mark.parametrize(("count", "k"), [(1, 3), (17, 17), (3000, 1), (3000, 160)])
def test_reading_every_cluster_finds_about_the_largest_products(count, k):
    rng = np.random.default_rng(0)
    vectors, queries = np.float32(rng.normal(size=(count, 5))), np.float32(rng.normal(size=(7, 5)))
    clusters = Clusters.build(vectors, METRIC)
    clusters.check()
    found = clusters.best(queries, k, count)
    assert found.has_canonical_format and (np.diff(found.indptr) == min(k, count)).all()
    ranks = (-queries @ vectors.T).argsort().argsort()
    assert ranks[found.nonzero()].max() < k + k // 16


def test_a_few_clusters_hold_most_of_the_best_whatever_else_is_asked():
    rng = np.random.default_rng(1)
    vectors, queries = np.float32(rng.normal(size=(10_000, 5))), np.float32(rng.normal(size=(30, 5)))
    clusters = Clusters.build(vectors, METRIC)
    found = clusters.best(queries, 50, 1000).toarray()
    assert found[(-queries @ vectors.T).argsort().argsort() < 10].mean() > 0.95
    np.testing.assert_array_equal(clusters.best(queries[5:6], 50, 1000).toarray(), found[5:6])


def test_equal_vectors_still_fill_a_list_and_a_query_of_nan_finds_nobody():
    clusters = Clusters.build(np.ones((3000, 5), np.float32), METRIC)
    assert np.diff(clusters.starts).max() <= 32
    found = clusters.best(np.float32([[1] * 5, [0] * 5, [np.nan] * 5]), 20, 500)
    assert np.diff(found.indptr).tolist() == [20, 20, 0]
