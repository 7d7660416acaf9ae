"""L1 linear models of encoded pairs: a lasso for regression, and logistic regression for classification."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.core.arrays import Array, Float64, Sparse
from likeminded.core.kernels.products import upper_gram
from likeminded.core.process import passive_openmp

_FARTHEST_SHIFT = 30.0
"""The log-odds that stand for certainty."""

_STEP_LENGTHS = 0.5 ** np.arange(8)
_TOLERANCE = 3e-4
"""The solver stops after a step that lowers its objective by less than this share."""


@dataclass(frozen=True)
class Task:
    """What differs between regression and classification."""

    objective: str
    loss: Callable[[Array, Array, Array], float]  # Its slope in a raw score is the expected label's error.
    link: Callable[[Array], Array]  # From a raw score to the expected label.
    curvature: Callable[[Array], Array]  # The loss's second derivative, given the expected label.
    most_steps: int  # Of the solver, for each penalty.
    penalties: tuple[float, ...]  # In standard deviations of the label, strongest first.


@dataclass(frozen=True)
class Linear:
    """A linear model that minimises the weighted mean loss plus `penalty` times its absolute weights."""

    weights: Float64
    intercept: float
    penalty: float

    def __call__(self, encoded: Sparse) -> Float64:
        return np.asarray(encoded @ self.weights + self.intercept)


def quiet_solvers() -> AbstractContextManager[object]:
    """A `with` block in which solvers do not warn of stopping early.

    Threads share the warning filters, so it also goes around any that solve side by side.
    """
    with passive_openmp():  # In some builds, scikit-learn and LightGBM share one OpenMP.
        from sklearn.exceptions import ConvergenceWarning
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def l1_path(
    task: Task, encoded: Sparse, labels: Array, weights: Array, penalties: Iterable[float], guess: Array
) -> Iterator[Linear]:
    """A model for each penalty, each starting from the last, by proximal Newton steps.

    The Hessian is most of the cost, so it is computed once, at `guess`: raw scores near those expected, to
    within a constant. A poor guess takes more steps.
    """
    shares = weights / weights.sum()
    guess = guess + _shift(task, guess, labels, shares)
    quadratic = _Quadratic.build(encoded, shares * task.curvature(task.link(guess)))
    found, intercept = np.zeros(encoded.shape[1]), _shift(task, np.zeros(len(labels)), labels, shares)
    raw = np.full(len(labels), intercept)
    for penalty in penalties:
        objective = task.loss(labels, raw, shares) + penalty * np.abs(found).sum()
        for _ in range(task.most_steps):
            step = quadratic.step(shares * (labels - task.link(raw)), found, penalty)
            change, before, best = step(encoded), objective, 0.0
            for length in _STEP_LENGTHS:  # Halved for as long as that helps.
                loss = task.loss(labels, raw + length * change, shares)
                if (tried := loss + penalty * np.abs(found + length * step.weights).sum()) < objective:
                    best, objective = length, tried
                elif best:
                    break
            found, intercept = found + best * step.weights, intercept + best * step.intercept
            raw += best * change
            if objective >= (1 - _TOLERANCE) * before:
                break
        yield Linear(found, float(intercept), penalty)


@dataclass(frozen=True)
class _Quadratic:
    """The loss to second order, with the intercept solved for."""

    encoded: Sparse
    curvatures: Float64  # Of each row.
    means: Float64  # Of the columns, weighted by curvature.
    hessian: Float64  # Of the centred columns.

    @classmethod
    def build(cls, encoded: Sparse, curvatures: Float64) -> Self:
        from scipy.linalg.blas import dger

        sums = encoded.T @ curvatures
        means = sums / curvatures.sum()
        upper = upper_gram(encoded.indptr, encoded.indices, encoded.data, curvatures, len(means))
        gram = upper + upper.T
        np.fill_diagonal(gram, upper.diagonal())
        return cls(encoded, curvatures, means, dger(-1, means, sums, a=gram.T, overwrite_a=True).T)

    def step(self, errors: Float64, start: Float64, penalty: float) -> Linear:
        """The change from the weights `start` to the optimum, given each row's weighted error there.

        Coordinate descent is far faster on the Hessian than on the pairs. Given that matrix, `lasso_path`
        reads only the shape of X and the norm of y, so one row stands in for them.
        """
        from sklearn.linear_model import lasso_path

        pull, descent = self.hessian @ start, self.encoded.T @ errors - self.means * errors.sum()
        norm = np.sum(errors**2 / self.curvatures) + start @ (2 * descent + pull)
        x, y = np.zeros((1, len(start)), order="F"), np.sqrt([max(norm, 0)])
        with quiet_solvers():
            # Leaves overlap so much that weights go on trading places long after predictions have settled.
            _, path, _ = lasso_path(
                x, y, alphas=[penalty], precompute=self.hessian, Xy=descent + pull, coef_init=start.copy(),
                check_input=False, tol=1e-3, max_iter=200,
            )  # fmt: skip
        change = path[:, 0] - start
        return Linear(change, float(errors.sum() / self.curvatures.sum() - self.means @ change), penalty)


def calibrated(task: Task, linear: Linear, raw: Array, labels: Array, weights: Array) -> Linear:
    """Undo what is left of the emphasis on some pairs, by a shift and a slope fitted at the true weights.

    The slope may only flatten predictions, since a steeper one would undo the penalty.
    """
    from scipy.optimize import brentq

    def rise(slope: float) -> float:
        """The loss's derivative in the slope, at the best shift."""
        expected = task.link(slope * raw + _shift(task, slope * raw, labels, weights))
        return float(np.average((expected - labels) * (raw - raw.mean()), weights=weights))

    slope = 1.0 if rise(1) <= 0 else 0.0 if rise(0) >= 0 else brentq(rise, 0, 1, xtol=0.01)
    intercept = slope * linear.intercept + _shift(task, slope * raw, labels, weights)
    return Linear(slope * linear.weights, intercept, linear.penalty)


def _shift(task: Task, raw: Array, labels: Array, weights: Array) -> float:
    """What to add to the raw scores so that, over all pairs, the mean prediction is the mean label."""
    from scipy.optimize import brentq

    def excess(shift: float) -> float:
        return float(np.average(task.link(raw + shift) - labels, weights=weights))

    ends = [-_FARTHEST_SHIFT, _FARTHEST_SHIFT]
    if excess(ends[0]) >= 0 or excess(ends[1]) <= 0:  # Every label is 0, or every one is 1.
        return ends[excess(ends[0]) < 0]
    return float(brentq(excess, *ends))
