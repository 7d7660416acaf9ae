"""The seed users whose followers hold the most of an item's likely adopters."""

import heapq
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from likeminded.arrays import Array, Float64, Int32, Sparse, row_sizes, row_sums
from likeminded.ranking import figures
from likeminded.ratings.fitted import Fitted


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


def adoption_chances(fitted: Fitted, item: int | None) -> Float64:
    return fitted.parameters.adoption.chances(fitted.past, item)


def item_vector(fitted: Fitted, item: int | None) -> Array:
    """The item's v for φ and η. Without an item, the mean over all ratings."""
    vectors, counts = fitted.parameters.profiles.items, fitted.derived.items.counts
    return np.asarray(
        np.einsum("i,ij", counts / max(counts.sum(), 1), vectors[:-1]) if item is None else vectors[item]
    )


def influencers(fitted: Fitted, item: int | None, k: int) -> pl.DataFrame:
    followers, equations = fitted.derived.everyone.followers, fitted.equations
    seeds = Seeds.covering(followers, adoption_chances(fitted, item), k)
    asked = seeds.rows, item_vector(fitted, item), fitted.parameters.scale
    return pl.DataFrame(
        {
            "rank": np.arange(1, len(seeds.rows) + 1),
            "user_id": fitted.evidence.users.texts(seeds.rows),
            "score": figures(seeds.gains),
            "reach": figures(seeds.gains.cumsum()),
            "followers": row_sizes(followers)[seeds.rows].astype(np.int64),
            "phi": figures(equations.phi.of(*asked)),
            "eta": figures(equations.eta.of(*asked)),
        }
    )
