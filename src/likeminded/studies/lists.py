"""Section 6: how accurate and how diverse the lists of each kind of neighbour are."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata

from likeminded.core import progress
from likeminded.core.arrays import (
    Array,
    Float32,
    Int32,
    Int64,
    Sparse,
    binarize,
    canonical,
    cell_rows,
    filter_cells,
    indicator,
    l2_normalize,
    row_sizes,
    sum_cells,
    with_values,
)
from likeminded.core.kernels.selection import top_k
from likeminded.core.metrics import list_metrics
from likeminded.core.products import paired_dots
from likeminded.core.ranking import Ranked
from likeminded.core.threads import in_threads, spans
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.features import PairFeatures
from likeminded.similarity.hybrid import Hybrid, HybridScorer
from likeminded.similarity.search import NeighbourSearch, SearchIndex
from likeminded.studies import statistics
from likeminded.studies.models import Protocol, Split
from likeminded.studies.statistics import Comparison, Entry, Figure, Omission, Row

# SECTION: Section 6.1: a pool of candidates for each target, and the ways to choose neighbours from it.


@dataclass(frozen=True)
class Pools:
    """Each target's candidates, end to end, as places among the helpers: the users who are still active.

    Each pool is shuffled, so that ties fall at random and not by id.
    """

    batch: UserMatrices
    starts: Int64
    owners: Int32
    places: Int32

    @classmethod
    def draw(cls, batch: UserMatrices, helpers: UserMatrices, size: int, rng: np.random.Generator) -> Self:
        friends = closeness(batch, helpers)
        pools = [
            rng.permutation(np.union1d(statistics.some(len(helpers), size, rng), own))
            for own in np.split(friends.indices, friends.indptr[1:-1])
        ]
        sizes = [len(pool) for pool in pools]
        owners = np.repeat(np.arange(len(batch), dtype=np.int32), sizes)
        return cls(batch, np.cumsum([0, *sizes]), owners, np.concatenate(pools).astype(np.int32))

    def best(self, scores: Array, k: int) -> Ranked:
        """A score of minus infinity is never chosen."""
        cells, starts = top_k(scores.astype(np.float32), self.starts, k)
        return Ranked(starts, self.places[cells], np.ones(len(cells), np.float32))


Strategy: TypeAlias = Callable[[Pools], Array]


def closeness(batch: UserMatrices, helpers: UserMatrices) -> Sparse:
    """(who, helpers): for friends and message partners, one more than their messaging days."""
    return canonical(
        (binarize(canonical(batch.friends + batch.message_counts)) + batch.message_days)[:, helpers.user_rows]
    )


def strategies(
    split: Split, helpers: UserMatrices, models: Mapping[str, tuple[PairFeatures, Hybrid]]
) -> dict[str, Strategy]:
    """Those that the tables allow."""
    found = {profile: _predicted(*model, helpers) for profile, model in models.items()}
    if split.evidence.attributes:
        found["demographics"] = _demographics(split, helpers)
    if split.known.friends.nnz or split.known.message_counts.nnz:
        found["friends"] = lambda pools: _friends(pools, helpers)
    if helpers.past.nnz:
        past = l2_normalize(helpers.past)
        found["past"] = lambda pools: paired_dots(
            l2_normalize(pools.batch.past), past, pools.owners, pools.places
        )
    return found | {"random": lambda pools: np.zeros(len(pools.places))}


def _predicted(features: PairFeatures, hybrid: Hybrid, helpers: UserMatrices) -> Strategy:
    model = HybridScorer.from_model(hybrid, features.chosen)
    search = NeighbourSearch(model, features, SearchIndex.build(model, features, helpers))
    return lambda pools: search.predicted(pools.batch)[pools.owners, pools.places]


def _friends(pools: Pools, helpers: UserMatrices) -> Array:
    scores = closeness(pools.batch, helpers).toarray()[pools.owners, pools.places]
    return np.where(scores > 0, scores, -np.inf)


def _demographics(split: Split, helpers: UserMatrices) -> Strategy:
    """A point for each category in common, and for a number, 1 less the share of users between the two."""
    columns: list[Float32] = [
        attribute.values
        if attribute.categories is not None
        else rankdata(attribute.values, nan_policy="omit") / max(np.isfinite(attribute.values).sum(), 1)
        for attribute in split.evidence.attributes
    ]

    def scores(pools: Pools) -> Array:
        targets, others = pools.batch.user_rows[pools.owners], helpers.user_rows[pools.places]
        return np.asarray(sum(np.fmax(1 - np.abs(values[targets] - values[others]), 0) for values in columns))

    return scores


# SECTION: Section 6: how accurate and how diverse the lists of each kind of neighbour are (fig. 8, 9, table 9).


STRATEGIES = {
    "ptp": "predicted PTP similarity",
    "rtp": "predicted RTP similarity",
    "item": "predicted item similarity",
    "demographics": "demographic likeness",
    "friends": "closeness of friendship",
    "past": "past profile",
    "random": "random choice",
    "popularity": "global popularity",
}
NEIGHBOURS = 15
_NEEDS = {
    "demographics": "A users table would bring neighbours by demographics.",
    "friends": "A friends, follows or messages table would bring closest friends.",
    "past": "Dated events from before the window would bring neighbours by past profile.",
}
_LENGTHS = range(10, 101, 10)
_NEIGHBOUR_COUNTS = (1, 2, 3, 5, 10, 15, 20, 30, 50)
_DIVERSITY_COUNTS = (10, 15)
_CELLS_PER_JOB = 1_000_000


def lists(
    split: Split,
    models: Mapping[str, tuple[PairFeatures, Hybrid]],
    protocol: Protocol,
    rng: np.random.Generator,
    threads: int,
) -> Iterator[Entry]:
    """The targets are test users of the split by user, and the truth is their hidden window."""
    targets = split.hidden[statistics.some(len(split.hidden), protocol.targets, rng)]
    helpers, truth = split.known.take(np.flatnonzero(split.known.active)), split.cohort.batch.recent[targets]
    ways = strategies(split, helpers, models)
    yield from (Omission("lists", reason) for name, reason in _NEEDS.items() if name not in ways)

    def work(job: tuple[slice, np.random.Generator]) -> dict[tuple[str, int], Sparse]:
        span, rng = job
        batch = split.known.take(split.cohort.batch.user_rows[targets[span]])
        longest = np.maximum(row_sizes(truth)[span], _LENGTHS[-1])
        return dict(_ranks(Pools.draw(batch, helpers, protocol.candidates, rng), helpers, ways, longest, rng))

    blocks = spans(len(targets), max(_CELLS_PER_JOB // len(helpers), 1))
    jobs = in_threads(work, zip(blocks, rng.spawn(len(blocks)), strict=True), threads)
    parts = list(progress.track("Making lists", jobs, len(blocks)))
    found = _Lists({key: canonical(sp.vstack([part[key] for part in parts])) for key in parts[0]}, truth)
    rows = list(found.rows([*ways, "popularity"], list(models)))
    yield from rows
    yield from _comparisons(rows)


def _ranks(
    pools: Pools,
    helpers: UserMatrices,
    ways: Mapping[str, Strategy],
    longest: Array,
    rng: np.random.Generator,
) -> Iterator[tuple[tuple[str, int], Sparse]]:
    """(targets, items) ranks for each strategy and number of neighbours. Popularity asks the whole pool."""
    shape = len(pools.batch), len(helpers)

    def most_viewed(owners: Array, places: Array) -> Sparse:
        votes = indicator(owners, places, shape) @ helpers.recent
        ranked = Ranked.from_sparse(
            with_values(votes, votes.data + rng.random(votes.nnz) / 2), int(longest.max())
        )
        return _first(sum_cells(ranked.owners, ranked.rows, ranked.ranks, votes.shape), longest)

    for name, strategy in ways.items():
        best = pools.best(strategy(pools), _NEIGHBOUR_COUNTS[-1])
        for count in _NEIGHBOUR_COUNTS:
            yield (name, count), most_viewed(best.owners[best.ranks <= count], best.rows[best.ranks <= count])
    yield ("popularity", 0), most_viewed(pools.owners, pools.places)


def _first(ranks: Sparse, lengths: Array) -> Sparse:
    return filter_cells(ranks, ranks.data <= lengths[cell_rows(ranks)])


@dataclass(frozen=True)
class _Lists:
    ranks: dict[tuple[str, int], Sparse]
    truth: Sparse

    def rows(self, names: list[str], profiles: list[str]) -> Iterator[Row]:
        for name, length in product(names, _LENGTHS):
            yield Row("accuracy_by_n", (name, length), self._figure(name, NEIGHBOURS, length, "f_measure"))
        for name, count in product(names, _NEIGHBOUR_COUNTS):
            yield Row("accuracy_by_k", (name, count), self._figure(name, count, None, "f_measure"))
        for keys in product(profiles, _DIVERSITY_COUNTS, _LENGTHS):
            yield Row("diversification", keys, self._figure(*keys, "diversification"))

    def _figure(self, name: str, count: int, length: int | None, metric: str) -> Figure:
        """Without a `length`, each list is as long as the truth."""
        users, items = self.truth.shape
        lengths = row_sizes(self.truth) if length is None else np.full(users, length)
        ranks = _first(self.ranks[name, 0 if name == "popularity" else count], lengths)
        return Figure(list_metrics(ranks, self.truth, int(lengths.max()), items)[metric], users, None)


def _comparisons(rows: list[Row]) -> Iterator[Comparison]:
    """Of the mean over list lengths, with 15 neighbours."""

    def mean(frame: str, *keys: object) -> Figure | None:
        figures = [row.figure for row in rows if row.frame == frame and row.keys[:-1] == keys]
        return (
            replace(figures[0], replicates=np.mean([f.replicates for f in figures], axis=0))
            if figures
            else None
        )

    tags = [("ptp", "item"), ("rtp", "item")]
    accuracy = [*((name, "popularity") for name in list(STRATEGIES)[:-1]), *tags, ("ptp", "rtp")]
    for frame, keys, measure, pairs in (
        ("accuracy_by_n", (), "f_measure", accuracy),
        ("diversification", (NEIGHBOURS,), "diversification", [*tags, ("rtp", "ptp")]),
    ):
        for name, rival in pairs:
            if (ours := mean(frame, name, *keys)) and (theirs := mean(frame, rival, *keys)):
                words = STRATEGIES[name], STRATEGIES[rival]
                yield Comparison(
                    "lists", f"{name} against {rival}", None, *words, measure, ours.minus(theirs)
                )
