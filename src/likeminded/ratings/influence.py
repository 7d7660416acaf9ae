"""Who can spread an item: users who like it, and whose followers would take it up and like it too."""

import heapq
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import ndtr

from likeminded.core.arrays import Array, Float64, Int32, Sparse, row_sizes, row_sums
from likeminded.core.products import all_dots
from likeminded.core.ranking import rounded
from likeminded.data.vocabulary import without_hidden
from likeminded.ratings.agreement import NO_SHARING
from likeminded.ratings.fitting import RatingsState


@dataclass(frozen=True)
class Seeds:
    """Users chosen to spread an item, in the order of choice."""

    rows: Int32
    gains: Float64  # What each adds to those before them.

    @classmethod
    def covering(cls, followers: Sparse, weights: Float64, k: int, keenness: Array | None = None) -> Self:
        """Choose up to k users whose followers weigh most, each counting once: lazy greedy maximum coverage.

        A user's gain is multiplied by their `keenness`. It can only fall as seeds are added, so it is worked
        out again only when it comes to the top. Of equal gains, the lower row wins.
        """
        weights, rows, gains = weights.copy(), list[int](), list[float]()
        keenness = np.ones(followers.shape[0]) if keenness is None else keenness
        first_gains = (keenness * row_sums(followers, weights[followers.indices])).astype(np.float32)
        heap = [(-gain, row, 0) for row, gain in enumerate(first_gains.tolist()) if gain > 0]
        heapq.heapify(heap)
        while heap and len(rows) < k:
            minus_gain, row, seeds_then = heapq.heappop(heap)
            theirs = followers.indices[followers.indptr[row] : followers.indptr[row + 1]]
            if seeds_then == len(rows):
                rows.append(row)
                gains.append(-minus_gain)
                weights[theirs] = 0
            elif (gain := float(np.float32(keenness[row] * weights[theirs].sum()))) > 0:
                heapq.heappush(heap, (-gain, row, len(rows)))
        return cls(np.array(rows, np.int32), np.array(gains, np.float64))


@dataclass(frozen=True)
class Prospects:
    """What each user is worth to an item's spread, as a follower and as a seed."""

    adopting: Float64  # The chance of being the next to adopt it and like it. They add up to 1.
    liking: Float64  # The chance of liking it. Without an item, 1.

    @classmethod
    def estimate(cls, state: RatingsState, item: int | None) -> Self:
        chances = state.parameters.adoption.probabilities(state.adoption_history, item)
        liking = np.ones(len(chances)) if item is None else _liking(state, item)
        return cls(chances * liking / (np.sum(chances * liking) or 1), liking)


def item_vector(state: RatingsState, item: int | None) -> Array:
    """The item's v for φ and η. Without an item, the mean over all ratings."""
    vectors, counts = state.parameters.profiles.items, state.cache.items.counts
    shares = counts / max(counts.sum(), 1)
    return np.asarray(np.einsum("i,ij", shares, vectors[:-1]) if item is None else vectors[item])


def influencers(state: RatingsState, item: int | None, k: int) -> pl.DataFrame:
    """The seed users whose followers hold the most of the item's likely adopters."""
    followers, equations = state.cache.all_users.followers, state.equations
    prospects, shown = Prospects.estimate(state, item), np.ones(followers.shape[0], bool)
    keenness = prospects.liking * without_hidden(shown, state.evidence.users)
    seeds = Seeds.covering(followers, prospects.adopting, k, keenness)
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
            "likes": pl.Series(
                rounded(prospects.liking[seeds.rows] * (np.nan if item is None else 1)), nan_to_null=True
            ),
        }
    ).with_columns(note=pl.lit(None if state.shares_taste else NO_SHARING, pl.String))


def _liking(state: RatingsState, item: int) -> Float64:
    """Each user's chance of rating the item no lower than the mean of all ratings. A rating settles it."""
    predictor, embeddings, ratings = (
        state.parameters.predictor,
        state.cache.embeddings,
        state.cache.all_users.ratings,
    )
    vector = predictor.items[item, :, None]
    tastes = all_dots(embeddings.individual, vector) + all_dots(embeddings.shared, vector)
    predicted = np.float64(predictor.baselines[item]) + tastes[:, 0]
    chances = ndtr(predicted / max(np.sqrt(predictor.noise), 1e-6))
    cells = np.flatnonzero(ratings.indices == item)
    chances[np.searchsorted(ratings.indptr, cells, "right") - 1] = ratings.data[cells] >= 0
    return np.asarray(chances)
