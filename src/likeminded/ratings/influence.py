"""Who can spread an item, and which items divide people."""

import heapq
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from likeminded.core.arrays import Array, Float64, Int32, Sparse, row_sizes, row_sums
from likeminded.core.ranking import Ranked, rounded
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.predictions import highest

# SECTION: The seed users whose followers hold the most of an item's likely adopters.


@dataclass(frozen=True)
class Seeds:
    rows: Int32
    gains: Float64  # What each adds to those before them.

    @classmethod
    def covering(cls, followers: Sparse, worths: Float64, k: int) -> Self:
        """Greedily, up to k users whose followers are worth most, each follower counting once.

        A gain can only fall as seeds are added, so one is worked out again only when it comes to the top.
        Of equal gains, the lower row wins.
        """
        worths, rows, gains = worths.copy(), list[int](), list[float]()
        firsts = row_sums(followers, worths[followers.indices]).astype(np.float32)
        heap = [(-gain, row, 0) for row, gain in enumerate(firsts.tolist()) if gain > 0]
        heapq.heapify(heap)
        while heap and len(rows) < k:
            loss, row, seeds_then = heapq.heappop(heap)
            theirs = followers.indices[followers.indptr[row] : followers.indptr[row + 1]]
            if seeds_then == len(rows):
                rows.append(row)
                gains.append(-loss)
                worths[theirs] = 0
            elif (gain := float(np.float32(worths[theirs].sum()))) > 0:
                heapq.heappush(heap, (-gain, row, len(rows)))
        return cls(np.array(rows, np.int32), np.array(gains, np.float64))


def adoption_chances(fitted: RatingsState, item: int | None) -> Float64:
    return fitted.parameters.adoption.chances(fitted.past, item)


def item_vector(fitted: RatingsState, item: int | None) -> Array:
    """The item's v for φ and η. Without an item, the mean over all ratings."""
    vectors, counts = fitted.parameters.profiles.items, fitted.cache.items.counts
    return np.asarray(
        np.einsum("i,ij", counts / max(counts.sum(), 1), vectors[:-1]) if item is None else vectors[item]
    )


def influencers(fitted: RatingsState, item: int | None, k: int) -> pl.DataFrame:
    followers, equations = fitted.cache.all_users.followers, fitted.equations
    seeds = Seeds.covering(followers, adoption_chances(fitted, item), k)
    asked = seeds.rows, item_vector(fitted, item), fitted.parameters.scale
    return pl.DataFrame(
        {
            "rank": np.arange(1, len(seeds.rows) + 1),
            "user_id": fitted.evidence.users.texts(seeds.rows),
            "score": rounded(seeds.gains),
            "reach": rounded(seeds.gains.cumsum()),
            "followers": row_sizes(followers)[seeds.rows].astype(np.int64),
            "phi": rounded(equations.phi.of(*asked)),
            "eta": rounded(equations.eta.of(*asked)),
        }
    )


# SECTION: The items whose ratings disagree most, and the users who like each more than others do.


def controversial(fitted: RatingsState, k: int, fans: int, fewest_ratings: int) -> pl.DataFrame:
    """A row for each fan of each item. Only users with ratings can be fans."""
    parameters, spreads, scale = fitted.parameters, fitted.cache.items, fitted.parameters.scale
    variances = spreads.variances(spreads.pooled).astype(np.float32)
    able = (spreads.counts >= fewest_ratings) & (spreads.squares > 0)
    divisive = Ranked.from_dense(np.where(able, variances, np.float32(-np.inf))[None], k)
    raters = np.flatnonzero(row_sizes(fitted.cache.all_users.ratings))
    liking = highest(
        parameters.predictor.items[divisive.rows], fitted.cache.tastes.whole[raters].T.copy(), fans
    )
    items, users = divisive.rows[liking.owners], raters[liking.rows]
    return pl.DataFrame(
        {
            "rank": divisive.ranks[liking.owners],
            "item_id": fitted.evidence.items.texts(items),
            "ratings": spreads.counts[items].astype(np.int64),
            "mean": scale.ratings(spreads.means[items]),
            "spread": scale.points(np.sqrt(variances[items])),
            "fan_rank": liking.ranks,
            "user_id": fitted.evidence.users.texts(users),
            "liking": scale.points(liking.scores),
            "theta": rounded(fitted.equations.theta.of(users, parameters.profiles.items[items], scale)),
        }
    )
