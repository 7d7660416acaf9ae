"""The simple methods that a model has to beat: for lists, and for ratings.

Each chooses its own settings on held-out training data, as the models do.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.random import Generator

from likeminded.core.arrays import (
    Array,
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
from likeminded.data.fold import BacktestFolds
from likeminded.data.periods import DAY, Periods
from likeminded.data.query import ItemFilter
from likeminded.evaluation.backtest import Backtest
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.training import Holdout

_TREND_SPANS = (DAY // 24, DAY // 4, *(days * DAY for days in (1, 3, 7, 14, 30, 90, 365)))
_USERS_PER_BLOCK = 256

_BIAS_PENALTIES = (1, 3, 10, 30)
_UNTUNED_BIAS_PENALTIES = (10, 10)
_BIAS_ROUNDS = 10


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
