"""Lasso and L1 logistic regression on tree-encoded pairs. Only fitting imports this module.

Each minimises the weighted mean loss plus `penalty` times the sum of absolute weights.
"""

import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from likeminded.arrays import Array, Float64, Sparse
from likeminded.trees.openmp import passive_openmp

with passive_openmp():  # In some builds, scikit-learn and LightGBM share one OpenMP.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, lasso_path

_LIBLINEAR = threading.Lock()
"""It has one random generator for the whole process, so two fits at once would not be repeatable."""


@dataclass(frozen=True)
class Line:
    weights: Float64
    intercept: float
    penalty: float

    def __call__(self, encoded: Sparse) -> Float64:
        return np.asarray(encoded @ self.weights + self.intercept)


def quiet_solvers() -> AbstractContextManager[object]:
    """Threads share the warning filters, so this also goes around any that solve side by side."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def lasso(encoded: Sparse, labels: Array, weights: Array, penalties: Iterable[float]) -> Iterator[Line]:
    """A fit for each penalty, each starting from the last.

    Coordinate descent is far faster on the Gram matrix than on the pairs. Given that matrix, `lasso_path`
    reads only the shape of X and the norm of y, so one row stands in for them.
    """
    shares = weights / weights.sum()
    means, mean = encoded.T @ shares, float(labels @ shares)
    weighted = encoded.T.tocsr()
    weighted.data *= shares[weighted.indices]
    gram = np.ascontiguousarray((weighted @ encoded).toarray() - np.outer(means, means))
    moments = weighted @ (labels - mean)
    x, y = np.zeros((1, len(means)), order="F"), np.sqrt([shares @ (labels - mean) ** 2])
    found = np.zeros(len(means))
    for penalty in penalties:
        with quiet_solvers():
            # Leaves overlap so much that weights go on trading places long after predictions have settled.
            _, path, _ = lasso_path(
                x, y, alphas=[penalty], precompute=gram, Xy=moments, coef_init=found.copy(),
                check_input=False, tol=1e-3, max_iter=200,
            )  # fmt: skip
        found = path[:, 0]
        yield Line(found, mean - float(means @ found), penalty)


def logistic(encoded: Sparse, labels: Array, weights: Array, penalties: Iterable[float]) -> Iterator[Line]:
    for penalty in penalties:
        model = LogisticRegression(
            C=1 / (penalty * weights.sum()), l1_ratio=1, solver="liblinear", tol=1e-2, random_state=0
        )
        with _LIBLINEAR, quiet_solvers():
            model.fit(encoded, labels, sample_weight=weights)
        yield Line(model.coef_[0], float(model.intercept_[0]), penalty)
