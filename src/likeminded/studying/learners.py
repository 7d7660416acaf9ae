"""The models that section 5 compares with the hybrid one. Each learns a lesson, and scores other pairs.

On labels of 0 and 1, a regression tree makes the splits of a classification tree and gives its
probabilities, so the same trees serve both tasks.
"""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from likeminded.arrays import Array, Float32, Int32
from likeminded.similarity.hybrid import encode
from likeminded.similarity.hybrid_fit import REGRESSION, Lesson, Task
from likeminded.studying.pruning import pruned_values
from likeminded.trees.boosting import Examples, boost, no_trees

_SMALLEST_LEAF = 20
_DEEPEST = 20
_PRUNINGS = 0.1 / 2.0 ** np.arange(17)
"""As shares of the labels' variance, strongest first."""

_FOREST_LEAVES = (1000, 100, 10)
_FOREST_TREES, _TRIAL_TREES = 100, 15
_FOREST = {
    "boosting": "rf",
    "bagging_freq": 1,
    "bagging_fraction": 0.5,
    "feature_fraction_bynode": 0.4,
    "num_leaves": 512,
    "num_threads": 1,
}
"""LightGBM's forest. scikit-learn's resets the warning filters, which all threads share, for each tree."""


def plain_linear(task: Task, lesson: Lesson, values: Float32) -> Array:
    """Least squares, or logistic regression with no penalty."""
    forest, examples = no_trees(lesson.category_counts), lesson.examples
    known, asked = (encode(forest, lesson.scaling, rows) for rows in (examples.values, values))
    if task is REGRESSION:
        return np.asarray(LinearRegression().fit(known, examples.labels).predict(asked))
    return np.asarray(LogisticRegression(C=np.inf).fit(known, examples.labels).decision_function(asked))


def pruned_tree(lesson: Lesson, values: Float32, seed: int) -> Array:
    alphas = _PRUNINGS * lesson.examples.labels.var()

    def scores(examples: Examples, asked: Float32) -> Array:
        order = _ordering(examples, lesson.category_counts)
        tree = DecisionTreeRegressor(min_samples_leaf=_SMALLEST_LEAF, max_depth=_DEEPEST, random_state=seed)
        tree.fit(order(examples.values), examples.labels)
        return np.asarray(pruned_values(tree, alphas)[tree.apply(order(asked))])

    return np.asarray(scores(lesson.examples, values)[:, _least_error(lesson, scores)])


def random_forest(lesson: Lesson, values: Float32, seed: int) -> Array:
    def scores(examples: Examples, asked: Float32, leaf: int, trees: int) -> Array:
        settings = {**_FOREST, "min_data_in_leaf": leaf, "num_iterations": trees, "seed": seed}
        return np.asarray(boost(examples, lesson.category_counts, settings).predict(asked, num_threads=1))

    def trial(examples: Examples, asked: Float32) -> Array:
        return np.column_stack([scores(examples, asked, leaf, _TRIAL_TREES) for leaf in _FOREST_LEAVES])

    return scores(lesson.examples, values, _FOREST_LEAVES[_least_error(lesson, trial)], _FOREST_TREES)


def _least_error(lesson: Lesson, scores: Callable[[Examples, Float32], Array]) -> int:
    """Which column of `scores`, one for each setting, has the least squared error over the folds."""
    errors = [
        np.square(scores(tuning, held_out.values) - held_out.labels[:, None]).sum(axis=0)
        for tuning, held_out in lesson.trials()
    ]
    return int(np.argmin(np.sum(errors, axis=0)))


def _ordering(examples: Examples, category_counts: Int32) -> Callable[[Float32], Float32]:
    """Each category as its mean label, the order in which a split on numbers can part them best."""
    means, overall = {}, examples.labels.mean()
    for column in np.flatnonzero(category_counts):
        codes, count = _codes(examples.values[:, column]), category_counts[column] + 1
        sums, sizes = np.bincount(codes, examples.labels, count), np.bincount(codes, minlength=count)
        means[column] = (sums + overall) / (sizes + 1)

    def order(values: Float32) -> Float32:
        values = values.copy()
        for column, mean in means.items():
            values[:, column] = mean[_codes(values[:, column])]
        return values

    return order


def _codes(categories: Float32) -> Array:
    return np.nan_to_num(categories + 1).astype(int)
