"""Who can spread an item, and which items divide people."""

import heapq
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from likeminded.core.arrays import Array, Bool, Float64, Int32, Sparse, row_sizes, row_sums
from likeminded.core.ranking import Ranked, rounded
from likeminded.data.vocabulary import hidden_rows, without_hidden
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.predictions import top_products


@dataclass(frozen=True)
class Seeds:
    """Users chosen to spread an item, in the order of choice."""

    rows: Int32
    gains: Float64  # What each adds to those before them.

    @classmethod
    def covering(cls, followers: Sparse, weights: Float64, k: int, barred: Bool | None = None) -> Self:
        """Choose up to k users whose followers weigh most, each counting once: lazy greedy maximum coverage.

        A gain can only fall as seeds are added, so one is worked out again only when it comes to the top.
        Of equal gains, the lower row wins.
        """
        weights, rows, gains = weights.copy(), list[int](), list[float]()
        first_gains = row_sums(followers, weights[followers.indices]).astype(np.float32)
        if barred is not None:
            first_gains[barred] = 0
        heap = [(-gain, row, 0) for row, gain in enumerate(first_gains.tolist()) if gain > 0]
        heapq.heapify(heap)
        while heap and len(rows) < k:
            minus_gain, row, seeds_then = heapq.heappop(heap)
            theirs = followers.indices[followers.indptr[row] : followers.indptr[row + 1]]
            if seeds_then == len(rows):
                rows.append(row)
                gains.append(-minus_gain)
                weights[theirs] = 0
            elif (gain := float(np.float32(weights[theirs].sum()))) > 0:
                heapq.heappush(heap, (-gain, row, len(rows)))
        return cls(np.array(rows, np.int32), np.array(gains, np.float64))


def adoption_chances(state: RatingsState, item: int | None) -> Float64:
    """Each user's probability of being the next to adopt the item, or without an item, to adopt any."""
    return state.parameters.adoption.probabilities(state.adoption_history, item)


def item_vector(state: RatingsState, item: int | None) -> Array:
    """The item's v for φ and η. Without an item, the mean over all ratings."""
    vectors, counts = state.parameters.profiles.items, state.cache.items.counts
    shares = counts / max(counts.sum(), 1)
    return np.asarray(np.einsum("i,ij", shares, vectors[:-1]) if item is None else vectors[item])


def influencers(state: RatingsState, item: int | None, k: int) -> pl.DataFrame:
    """The seed users whose followers hold the most of the item's likely adopters."""
    followers, equations = state.cache.all_users.followers, state.equations
    seeds = Seeds.covering(followers, adoption_chances(state, item), k, hidden_rows(state.evidence.users))
    inputs = seeds.rows, item_vector(state, item), state.parameters.scale
    return pl.DataFrame(
        {
            "rank": np.arange(1, len(seeds.rows) + 1),
            "user_id": state.evidence.users.texts(seeds.rows),
            "score": rounded(seeds.gains),
            "reach": rounded(seeds.gains.cumsum()),
            "followers": row_sizes(followers)[seeds.rows].astype(np.int64),
            "phi": rounded(equations.phi.scores(*inputs)),
            "eta": rounded(equations.eta.scores(*inputs)),
        }
    )


def controversial(state: RatingsState, k: int, fans: int, fewest_ratings: int) -> pl.DataFrame:
    """The items whose ratings vary most, with a row for each of the raters predicted to like one most."""
    parameters, moments, scale = state.parameters, state.cache.items, state.parameters.scale
    variances = moments.variances(moments.pooled).astype(np.float32)
    eligible = without_hidden(
        (moments.counts >= fewest_ratings) & (moments.squares > 0), state.evidence.items
    )
    divisive = Ranked.from_dense(np.where(eligible, variances, np.float32(-np.inf))[None], k)
    raters = np.flatnonzero(
        without_hidden(row_sizes(state.cache.all_users.ratings) > 0, state.evidence.users)
    )
    rater_columns = state.cache.embeddings.whole[raters].T.copy()
    liking = top_products(parameters.predictor.items[divisive.rows], rater_columns, fans)
    items, users = divisive.rows[liking.owners], raters[liking.rows]
    return pl.DataFrame(
        {
            "rank": divisive.ranks[liking.owners],
            "item_id": state.evidence.items.texts(items),
            "ratings": moments.counts[items].astype(np.int64),
            "mean": scale.ratings(moments.means[items]),
            "spread": scale.points(np.sqrt(variances[items])),
            "fan_rank": liking.ranks,
            "user_id": state.evidence.users.texts(users),
            "liking": scale.points(liking.scores),
            "theta": rounded(state.equations.theta.scores(users, parameters.profiles.items[items], scale)),
        }
    )
