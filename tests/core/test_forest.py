import numpy as np
import pytest
from twins import plain_leaf

from likeminded.core.trees import Examples, as_forest, boost

CATEGORY_COUNTS = np.int32([0, 12, 0, 0])


def rows(rng, count):
    sparse = rng.exponential(size=count) * (rng.random(count) < 0.2)
    columns = [rng.normal(size=count), rng.integers(12, size=count), sparse, rng.normal(size=count)]
    return np.column_stack(columns).astype(np.float32)


@pytest.fixture(scope="module")
def booster():
    rng = np.random.default_rng(0)
    values = rows(rng, 4000)
    labels = np.sin(3 * values[:, 0]) * (values[:, 1] % 3) + values[:, 2] + values[:, 3] ** 2
    values[:, :2][rng.random((4000, 2)) < 0.1] = np.nan  # The last two features are never missing here.
    return boost(Examples(values, labels, np.ones(4000)), CATEGORY_COUNTS, {"num_iterations": 25})


def test_masks_a_plain_walk_and_lightgbm_agree_on_thresholds_and_missing_values(booster):
    rng, forest = np.random.default_rng(1), as_forest(booster, CATEGORY_COUNTS)
    values = rows(rng, 600)
    edges = rng.choice(forest.threshold[forest.feature == 0], 200)
    values[:400, 0] = np.r_[edges, np.nextafter(edges, np.float32(9))]
    values[rng.random(values.shape) < 0.15] = np.nan
    leaves = forest.leaves(values)
    assert leaves.tolist() == [[plain_leaf(forest, tree, row) for tree in range(25)] for row in values]
    np.testing.assert_allclose(
        forest.leaf_values[np.arange(25), leaves].sum(axis=1), booster.predict(values), atol=1e-5
    )


def test_a_tree_without_splits_has_one_leaf():
    values = np.ones((50, 4), np.float32)
    stump = boost(Examples(values, np.full(50, 3.0), np.ones(50)), CATEGORY_COUNTS, {})
    forest = as_forest(stump, CATEGORY_COUNTS)
    assert forest.leaf_values[0, forest.leaves(values)].ravel().tolist() == [3] * 50
