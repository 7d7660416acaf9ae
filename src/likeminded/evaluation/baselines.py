"""The simple recommenders that a model has to beat. All leave out seen items and fill their lists."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from likeminded.arrays import Float64, Sparse, column_sizes, marked, tidy, with_values
from likeminded.data.periods import DAY, Periods
from likeminded.evaluation.splits import Split, by_time
from likeminded.evaluation.world import World
from likeminded.kernels.threads import spans
from likeminded.ranking import Ranked
from likeminded.recommending.offers import Offer
from likeminded.validation.intervals import SMALLEST_CELL

BASELINES = ("popularity", "trending", "friends")
_TREND_SPANS = (DAY // 24, DAY // 4, *(days * DAY for days in (1, 3, 7, 14, 30, 90, 365)))
_USERS_PER_BLOCK = 256


def baseline_lists(split: Split, k: int, trend_span: int | None) -> Iterator[tuple[str, pl.DataFrame]]:
    """The name and the lists of each baseline that the data allows."""
    popular = _popularity(split.known)
    yield "popularity", _lists(split, k, popular)
    if trend_span is not None:
        yield "trending", _lists(split, k, _trend(split.known, trend_span))
    if split.known.everyone.friends.nnz:
        yield "friends", _lists(split, k, popular, voters=split.who.friends)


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
    viewers = column_sizes(known.everyone.seen)
    return np.asarray(viewers / (viewers.max() + 1))


def _trend(known: World, span: int) -> Float64:
    events = known.evidence.events
    lately = Periods(known.periods.as_of, span).in_window(events.time, len(events.left))
    viewed = marked(events.left[lately], events.right[lately], known.everyone.seen.shape)
    return column_sizes(viewed) + _popularity(known)


def _lists(split: Split, k: int, scores: Float64, voters: Sparse | None = None) -> pl.DataFrame:
    """`user_id, rank, item_id`: by how many of the user's `voters` viewed an item, and then by `scores`."""
    order = np.argsort(-scores, kind="stable").astype(np.int32)

    def block(rows: slice) -> Ranked:
        offer = Offer(scores > 0, split.who.seen[rows])
        filler = offer.first(order, k)
        votes = 0 * filler if voters is None else offer.keep(tidy(voters[rows] @ split.known.everyone.seen))
        candidates = tidy(filler + votes)
        return Ranked.of_sparse(votes + with_values(candidates, scores[candidates.indices]), k)

    ranked = Ranked.joined([block(rows) for rows in spans(len(split.users), _USERS_PER_BLOCK)])
    items = split.known.evidence.items.texts(ranked.rows)
    return pl.DataFrame({"user_id": split.users.texts(ranked.owners), "rank": ranked.ranks, "item_id": items})
