"""Section 6.1: a pool of candidates for each target, and the ways to choose neighbours from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy.stats import rankdata

from likeminded.arrays import Array, Float32, Int32, Int64, Sparse, ones, tidy, unit_rows
from likeminded.data.snapshot import Snapshot
from likeminded.kernels.top_k import top_k
from likeminded.products import paired_dots
from likeminded.ranking import Ranked
from likeminded.similarity.features import Features
from likeminded.similarity.hybrid import Hybrid, HybridScorer
from likeminded.similarity.index import SearchIndex
from likeminded.similarity.search import Search
from likeminded.studying import draws
from likeminded.studying.exams import Split


@dataclass(frozen=True)
class Pools:
    """Each target's candidates, end to end, as places among the helpers: the users who are still active.

    Each pool is shuffled, so that ties fall at random and not by id.
    """

    who: Snapshot
    starts: Int64
    owners: Int32
    places: Int32

    @classmethod
    def draw(cls, who: Snapshot, helpers: Snapshot, size: int, rng: np.random.Generator) -> Self:
        friends = closeness(who, helpers)
        pools = [
            rng.permutation(np.union1d(draws.some(len(helpers), size, rng), own))
            for own in np.split(friends.indices, friends.indptr[1:-1])
        ]
        sizes = [len(pool) for pool in pools]
        owners = np.repeat(np.arange(len(who), dtype=np.int32), sizes)
        return cls(who, np.cumsum([0, *sizes]), owners, np.concatenate(pools).astype(np.int32))

    def best(self, scores: Array, k: int) -> Ranked:
        """A score of minus infinity is never chosen."""
        cells, starts = top_k(scores.astype(np.float32), self.starts, k)
        return Ranked(starts, self.places[cells], np.ones(len(cells), np.float32))


Strategy: TypeAlias = Callable[[Pools], Array]


def closeness(who: Snapshot, helpers: Snapshot) -> Sparse:
    """(who, helpers): for friends and message partners, one more than their messaging days."""
    return tidy((ones(tidy(who.friends + who.message_counts)) + who.message_days)[:, helpers.user_rows])


def strategies(
    split: Split, helpers: Snapshot, models: Mapping[str, tuple[Features, Hybrid]]
) -> dict[str, Strategy]:
    """Those that the tables allow."""
    found = {profile: _predicted(*model, helpers) for profile, model in models.items()}
    if split.evidence.attributes:
        found["demographics"] = _demographics(split, helpers)
    if split.known.friends.nnz or split.known.message_counts.nnz:
        found["friends"] = lambda pools: _friends(pools, helpers)
    if helpers.past.nnz:
        past = unit_rows(helpers.past)
        found["past"] = lambda pools: paired_dots(unit_rows(pools.who.past), past, pools.owners, pools.places)
    return found | {"random": lambda pools: np.zeros(len(pools.places))}


def _predicted(features: Features, hybrid: Hybrid, helpers: Snapshot) -> Strategy:
    model = HybridScorer.of(hybrid, features.chosen)
    search = Search(model, features, SearchIndex.of(model, features, helpers))
    return lambda pools: search.predicted(pools.who)[pools.owners, pools.places]


def _friends(pools: Pools, helpers: Snapshot) -> Array:
    scores = closeness(pools.who, helpers).toarray()[pools.owners, pools.places]
    return np.where(scores > 0, scores, -np.inf)


def _demographics(split: Split, helpers: Snapshot) -> Strategy:
    """A point for each category in common, and for a number, 1 less the share of users between the two."""
    columns: list[Float32] = [
        attribute.values
        if attribute.categories is not None
        else rankdata(attribute.values, nan_policy="omit") / max(np.isfinite(attribute.values).sum(), 1)
        for attribute in split.evidence.attributes
    ]

    def scores(pools: Pools) -> Array:
        targets, others = pools.who.user_rows[pools.owners], helpers.user_rows[pools.places]
        return np.asarray(sum(np.fmax(1 - np.abs(values[targets] - values[others]), 0) for values in columns))

    return scores
