import numpy as np
from twins import plain_leaf

from likeminded.core.ranker import Ranker
from likeminded.core.trees import Examples, as_forest, boost


def test_the_score_is_the_linear_start_plus_a_plain_walk_of_the_trees():
    rng, names = np.random.default_rng(0), ("items seen", "friends", "reception")
    values = np.float32(np.c_[rng.integers(20, size=700), rng.normal(size=(700, 2))])
    examples, numeric = Examples(values, np.sin(values).prod(axis=1), np.ones(700)), np.zeros(3, np.int32)
    forest = as_forest(boost(examples, numeric, {"num_iterations": 5}), numeric)
    values[:10, 1] = forest.threshold[forest.feature == 1][:10]
    scales, weights = np.float32([4, 0.5, 2]), np.float32(rng.normal(size=(2, 2, 3)))
    found = Ranker(names, "items seen", scales, weights, forest).scores(
        dict(zip(names, values.T.copy(), strict=True))
    )
    linear = values / scales
    concave = np.sign(linear) * 0.8 * np.interp(1 + 4 * np.abs(linear), 2.0 ** np.arange(20), np.arange(20))
    cold, warm = (linear @ one[0] + concave @ one[1] for one in weights)
    trees = [
        sum(forest.leaf_values[tree, plain_leaf(forest, tree, row)] for tree in range(5)) for row in values
    ]
    np.testing.assert_allclose(
        found, cold + (warm - cold) * values[:, 0] / (values[:, 0] + 5) + trees, atol=1e-4
    )
