import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.linear_model import Lasso

from likeminded.similarity.hybrid import CLASSIFICATION, REGRESSION
from likeminded.similarity.linear import l1_path


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    x = (rng.random((3000, 12)) < 0.3).astype(float)
    return x, x[:, :3] @ [2, -1.5, 1] + rng.normal(size=3000) + 0.5, rng.uniform(0.2, 3, 3000)


def test_lasso_on_the_gram_matrix_equals_lasso_on_the_rows(problem):
    x, y, weights = problem
    for linear in l1_path(REGRESSION, sp.csr_array(x), y, weights, [0.1, 0.03], np.zeros(len(y))):
        expected = Lasso(linear.penalty, tol=1e-10).fit(x, y, weights)
        np.testing.assert_allclose(linear(x), expected.predict(x), atol=0.01)
        assert np.flatnonzero(linear.weights).tolist() == [0, 1, 2]


@pytest.mark.parametrize("boldness", [0, 1, 4])
def test_logistic_weights_meet_the_conditions_of_the_l1_optimum_from_any_guess(problem, boldness):
    x, y, weights = problem
    (linear,) = l1_path(
        CLASSIFICATION, sp.csr_array(x), y > 1, weights, [0.02], boldness * x[:, :3] @ [2, -1.5, 1]
    )
    slopes = x.T @ (weights * (expit(linear(x)) - (y > 1))) / weights.sum()
    assert np.flatnonzero(linear.weights).tolist() == [0, 1, 2]
    np.testing.assert_allclose(slopes[:3], [-0.02, 0.02, -0.02], atol=0.002)
