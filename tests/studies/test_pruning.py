import numpy as np
from sklearn.tree import DecisionTreeRegressor

from likeminded.studies.baselines import pruned_values


def test_it_predicts_as_scikit_learns_pruned_trees_do():
    rng, alphas = np.random.default_rng(0), np.array([1, 0.01, 0.001, 0.0002, 1e-9])
    values = rng.random((2000, 3))
    labels = np.sin(6 * values[:, 0]) * values[:, 1] + rng.normal(0, 0.3, 2000)

    def grown(alpha):
        return DecisionTreeRegressor(min_samples_leaf=5, ccp_alpha=alpha, random_state=0).fit(values, labels)

    ours = pruned_values(grown(0), alphas)[grown(0).apply(values)]
    np.testing.assert_allclose(ours, np.column_stack([grown(alpha).predict(values) for alpha in alphas]))
    assert len({len(np.unique(column)) for column in ours.T}) == len(alphas)
