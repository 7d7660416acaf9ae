"""Fit the hybrid model: boosted trees as the encoder, then an L1 linear model. Only fitting imports this."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_low
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit

from likeminded.arrays import Array, Bool, Float64, Int32, Sparse, varies
from likeminded.kernels.masks import LEAVES
from likeminded.similarity.hybrid import Hybrid, Scaling, encode
from likeminded.similarity.linear import Line, lasso, logistic
from likeminded.trees.boosting import Examples, as_forest, boost, no_trees
from likeminded.trees.forest import Forest
from likeminded.validation.metrics import log_loss, squared_error

TREES = {"num_iterations": 100, "learning_rate": 0.1, "max_bin": 255, "min_data_in_leaf": 100}
_FEWEST_PAIRS = 200
_FARTHEST_SHIFT = 30.0


@dataclass(frozen=True)
class Task:
    objective: str
    solve: Callable[[Sparse, Array, Array, Iterable[float]], Iterator[Line]]
    loss: Callable[[Array, Array, Array], float]
    link: Callable[[Array], Array]  # From a raw score to the expected label.
    penalties: tuple[float, ...]  # In standard deviations of the label, strongest first.


REGRESSION = Task("l2", lasso, squared_error, lambda raw: raw, tuple(0.03 / 2.0 ** np.arange(10)))
CLASSIFICATION = Task("binary", logistic, log_loss, expit, tuple(0.005 / 2.0 ** np.arange(7)))


class Fold(NamedTuple):
    """The pairs on which settings are tried, and those that judge them."""

    tuning: Bool
    held_out: Bool


@dataclass(frozen=True)
class Lesson:
    """Labelled pairs, and the folds that choose a model's settings."""

    examples: Examples
    true_weights: Float64  # `examples.weights` stress rare pairs; these do not.
    category_counts: Int32
    folds: tuple[Fold, ...]

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.examples.values, self.category_counts)

    def trials(self) -> Iterator[tuple[Examples, Examples]]:
        """Both sides of each fold that has enough to learn from."""
        for fold in self.folds:
            tuning, held_out = map(self.examples.take, fold)
            if len(tuning.labels) >= _FEWEST_PAIRS and len(held_out.labels) and varies(tuning.labels):
                yield tuning, held_out


class Encoder(NamedTuple):
    """Trees with their own leaf values, and the penalty for a line on top. None leaves nothing to learn."""

    forest: Forest
    penalty: float | None


def fit_hybrid(task: Task, lesson: Lesson, seed: int, threads: int) -> Hybrid:
    """Pairs too few or too uniform to learn from give a constant."""
    return fit_line(task, lesson, fit_encoder(task, lesson, seed, threads))


def fit_encoder(task: Task, lesson: Lesson, seed: int, threads: int) -> Encoder:
    """Each fold chooses a number of trees and a penalty. The median choices serve for all pairs."""
    counts, sizes, penalties = lesson.category_counts, [], []
    settings = {**TREES, "objective": task.objective, "seed": seed, "num_threads": threads}
    for tuning, held_out in lesson.trials():
        forest = as_forest(boost(tuning, counts, settings, held_out), counts)
        sizes.append(len(forest))
        penalties.append(_best_penalty(task, forest, lesson.scaling, tuning, held_out))
    if not sizes:
        return Encoder(no_trees(counts), None)
    booster = boost(lesson.examples, counts, {**settings, "num_iterations": median_low(sizes)})
    return Encoder(as_forest(booster, counts), median_low(penalties))


def no_encoder(task: Task, lesson: Lesson) -> Encoder:
    """For an L1 model of the original features alone."""
    forest = no_trees(lesson.category_counts)
    penalties = [_best_penalty(task, forest, lesson.scaling, *trial) for trial in lesson.trials()]
    return Encoder(forest, median_low(penalties) if penalties else None)


def fit_line(task: Task, lesson: Lesson, encoder: Encoder) -> Hybrid:
    """A weight for each of the encoder's leaves and for each original feature."""
    (forest, penalty), examples, scaling = encoder, lesson.examples, lesson.scaling
    encoded, line = encode(forest, scaling, examples.values), Line(np.zeros(scaling.starts[-1]), 0.0, 0.0)
    if penalty is not None:
        (line,) = task.solve(encoded, examples.labels, examples.weights, [penalty])
    line = _calibrated(task, line, line(encoded), examples.labels, lesson.true_weights)
    leaf_values, weights = np.split(line.weights, [LEAVES * len(forest)])
    forest = replace(forest, leaf_values=leaf_values.reshape(-1, LEAVES).astype(np.float32))
    return Hybrid(forest, scaling, weights, line.intercept, line.penalty)


def fit_trees_alone(examples: Examples, category_counts: Int32, seed: int, threads: int) -> Hybrid:
    """A quick regression model that keeps the trees' own leaf values, and has no linear term."""
    scaling, forest = Scaling.of(examples.values, category_counts), no_trees(category_counts)
    if len(examples.labels) >= _FEWEST_PAIRS:
        settings = {**TREES, "num_iterations": 50, "seed": seed, "num_threads": threads}
        forest = as_forest(boost(examples, category_counts, settings), category_counts)
    return Hybrid(forest, scaling, np.zeros(scaling.starts[-1]), 0.0, 0.0)


def _best_penalty(
    task: Task, forest: Forest, scaling: Scaling, tuning: Examples, held_out: Examples
) -> float:
    """Weaken the penalty for as long as that helps the held-out users."""
    judged = encode(forest, scaling, held_out.values)
    penalties = [float(penalty * np.std(tuning.labels)) for penalty in task.penalties]
    best, found = np.inf, penalties[0]
    for line in task.solve(encode(forest, scaling, tuning.values), tuning.labels, tuning.weights, penalties):
        loss = task.loss(held_out.labels, line(judged), held_out.weights)
        if loss > best:
            break
        best, found = loss, line.penalty
    return found


def _calibrated(task: Task, line: Line, raw: Array, labels: Array, weights: Array) -> Line:
    """Undo what is left of the stress on some pairs, by a shift and a slope fitted at the true weights.

    The slope may only flatten predictions, since a steeper one would undo the penalty.
    """

    def loss(slope: float) -> float:
        return task.loss(labels, slope * raw + _shift(task, slope * raw, labels, weights), weights)

    slope = min(1.0, minimize_scalar(loss, bounds=(0, 1.1), options={"xatol": 0.01}).x)
    return Line(
        slope * line.weights,
        slope * line.intercept + _shift(task, slope * raw, labels, weights),
        line.penalty,
    )


def _shift(task: Task, raw: Array, labels: Array, weights: Array) -> float:
    """What to add to the raw scores so that, over all pairs, the mean prediction is the mean label."""

    def excess(shift: float) -> float:
        return float(np.average(task.link(raw + shift) - labels, weights=weights))

    ends = [-_FARTHEST_SHIFT, _FARTHEST_SHIFT]
    if excess(ends[0]) >= 0 or excess(ends[1]) <= 0:  # Every label is 0, or every one is 1.
        return ends[excess(ends[0]) < 0]
    return float(brentq(excess, *ends))
