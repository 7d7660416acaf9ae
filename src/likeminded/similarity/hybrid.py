"""The hybrid tree-encoded linear model of the paper's section 5.1.

Boosted trees encode a pair as the leaves that it reaches, and an L1 linear model gives a weight to each leaf
and each original feature. So once fitted it is a tree ensemble with new leaf values plus a linear term, and
answering needs no one-hot matrix.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_low
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from likeminded.core.arrays import Array, Bool, Float32, Float64, Int32, Sparse, starts_of, varies
from likeminded.core.errors import require
from likeminded.core.kernels.trees import LEAVES, Bins, PairTerms, Side, narrow, score_listed
from likeminded.core.metrics import log_loss, squared_error
from likeminded.core.threads import cached
from likeminded.core.trees import Examples, Forest, as_forest, boost, no_trees
from likeminded.similarity.features import FeatureSet
from likeminded.similarity.linear import Linear, Task, calibrated, l1_path

TREES = {"num_iterations": 48, "learning_rate": 0.15, "max_bin": 63, "min_data_in_leaf": 50}
_FEWEST_PAIRS = 200
"""With fewer, a model is a constant."""

REGRESSION = Task(
    objective="l2",
    loss=lambda *given: squared_error(*given) / 2,
    link=lambda raw: raw,
    curvature=np.ones_like,
    most_steps=1,  # The loss is quadratic, so the first is exact.
    penalties=tuple(0.03 / 2.0 ** np.arange(10)),
)
CLASSIFICATION = Task(
    objective="binary",
    loss=log_loss,
    link=expit,
    curvature=lambda chance: np.maximum(chance * (1 - chance), 1e-4),
    most_steps=20,
    penalties=tuple(0.01 / 2.0 ** np.arange(8)),
)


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
    trees, shape = len(forest), (len(values), len(forest) + values.shape[1])
    columns, amounts = np.empty(shape, np.int32), np.ones(shape)
    columns[:, :trees] = forest.leaves(values)
    columns[:, trees:], amounts[:, trees:] = scaling.cells(values, range(values.shape[1]))
    columns += LEAVES * np.minimum(np.arange(shape[1], dtype=np.int32), trees)
    starts, width = (
        np.arange(0, columns.size + 1, shape[1], dtype=np.int32),
        LEAVES * trees + scaling.starts[-1],
    )
    encoded = sp.csr_array((amounts.ravel(), columns.ravel(), starts), (len(values), width))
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
    """Grow the trees once, in the first fold, and then fit the linear model to all pairs.

    Pairs too few or too uniform to learn from give a constant.
    """
    constant = Encoder(no_trees(training_set.category_counts), None)
    return fit_line(task, training_set, next(_encoders(task, training_set, seed, threads), constant))


def fit_encoder(task: Task, training_set: TrainingSet, seed: int, threads: int) -> Encoder:
    """Grow trees on all pairs. Each fold chooses their number and a penalty, and the medians serve."""
    counts, tried = training_set.category_counts, list(_encoders(task, training_set, seed, threads))
    if not tried:
        return Encoder(no_trees(counts), None)
    settings = _settings(task, seed, threads) | {
        "num_iterations": median_low(len(one.forest) for one in tried)
    }
    forest = as_forest(boost(training_set.examples, counts, settings), counts)
    return Encoder(forest, median_low(one.penalty or 0.0 for one in tried))


def no_encoder(task: Task, training_set: TrainingSet) -> Encoder:
    """An encoder with no trees, for an L1 model of the original features alone."""
    forest, scaling = no_trees(training_set.category_counts), training_set.scaling
    penalties = [_best_penalty(task, forest, scaling, *trial) for trial in training_set.trials()]
    return Encoder(forest, median_low(penalties) if penalties else None)


def fit_line(task: Task, training_set: TrainingSet, encoder: Encoder) -> Hybrid:
    """Fit the linear model: a weight for each of the encoder's leaves and for each original feature."""
    (forest, penalty), examples, scaling = encoder, training_set.examples, training_set.scaling
    encoded = encode(forest, scaling, examples.values)
    linear = Linear(np.zeros(scaling.starts[-1]), 0.0, 0.0)
    if penalty is not None:
        (linear,) = _path(task, forest, encoded, examples, [penalty])
    linear = calibrated(task, linear, linear(encoded), examples.labels, training_set.true_weights)
    leaf_values, weights = np.split(linear.weights, [LEAVES * len(forest)])
    forest = replace(forest, leaf_values=leaf_values.reshape(-1, LEAVES).astype(np.float32))
    return Hybrid(forest, scaling, weights, linear.intercept, linear.penalty)


def _settings(task: Task, seed: int, threads: int) -> dict[str, Any]:
    return {**TREES, "objective": task.objective, "seed": seed, "num_threads": threads}


def _encoders(task: Task, training_set: TrainingSet, seed: int, threads: int) -> Iterator[Encoder]:
    """For each fold, as many trees as help its held-out users, and the penalty that suits them best."""
    counts = training_set.category_counts
    for tuning, held_out in training_set.trials():
        forest = as_forest(boost(tuning, counts, _settings(task, seed, threads), held_out), counts)
        yield Encoder(forest, _best_penalty(task, forest, training_set.scaling, tuning, held_out))


def _best_penalty(
    task: Task, forest: Forest, scaling: Scaling, tuning: Examples, held_out: Examples
) -> float:
    """The penalty, weakened for as long as that helps the held-out users."""
    encoded, validation = (encode(forest, scaling, part.values) for part in (tuning, held_out))
    penalties = [float(penalty * np.std(tuning.labels)) for penalty in task.penalties]
    best, found = np.inf, penalties[0]
    for linear in _path(task, forest, encoded, tuning, penalties):
        loss = task.loss(held_out.labels, linear(validation), held_out.weights)
        if loss > best:
            break
        best, found = loss, linear.penalty
    return found


def _path(
    task: Task, forest: Forest, encoded: Sparse, examples: Examples, penalties: Iterable[float]
) -> Iterator[Linear]:
    """A linear model for each penalty. The trees' own scores are the solver's guess."""
    guess = encoded @ np.pad(forest.leaf_values.ravel(), (0, encoded.shape[1] - forest.leaf_values.size))
    return l1_path(task, encoded, examples.labels, examples.weights, penalties, guess)
