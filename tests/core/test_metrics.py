import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from likeminded.core.metrics import aucs


def test_auc_agrees_with_scikit_learn_under_ties_and_weights():
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(2, size=200), rng.integers(3, size=200)
    scores = labels + rng.integers(4, size=200)
    assert aucs(labels, scores, [weights]) == pytest.approx(
        [roc_auc_score(labels, scores, sample_weight=weights)]
    )


def test_auc_is_undefined_for_one_kind_of_case():
    assert np.isnan(aucs(np.array([1, 1, 0]), np.arange(3), [np.array([1, 1, 0])])).all()
