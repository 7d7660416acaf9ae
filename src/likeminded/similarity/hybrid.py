"""The hybrid tree-encoded linear model of the paper's section 5.1.

Boosted trees encode a pair as the leaves that it reaches, and an L1 linear model gives a weight to each leaf
and each original feature. So once fitted it is a tree ensemble with new leaf values plus a linear term, and
answering needs no one-hot matrix.
"""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_low
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from likeminded.core.arrays import Array, Bool, Float32, Float64, Int32, Sparse, starts_of, varies
from likeminded.core.errors import require
from likeminded.core.kernels.products import upper_gram
from likeminded.core.kernels.trees import LEAVES, Bins, PairTerms, Side, narrow, score_listed
from likeminded.core.metrics import log_loss, squared_error
from likeminded.core.process import passive_openmp
from likeminded.core.threads import cached
from likeminded.core.trees import Examples, Forest, as_forest, boost, no_trees
from likeminded.similarity.features import FeatureSet

TREES = {"num_iterations": 100, "learning_rate": 0.1, "max_bin": 255, "min_data_in_leaf": 100}
_FEWEST_PAIRS = 200
"""With fewer, a model is a constant."""

_FARTHEST_SHIFT = 30.0
"""The log-odds that stand for certainty."""

_LIBLINEAR = threading.Lock()
"""liblinear has one random generator for the whole process, so two fits at once would not be repeatable."""


@dataclass(frozen=True)
class Scaling:
    """How original features enter the linear model: a category as one column each, a number as one column.

    A number is held to the range seen in training, so that an outlier cannot run away with a prediction.
    A missing value adds nothing.
    """

    category_counts: Int32
    low: Float32
    high: Float32
    centre: Float64
    spread: Float64

    @classmethod
    def fit(cls, values: Float32, category_counts: Int32) -> Self:
        """Find the range, median and standard deviation of each column of `values`."""
        known = [column[~np.isnan(column)].astype(np.float64) for column in values.T]
        # The median keeps a mostly zero feature sparse.
        statistics = [
            (x.min(), x.max(), np.median(x), x.std() if varies(x) else 1) if len(x) else (0, 0, 0, 1)
            for x in known
        ]
        low, high, centre, spread = np.array(statistics, np.float64).T.copy()
        return cls(category_counts, low.astype(np.float32), high.astype(np.float32), centre, spread)

    @cached
    def starts(self) -> Array:
        """Where each feature's columns start, and where the last one's end."""
        return starts_of(np.maximum(self.category_counts, 1))

    def cells(self, values: Float32, features: range) -> tuple[Array, Float64]:
        """For `values` (rows, features): the column that each falls in, and what it puts there."""
        categorical, missing = self.category_counts[features] > 0, np.isnan(values)
        held = np.clip(values, self.low[features], self.high[features])
        amounts = np.where(categorical, 1, (held - self.centre[features]) / self.spread[features])
        columns = self.starts[features] + np.where(categorical & ~missing, values, 0).astype(np.int32)
        return columns, np.where(missing, 0, amounts)

    def check(self) -> None:
        parts = (self.low, self.high, self.centre, self.spread)
        require(all(part.shape == self.category_counts.shape for part in parts), "linear terms")


def encode(forest: Forest, scaling: Scaling, values: Float32) -> Sparse:
    """The linear model's input: a column for each leaf of each tree, then the original features."""
    columns, amounts = scaling.cells(values, range(values.shape[1]))
    leaves = forest.leaves(values) + LEAVES * np.arange(len(forest), dtype=np.int32)
    columns = np.hstack([leaves, columns + LEAVES * len(forest)], dtype=np.int32)
    amounts = np.hstack([np.ones(leaves.shape), amounts])
    starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    shape = len(values), LEAVES * len(forest) + scaling.starts[-1]
    encoded = sp.csr_array((amounts.ravel(), columns.ravel(), starts), shape)
    encoded.eliminate_zeros()
    return encoded


@dataclass(frozen=True)
class Hybrid:
    """A fitted hybrid model. Its raw score is a similarity in regression, and log-odds in classification."""

    forest: Forest  # Its leaf values are the linear model's weights.
    scaling: Scaling
    weights: Float64  # Of the original features' columns.
    intercept: float = 0.0
    penalty: float = 0.0

    def contributions(self, row: Float32) -> tuple[float, Float64]:
        """A constant, and what each feature of the row adds to it, through the trees and directly."""
        mean, parts = self.forest.contributions(row)
        (columns,), (amounts,) = self.scaling.cells(row[None], range(len(row)))
        return self.intercept + mean, parts + self.weights[columns] * amounts

    def check(self) -> None:
        require(np.array_equal(self.forest.category_counts, self.scaling.category_counts), "linear terms")
        require(self.weights.shape == (self.scaling.starts[-1],), "linear terms")


@dataclass(frozen=True)
class HybridScorer:
    """A hybrid model in three parts: what the target settles, what the other user does, and the rest."""

    model: Hybrid
    features: FeatureSet
    target_bins: Bins
    other_bins: Bins
    pair: PairTerms

    @classmethod
    def from_model(cls, model: Hybrid, features: FeatureSet) -> Self:
        forest, scaling, columns = model.forest, model.scaling, features.pair_columns
        pair = PairTerms(
            bins=forest.bins(columns),
            slopes=model.weights[scaling.starts[columns]] / scaling.spread[columns],
            lows=scaling.low[columns],
            highs=scaling.high[columns],
            leaf_values=np.pad(forest.leaf_values.ravel(), (0, LEAVES * (-len(forest) % 4))),
            sparse_count=len(features.overlaps),
        )
        target_bins, other_bins = forest.bins(features.target_columns), forest.bins(features.other_columns)
        return cls(model, features, target_bins, other_bins, pair)

    def __call__(self, values: Float32) -> Float32:
        """Raw scores of rows of all features, equal to the bit to those of a search."""
        others = self.features.other_columns
        target, other, pair = np.split(values, [others.start, others.stop], axis=1)
        each, sides = np.arange(len(values) + 1, dtype=np.int32), (self.targets(target), self.others(other))
        return score_listed(self.pair, *sides, each, each[:-1], np.ascontiguousarray(pair.T))

    def targets(self, values: Float32) -> Side:
        """The targets' side of the score, with the constant, from their own features."""
        centres = self.model.scaling.centre[self.features.pair_columns]
        constant = self.model.intercept + float(np.sum(self.pair.slopes * (self.pair.lows - centres)))
        return self._side(values, self.features.target_columns, self.target_bins, constant)

    def others(self, values: Float32) -> Side:
        """The other users' side of the score, from their own features."""
        return self._side(values, self.features.other_columns, self.other_bins, 0.0)

    def _side(self, values: Float32, features: range, bins: Bins, constant: float) -> Side:
        columns, amounts = self.model.scaling.cells(values, features)
        offsets = np.full(len(values), constant)
        for term in (self.model.weights[columns] * amounts).T:
            offsets += term
        return Side(narrow(bins, np.ascontiguousarray(values)), offsets)


@dataclass(frozen=True)
class Linear:
    """A linear model of encoded pairs.

    It minimises the weighted mean loss plus `penalty` times the sum of absolute weights.
    """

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


def lasso(encoded: Sparse, labels: Array, weights: Array, penalties: Iterable[float]) -> Iterator[Linear]:
    """A lasso for each penalty, each starting from the last.

    Coordinate descent is far faster on the Gram matrix than on the pairs. Given that matrix, `lasso_path`
    reads only the shape of X and the norm of y, so one row stands in for them.
    """
    from sklearn.linear_model import lasso_path

    shares = weights / weights.sum()
    means, mean = encoded.T @ shares, float(labels @ shares)
    upper = upper_gram(encoded.indptr, encoded.indices, encoded.data, shares, len(means))
    gram = upper + np.triu(upper, 1).T - np.outer(means, means)
    moments = encoded.T @ (shares * (labels - mean))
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
        yield Linear(found, mean - float(means @ found), penalty)


def logistic(encoded: Sparse, labels: Array, weights: Array, penalties: Iterable[float]) -> Iterator[Linear]:
    """An L1 logistic regression for each penalty."""
    from sklearn.linear_model import LogisticRegression

    for penalty in penalties:
        model = LogisticRegression(
            C=1 / (penalty * weights.sum()), l1_ratio=1, solver="liblinear", tol=1e-2, random_state=0
        )
        with _LIBLINEAR, quiet_solvers():
            model.fit(encoded, labels, sample_weight=weights)
        yield Linear(model.coef_[0], float(model.intercept_[0]), penalty)


@dataclass(frozen=True)
class Task:
    """What differs between regression and classification."""

    objective: str
    solve: Callable[[Sparse, Array, Array, Iterable[float]], Iterator[Linear]]
    loss: Callable[[Array, Array, Array], float]
    link: Callable[[Array], Array]  # From a raw score to the expected label.
    penalties: tuple[float, ...]  # In standard deviations of the label, strongest first.


REGRESSION = Task("l2", lasso, squared_error, lambda raw: raw, tuple(0.03 / 2.0 ** np.arange(10)))
CLASSIFICATION = Task("binary", logistic, log_loss, expit, tuple(0.005 / 2.0 ** np.arange(7)))


class ValidationSplit(NamedTuple):
    """The pairs on which settings are tried, and those on which they are validated."""

    tuning: Bool
    held_out: Bool


@dataclass(frozen=True)
class TrainingSet:
    """Labelled pairs, and the folds that choose a model's settings."""

    examples: Examples
    true_weights: Float64  # `examples.weights` emphasise rare pairs; these do not.
    category_counts: Int32
    folds: tuple[ValidationSplit, ...]

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.fit(self.examples.values, self.category_counts)

    def trials(self) -> Iterator[tuple[Examples, Examples]]:
        """Both sides of each fold that has enough to learn from."""
        for fold in self.folds:
            tuning, held_out = map(self.examples.take, fold)
            if len(tuning.labels) >= _FEWEST_PAIRS and len(held_out.labels) and varies(tuning.labels):
                yield tuning, held_out


class Encoder(NamedTuple):
    """Trees with their own leaf values, and the penalty of the linear model on top: None for a constant."""

    forest: Forest
    penalty: float | None


def fit_hybrid(task: Task, training_set: TrainingSet, seed: int, threads: int) -> Hybrid:
    """Fit the trees and then the linear model. Pairs too few or too uniform to learn from give a constant."""
    return fit_line(task, training_set, fit_encoder(task, training_set, seed, threads))


def fit_encoder(task: Task, training_set: TrainingSet, seed: int, threads: int) -> Encoder:
    """Grow the trees. Each fold chooses their number and a penalty, and the medians serve for all pairs."""
    counts, sizes, penalties = training_set.category_counts, [], []
    settings = {**TREES, "objective": task.objective, "seed": seed, "num_threads": threads}
    for tuning, held_out in training_set.trials():
        forest = as_forest(boost(tuning, counts, settings, held_out), counts)
        sizes.append(len(forest))
        penalties.append(_best_penalty(task, forest, training_set.scaling, tuning, held_out))
    if not sizes:
        return Encoder(no_trees(counts), None)
    booster = boost(training_set.examples, counts, {**settings, "num_iterations": median_low(sizes)})
    return Encoder(as_forest(booster, counts), median_low(penalties))


def no_encoder(task: Task, training_set: TrainingSet) -> Encoder:
    """An encoder with no trees, for an L1 model of the original features alone."""
    forest = no_trees(training_set.category_counts)
    penalties = [_best_penalty(task, forest, training_set.scaling, *trial) for trial in training_set.trials()]
    return Encoder(forest, median_low(penalties) if penalties else None)


def fit_line(task: Task, training_set: TrainingSet, encoder: Encoder) -> Hybrid:
    """Fit the linear model: a weight for each of the encoder's leaves and for each original feature."""
    (forest, penalty), examples, scaling = encoder, training_set.examples, training_set.scaling
    encoded = encode(forest, scaling, examples.values)
    linear = Linear(np.zeros(scaling.starts[-1]), 0.0, 0.0)
    if penalty is not None:
        (linear,) = task.solve(encoded, examples.labels, examples.weights, [penalty])
    linear = _calibrated(task, linear, linear(encoded), examples.labels, training_set.true_weights)
    leaf_values, weights = np.split(linear.weights, [LEAVES * len(forest)])
    forest = replace(forest, leaf_values=leaf_values.reshape(-1, LEAVES).astype(np.float32))
    return Hybrid(forest, scaling, weights, linear.intercept, linear.penalty)


def fit_trees_alone(examples: Examples, category_counts: Int32, seed: int, threads: int) -> Hybrid:
    """A quick regression model that keeps the trees' own leaf values, and has no linear term."""
    scaling, forest = Scaling.fit(examples.values, category_counts), no_trees(category_counts)
    if len(examples.labels) >= _FEWEST_PAIRS:
        settings = {**TREES, "num_iterations": 50, "seed": seed, "num_threads": threads}
        forest = as_forest(boost(examples, category_counts, settings), category_counts)
    return Hybrid(forest, scaling, np.zeros(scaling.starts[-1]))


def _best_penalty(
    task: Task, forest: Forest, scaling: Scaling, tuning: Examples, held_out: Examples
) -> float:
    """The penalty, weakened for as long as that helps the held-out users."""
    encoded, validation = (encode(forest, scaling, part.values) for part in (tuning, held_out))
    penalties = [float(penalty * np.std(tuning.labels)) for penalty in task.penalties]
    best, found = np.inf, penalties[0]
    for linear in task.solve(encoded, tuning.labels, tuning.weights, penalties):
        loss = task.loss(held_out.labels, linear(validation), held_out.weights)
        if loss > best:
            break
        best, found = loss, linear.penalty
    return found


def _calibrated(task: Task, linear: Linear, raw: Array, labels: Array, weights: Array) -> Linear:
    """Undo what is left of the emphasis on some pairs, by a shift and a slope fitted at the true weights.

    The slope may only flatten predictions, since a steeper one would undo the penalty.
    """
    from scipy.optimize import minimize_scalar

    def loss(slope: float) -> float:
        return task.loss(labels, slope * raw + _shift(task, slope * raw, labels, weights), weights)

    slope = min(1.0, minimize_scalar(loss, bounds=(0, 1.1), options={"xatol": 0.01}).x)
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
