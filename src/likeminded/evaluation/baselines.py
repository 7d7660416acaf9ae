"""The simple methods that a model has to beat."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl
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
    take,
    with_values,
)
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.core.ranking import Ranked
from likeminded.core.threads import spans
from likeminded.data.periods import DAY, Periods
from likeminded.data.query import ItemFilter
from likeminded.evaluation.backtest import Split, World, by_time
from likeminded.ratings.raters import Raters, Scale
from likeminded.ratings.training import Holdout

# SECTION: The simple recommenders that a model has to beat. All leave out seen items and fill their lists.


BASELINES = ("popularity", "trending", "friends")
_TREND_SPANS = (DAY // 24, DAY // 4, *(days * DAY for days in (1, 3, 7, 14, 30, 90, 365)))
_USERS_PER_BLOCK = 256


def baseline_lists(split: Split, k: int, trend_span: int | None) -> Iterator[tuple[str, pl.DataFrame]]:
    """The name and the lists of each baseline that the data allows."""
    popular = _popularity(split.known)
    yield "popularity", _lists(split, k, popular)
    if trend_span is not None:
        yield "trending", _lists(split, k, _trend(split.known, trend_span))
    if split.known.all_users.friends.nnz:
        yield "friends", _lists(split, k, popular, voters=split.batch.friends)


def tuned_trend_span(split: Split, k: int, rng: np.random.Generator) -> int | None:
    """The span that does best in an earlier backtest, within the known events. None without a time cut."""
    times = split.known.evidence.events.time
    if split.cut is None or times is None:
        return None
    # A span of most of the history would only repeat popularity.
    lengths = [span for span in _TREND_SPANS if span <= (split.cut - times.min()) / 2]
    earlier = by_time(split.known, split.known.periods, rng)
    if not lengths or earlier is None or len(earlier.users) < SMALLEST_CELL:
        return split.known.periods.window

    def ndcg(span: int) -> float:
        ranks = earlier.ranks(_lists(earlier, k, _trend(earlier.known, span)))
        return float(earlier.metrics(ranks, k)["ndcg"][0])

    return max(reversed(lengths), key=ndcg)  # Of equals, the longest rests on the most events.


def _popularity(known: World) -> Float64:
    """In [0, 1), so that it can break ties between counts."""
    viewers = column_sizes(known.all_users.seen)
    return np.asarray(viewers / (viewers.max() + 1))


def _trend(known: World, span: int) -> Float64:
    events = known.evidence.events
    lately = Periods(known.periods.as_of, span).in_window(events.time, len(events.left))
    viewed = indicator(events.left[lately], events.right[lately], known.all_users.seen.shape)
    return column_sizes(viewed) + _popularity(known)


def _lists(split: Split, k: int, scores: Float64, voters: Sparse | None = None) -> pl.DataFrame:
    """`user_id, rank, item_id`: by how many of the user's `voters` viewed an item, and then by `scores`."""
    order = np.argsort(-scores, kind="stable").astype(np.int32)

    def block(rows: slice) -> Ranked:
        offer = ItemFilter(scores > 0, split.batch.seen[rows])
        filler = offer.first(order, k)
        votes = (
            0 * filler if voters is None else offer.keep(canonical(voters[rows] @ split.known.all_users.seen))
        )
        candidates = canonical(filler + votes)
        return Ranked.from_sparse(votes + with_values(candidates, scores[candidates.indices]), k)

    ranked = Ranked.joined([block(rows) for rows in spans(len(split.users), _USERS_PER_BLOCK)])
    items = split.known.evidence.items.texts(ranked.rows)
    return pl.DataFrame({"user_id": split.users.texts(ranked.owners), "rank": ranked.ranks, "item_id": items})


# SECTION: The strongest simple prediction: the mean, plus a bias for the user and one for the item.


_PENALTIES = (1, 3, 10, 30)
_UNTESTED = (10, 10)
_ROUNDS = 10


def bias_ratings(all_users: Raters, scale: Scale, users: Int32, items: Int32, rng: Generator) -> Array:
    """The two penalties are chosen on held-out ratings, as the models' settings are."""
    holdout, penalties = Holdout.of(all_users, scale, rng), _UNTESTED
    if holdout is not None:
        errors = {
            pair: holdout.errors(_biases(holdout.known.ratings, pair, holdout.users, holdout.items))
            for pair in product(_PENALTIES, _PENALTIES)
        }
        penalties = min(errors, key=lambda pair: float(np.square(errors[pair]).mean()))
    return scale.ratings(_biases(all_users.ratings, penalties, users, items))


def _biases(ratings: Sparse, penalties: tuple[int, int], users: Int32, items: Int32) -> Array:
    sides, biases = (cell_rows(ratings), ratings.indices), [np.zeros(size) for size in ratings.shape]
    weights = [
        np.bincount(rows, minlength=n) + p for rows, n, p in zip(sides, ratings.shape, penalties, strict=True)
    ]
    for side in (1, 0) * _ROUNDS:
        left = ratings.data - biases[1 - side][sides[1 - side]]
        biases[side] = np.bincount(sides[side], left, ratings.shape[side]) / weights[side]
    return np.asarray(take(biases[0], users, 0) + take(biases[1], items, 0))
