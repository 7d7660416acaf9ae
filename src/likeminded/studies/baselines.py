"""The simple models of section 5.2, which the hybrid model is compared with.

Each chooses its own settings on held-out training pairs, as that one does.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from likeminded.core.arrays import Array, Float32, Float64, Int32
from likeminded.core.trees import MOST_CATEGORIES, Examples, boost, no_trees
from likeminded.similarity.features import FeatureSet
from likeminded.similarity.hybrid import REGRESSION, TREES, TrainingSet, encode, fit_line, no_encoder
from likeminded.similarity.linear import Task
from likeminded.studies.statistics import Bands

_FEWEST_PER_PAIR = 20
"""The training pairs that a pair of attribute values needs for a weight of its own."""

_SMALLEST_LEAF, _GREATEST_DEPTH = 20, 20
_SPARE_DEPTH = 2
"""The last tree is grown this much deeper than any that the folds were left with after pruning."""

_PRUNINGS = 0.1 / 2.0 ** np.arange(17)
"""As shares of the labels' variance, strongest first."""

_FOREST_LEAVES = (1000, 100, 10)
_FOREST_TREES, _TUNING_TREES = 50, 10
_FEATURE_SHARE = 0.4
_FOREST = {
    "boosting": "rf",
    "bagging_freq": 1,
    "bagging_fraction": 0.5,
    "num_leaves": 512,
    "max_bin": TREES["max_bin"],
    "num_threads": 1,
}
"""LightGBM's forest. scikit-learn's resets the warning filters, which all threads share, for each tree."""


def with_attribute_pairs(
    training_set: TrainingSet, values: Float32, features: FeatureSet
) -> tuple[TrainingSet, Float32]:
    """The training set and `values`, with a further category for each attribute: the pair of its values.

    A linear model only adds up its columns, so from one for each user it cannot learn that like goes with
    like. Trees can.
    """
    size, counts = len(training_set.examples.labels), training_set.category_counts
    rows = np.vstack([training_set.examples.values, values])
    pairs = [
        _pair_codes(rows[:, [column, features.other_columns[column]]], size, numeric=not counts[column])
        for column in range(len(features.attributes))
    ]
    rows = np.column_stack([rows, *pairs])
    counts = np.r_[counts, [np.fmax.reduce(codes, initial=0) + 1 for codes in pairs]].astype(np.int32)
    examples = replace(training_set.examples, values=rows[:size])
    return replace(training_set, examples=examples, category_counts=counts), rows[size:]


def _pair_codes(sides: Float32, training: int, numeric: bool) -> Float32:
    """A category for each row's two values, in either order, chosen on the first `training` rows.

    A number counts by its band. Rare pairs of equal values share category 0, and other rare ones are missing.
    """
    if numeric and not np.isnan(sides[:training]).all():
        levels = Bands.even(sides[:training].ravel()).codes(sides)
    else:
        levels = np.full(sides.shape, -1) if numeric else _codes(sides) - 1
    low, high = np.sort(levels, axis=1).T
    cells = np.maximum(low, 0) * MOST_CATEGORIES + np.maximum(high, 0)
    sizes = np.bincount(cells[:training], low[:training] >= 0, MOST_CATEGORIES**2)
    common = np.argsort(-sizes, kind="stable")[: MOST_CATEGORIES - 1]
    common = common[sizes[common] >= _FEWEST_PER_PAIR]
    codes = np.where(np.eye(MOST_CATEGORIES).ravel(), 0, np.nan).astype(np.float32)
    codes[common] = 1 + np.arange(len(common))
    return np.where(low < 0, np.float32(np.nan), codes[cells])


def l1_linear(task: Task, training_set: TrainingSet, values: Float32) -> Array:
    """Score the pairs with these feature `values` by the lasso, or by L1 logistic regression."""
    model = fit_line(task, training_set, no_encoder(task, training_set))
    return np.asarray(encode(model.forest, model.scaling, values) @ model.weights + model.intercept)


def plain_linear(task: Task, training_set: TrainingSet, values: Float32) -> Array:
    """Score the pairs with these feature `values` by least squares, or by unpenalised logistic regression."""
    forest, examples = no_trees(training_set.category_counts), training_set.examples
    known, asked = (encode(forest, training_set.scaling, rows) for rows in (examples.values, values))
    if task is REGRESSION:
        return np.asarray(LinearRegression().fit(known, examples.labels).predict(asked))
    return np.asarray(LogisticRegression(C=np.inf).fit(known, examples.labels).decision_function(asked))


def pruned_tree(training_set: TrainingSet, values: Float32, seed: int) -> Array:
    """Score pairs by one tree with cost-complexity pruning.

    On labels of 0 and 1, a regression tree makes the splits of a classification tree and gives its
    probabilities, so the same trees serve both tasks.
    """
    alphas, depths = _PRUNINGS * training_set.examples.labels.var(), []

    def scores(examples: Examples, asked: Float32, depth: int = _GREATEST_DEPTH) -> Array:
        order = _ordering(examples, training_set.category_counts)
        tree = DecisionTreeRegressor(min_samples_leaf=_SMALLEST_LEAF, max_depth=depth, random_state=seed)
        pruned = pruned_values(tree.fit(order(examples.values), examples.labels), alphas)
        splits, levels = np.flatnonzero(tree.tree_.children_left >= 0), tree.tree_.compute_node_depths()
        stays = pruned[tree.tree_.children_left[splits]] != pruned[splits]
        depths.append((stays * levels[splits, None]).max(axis=0, initial=0))
        return np.asarray(pruned[tree.apply(order(asked))])

    best = _least_error(training_set, scores)
    depth = min(int(np.max(depths, axis=0)[best]) + _SPARE_DEPTH, _GREATEST_DEPTH)
    return np.asarray(scores(training_set.examples, values, depth)[:, best])


def random_forest(training_set: TrainingSet, values: Float32, seed: int) -> Array:
    """Score pairs by a random forest, whose smallest leaf is chosen with fewer trees."""
    forest_settings = {**_FOREST, "feature_fraction_bynode": _feature_share(training_set.examples.values)}

    def scores(examples: Examples, asked: Float32, leaf: int, trees: int) -> Array:
        settings = {**forest_settings, "min_data_in_leaf": leaf, "num_iterations": trees, "seed": seed}
        forest = boost(examples, training_set.category_counts, settings)
        return np.asarray(forest.predict(asked, num_threads=1))

    def by_leaf(examples: Examples, asked: Float32) -> Array:
        return np.column_stack([scores(examples, asked, leaf, _TUNING_TREES) for leaf in _FOREST_LEAVES])

    leaf = _FOREST_LEAVES[_least_error(training_set, by_leaf)]
    return scores(training_set.examples, values, leaf, _FOREST_TREES)


def _feature_share(values: Float32) -> float:
    """The share of features that a forest draws at each node: more than are mostly at their least value.

    LightGBM ends a branch where none of those drawn can split it, and a social feature seldom can.
    """
    sparse = np.count_nonzero((values == np.fmin.reduce(values)).mean(axis=0) > 0.5)
    return min(max(_FEATURE_SHARE, (sparse + 1) / values.shape[1]), 1.0)


def pruned_values(model: DecisionTreeRegressor, alphas: Array) -> Float64:
    """Prune one grown tree at many strengths, where scikit-learn would grow it again for each `ccp_alpha`.

    Returns:
        (nodes, alphas): the prediction for a row that ends in each node.
    """
    tree = model.tree_
    left, right, depths = tree.children_left, tree.children_right, tree.compute_node_depths()
    levels = [np.flatnonzero((depths == depth) & (left >= 0)) for depth in np.unique(depths)]
    sizes = tree.weighted_n_node_samples
    costs = (tree.impurity * sizes / sizes[0])[:, None] + alphas
    cut = np.zeros(costs.shape, bool)
    for splits in reversed(levels):
        below = costs[left[splits]] + costs[right[splits]]
        cut[splits] = costs[splits] <= below
        costs[splits] = np.minimum(costs[splits], below)
    values = np.tile(tree.value[:, 0], len(alphas))
    for splits in levels:
        for children in left[splits], right[splits]:
            values[children] = np.where(cut[splits], values[splits], values[children])
            cut[children] |= cut[splits]
    return values


def _least_error(training_set: TrainingSet, scores: Callable[[Examples, Float32], Array]) -> int:
    """Which column of `scores`, one for each setting, has the least squared error over the folds."""
    errors = [
        np.square(scores(tuning, held_out.values) - held_out.labels[:, None]).sum(axis=0)
        for tuning, held_out in training_set.trials()
    ]
    return int(np.argmin(np.sum(errors, axis=0)))


def _ordering(examples: Examples, category_counts: Int32) -> Callable[[Float32], Float32]:
    """Each category becomes its mean label, so that numeric splits can part them best.

    Each number becomes one of as many bins as the boosted trees have, which are quicker to sort.
    """
    edges = {column: _edges(examples.values[:, column]) for column in np.flatnonzero(category_counts == 0)}
    means, overall = {}, examples.labels.mean()
    for column in np.flatnonzero(category_counts):
        codes, count = _codes(examples.values[:, column]), category_counts[column] + 1
        sums, sizes = np.bincount(codes, examples.labels, count), np.bincount(codes, minlength=count)
        means[column] = (sums + overall) / (sizes + 1)

    def order(values: Float32) -> Float32:
        values = values.copy()
        for column, mean in means.items():
            values[:, column] = mean[_codes(values[:, column])]
        for column, some in edges.items():
            numbers = values[:, column]
            values[:, column] = np.where(np.isnan(numbers), np.nan, some.searchsorted(numbers, "right"))
        return values

    return order


def _edges(numbers: Float32) -> Float32:
    """Where bins start. The least value, which is most pairs' for a social feature, has one to itself."""
    above = np.sort(numbers[numbers > np.fmin.reduce(numbers)])
    return np.unique(above[:: len(above) // int(TREES["max_bin"]) + 1])


def _codes(categories: Float32) -> Array:
    return np.nan_to_num(categories + 1).astype(int)
