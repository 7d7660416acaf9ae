"""The simple methods that a model has to beat: for lists, for ratings, and for the similarity of pairs.

Each chooses its own settings on held-out training data, as the models do.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from likeminded.core.arrays import (
    Array,
    Float32,
    Float64,
    Int32,
    Sparse,
    canonical,
    cell_rows,
    column_sizes,
    indicator,
    row_sizes,
    sum_cells,
    take,
    with_values,
)
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.core.ranking import Ranked
from likeminded.core.threads import spans
from likeminded.core.trees import Examples, boost, no_trees
from likeminded.data.fold import BacktestFolds
from likeminded.data.periods import DAY, Periods
from likeminded.data.query import ItemFilter
from likeminded.evaluation.backtest import Backtest
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.training import Holdout
from likeminded.similarity.hybrid import REGRESSION, TrainingSet, encode
from likeminded.similarity.linear import Task

_TREND_SPANS = (DAY // 24, DAY // 4, *(days * DAY for days in (1, 3, 7, 14, 30, 90, 365)))
_USERS_PER_BLOCK = 256

_BIAS_PENALTIES = (1, 3, 10, 30)
_UNTUNED_BIAS_PENALTIES = (10, 10)
_BIAS_ROUNDS = 10

_TREE = {"min_samples_leaf": 20, "max_depth": 20}
_PRUNINGS = 0.1 / 2.0 ** np.arange(17)
"""As shares of the labels' variance, strongest first."""

_FOREST_LEAVES = (1000, 100, 10)
_FOREST_TREES, _TUNING_TREES = 100, 15
_FOREST = {
    "boosting": "rf",
    "bagging_freq": 1,
    "bagging_fraction": 0.5,
    "feature_fraction_bynode": 0.4,
    "num_leaves": 512,
    "num_threads": 1,
}
"""LightGBM's forest. scikit-learn's resets the warning filters, which all threads share, for each tree."""


def baseline_lists(backtest: Backtest, k: int, trend_span: int | None) -> Iterator[tuple[str, Sparse]]:
    """The name and the (test users, items) ranks of each baseline that the data allows.

    All leave out seen items and fill their lists.
    """
    popularity = _popularity(backtest)
    yield "popularity", _ranks(backtest, k, popularity)
    if trend_span is not None:
        yield "trending", _ranks(backtest, k, _trend(backtest, trend_span))
    if backtest.all_users.friends.nnz:
        yield "friends", _ranks(backtest, k, popularity, backtest.test_users.friends)


def tune_trend_span(backtest: Backtest, k: int, rng: Generator) -> int | None:
    """The span that does best in an earlier backtest, within the known events. None without a time cut."""
    cut, times, periods = backtest.fold.cut, backtest.evidence.events.time, backtest.periods
    if cut is None or times is None:
        return None
    # A span of most of the history would only repeat popularity.
    lengths = [span for span in _TREND_SPANS if span <= (cut - times.min()) / 2]
    fold = BacktestFolds().by_time(backtest.evidence, periods, rng)
    if not lengths or fold is None or len(fold.user_rows) < SMALLEST_CELL:
        return periods.window
    earlier = Backtest.prepare(fold, backtest.data, periods)

    def ndcg(span: int) -> float:
        ranks = _ranks(earlier, k, _trend(earlier, span))
        return float(earlier.score_lists(ranks, slice(None), k)["ndcg"].replicates[0])

    return max(reversed(lengths), key=ndcg)  # Of equals, the longest rests on the most events.


def _popularity(backtest: Backtest) -> Float64:
    """Each item's viewers, scaled into [0, 1) so that it can break ties between counts."""
    viewers = column_sizes(backtest.all_users.history)
    return np.asarray(viewers / (viewers.max() + 1))


def _trend(backtest: Backtest, span: int) -> Float64:
    """Each item's viewers in the span before the cut, with popularity to break ties."""
    events = backtest.evidence.positive_events()
    lately = Periods(backtest.periods.as_of, span).in_window(events.time, len(events.left))
    viewed = indicator(events.left[lately], events.right[lately], backtest.all_users.history.shape)
    return column_sizes(viewed) + _popularity(backtest)


def _ranks(backtest: Backtest, k: int, scores: Float64, friends: Sparse | None = None) -> Sparse:
    """Rank each test user's unseen items by how many of their `friends` viewed them, and then by `scores`."""
    order, seen = np.argsort(-scores, kind="stable").astype(np.int32), backtest.all_users.history

    def block(rows: slice) -> Ranked:
        item_filter = ItemFilter(scores > 0, backtest.test_users.seen[rows])
        filler = item_filter.first(order, k)
        counts = 0 * filler if friends is None else item_filter.keep(canonical(friends[rows] @ seen))
        candidates = canonical(filler + counts)
        return Ranked.from_sparse(counts + with_values(candidates, scores[candidates.indices]), k)

    ranked = Ranked.joined([block(rows) for rows in spans(len(backtest.test_users), _USERS_PER_BLOCK)])
    return sum_cells(ranked.owners, ranked.rows, ranked.ranks, backtest.truth.shape)


def bias_ratings(state: RatingsState, users: Int32, items: Int32, rng: Generator) -> Array:
    """Predict each pair's rating as the mean, plus a shrunk bias for the user and one for the item."""
    all_users, scale, penalties = state.cache.all_users, state.parameters.scale, _UNTUNED_BIAS_PENALTIES
    holdout = Holdout.draw(state.evidence, state.settings.periods, scale, rng)
    if holdout is not None:
        errors = {
            pair: holdout.errors(_biases(holdout.known.ratings, pair, holdout.users, holdout.items))
            for pair in product(_BIAS_PENALTIES, _BIAS_PENALTIES)
        }
        penalties = min(errors, key=lambda pair: float(np.square(errors[pair]).mean()))
    return scale.ratings(_biases(all_users.ratings, penalties, users, items))


def _biases(ratings: Sparse, penalties: tuple[int, int], users: Int32, items: Int32) -> Array:
    """Fit both sides' biases by alternating ridge regression, and add them up for each pair."""
    sides, biases = (cell_rows(ratings), ratings.indices), [np.zeros(size) for size in ratings.shape]
    weights = row_sizes(ratings) + penalties[0], column_sizes(ratings) + penalties[1]
    for side in (1, 0) * _BIAS_ROUNDS:
        residuals = ratings.data - biases[1 - side][sides[1 - side]]
        biases[side] = np.bincount(sides[side], residuals, ratings.shape[side]) / weights[side]
    return np.asarray(take(biases[0], users, 0) + take(biases[1], items, 0))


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
    alphas = _PRUNINGS * training_set.examples.labels.var()

    def scores(examples: Examples, asked: Float32) -> Array:
        order = _ordering(examples, training_set.category_counts)
        tree = DecisionTreeRegressor(**_TREE, random_state=seed)
        tree.fit(order(examples.values), examples.labels)
        return np.asarray(pruned_values(tree, alphas)[tree.apply(order(asked))])

    return np.asarray(scores(training_set.examples, values)[:, _least_error(training_set, scores)])


def random_forest(training_set: TrainingSet, values: Float32, seed: int) -> Array:
    """Score pairs by a random forest, whose smallest leaf is chosen with fewer trees."""

    def scores(examples: Examples, asked: Float32, leaf: int, trees: int) -> Array:
        settings = {**_FOREST, "min_data_in_leaf": leaf, "num_iterations": trees, "seed": seed}
        forest = boost(examples, training_set.category_counts, settings)
        return np.asarray(forest.predict(asked, num_threads=1))

    def by_leaf(examples: Examples, asked: Float32) -> Array:
        return np.column_stack([scores(examples, asked, leaf, _TUNING_TREES) for leaf in _FOREST_LEAVES])

    leaf = _FOREST_LEAVES[_least_error(training_set, by_leaf)]
    return scores(training_set.examples, values, leaf, _FOREST_TREES)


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
    """A target encoder: each category becomes its mean label, so that numeric splits can part them best."""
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
