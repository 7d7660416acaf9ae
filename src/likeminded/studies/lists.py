"""Section 6: how accurate and how diverse the lists of each kind of neighbour are (fig. 8, 9, table 9)."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np
from numpy.random import Generator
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
    from_rows,
    l2_normalize,
    places_in_lists,
    row_sizes,
    stacked,
    starts_of,
)
from likeminded.core.kernels.selection import top_k
from likeminded.core.metrics import list_metrics
from likeminded.core.products import paired_dots
from likeminded.core.ranking import Ranked
from likeminded.core.threads import in_threads, spans
from likeminded.data.evidence import Evidence
from likeminded.data.user_matrices import UserMatrices
from likeminded.evaluation.backtest import Keys, run
from likeminded.similarity.features import PairFeatures
from likeminded.similarity.hybrid import Hybrid, HybridScorer
from likeminded.similarity.search import NeighbourSearch, SearchIndex
from likeminded.studies.models import Experiment, Protocol
from likeminded.studies.statistics import Comparison, Entry, Omission, Row, Statistic, draw_sorted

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

Strategy: TypeAlias = Callable[["Pools"], Array]
"""A way to choose neighbours: it scores every candidate in the pools."""

PairModels: TypeAlias = Mapping[str, tuple[PairFeatures, Hybrid]]
"""By profile, the hybrid regression model of the split by user."""

Ranks: TypeAlias = Mapping[int, Sparse]
"""One strategy's (targets, items) ranks, by the number of neighbours."""


@dataclass(frozen=True)
class Pools:
    """Section 6.1: each target's candidates for neighbour, end to end.

    Each pool is shuffled, so that ties fall at random and not by id.
    """

    targets: UserMatrices
    starts: Int64
    owners: Int32  # For each candidate, their target's place.
    places: Int32  # And their own, among the users who are still active.

    @classmethod
    def draw(cls, targets: UserMatrices, active: UserMatrices, size: int, rng: Generator) -> Self:
        """Give each target `size` random active users, and their own friends."""
        friends = _closeness(targets, active)
        own = np.split(friends.indices, friends.indptr[1:-1])
        drawn = (draw_sorted(len(active), size, rng) for _ in own)
        pools = [rng.permutation(np.r_[a, b[~np.isin(b, a)]]) for a, b in zip(drawn, own, strict=True)]
        sizes = [len(pool) for pool in pools]
        owners = np.repeat(np.arange(len(targets), dtype=np.int32), sizes)
        return cls(targets, np.cumsum([0, *sizes]), owners, np.concatenate(pools).astype(np.int32))

    def best(self, scores: Array, k: int) -> Ranked:
        """Each target's k best candidates. A score of minus infinity is never chosen."""
        cells, starts = top_k(scores.astype(np.float32), self.starts, k)
        return Ranked(starts, self.places[cells], np.ones(len(cells), np.float32))


def lists(
    experiment: Experiment, models: PairModels, protocol: Protocol, rng: Generator, threads: int
) -> Iterator[Entry]:
    """Make and score every strategy's lists, for test users of the split by user.

    The truth is all of a target's hidden window, whether or not they had seen an item before.
    """
    test_users, known = experiment.fold.user_rows, experiment.known
    targets = test_users[draw_sorted(len(test_users), protocol.targets, rng)]
    active, truth = known.take(np.flatnonzero(known.active)), experiment.cohort.all_users.recent[targets]
    allowed, lengths = strategies(experiment, active, models), np.maximum(row_sizes(truth), _LENGTHS[-1])
    yield from (Omission("lists", reason) for name, reason in _NEEDS.items() if name not in allowed)

    def work(job: tuple[slice, Generator]) -> dict[str, Ranks]:
        span, rng = job
        pools = Pools.draw(known.take(targets[span]), active, protocol.candidates, rng)
        return dict(_ranks(pools, active, allowed, lengths[span], rng))

    blocks = spans(len(targets), max(_CELLS_PER_JOB // len(active), 1))
    jobs = in_threads(work, zip(blocks, rng.spawn(len(blocks)), strict=True), threads)
    parts = list(progress.track("Making lists", jobs, len(blocks)))
    methods = {
        name: {count: canonical(stacked([part[name][count] for part in parts])) for count in ranks}
        for name, ranks in parts[0].items()
    }
    by_profile = {name: methods[name] for name in models}
    scores = run(methods, {("accuracy_by_n",): truth}, _accuracy_by_n)
    scores |= run(methods, {("accuracy_by_k",): truth}, _accuracy_by_k)
    scores |= run(by_profile, {("diversification",): truth}, _diversification)
    rows = [Row(frame, (name, *sizes), score) for (frame, name, sizes), score in scores.items()]
    yield from rows
    yield from _comparisons(rows)


def strategies(experiment: Experiment, active: UserMatrices, models: PairModels) -> dict[str, Strategy]:
    """The strategies that the tables allow, by name."""
    found = {profile: _by_prediction(*model, active) for profile, model in models.items()}
    if experiment.evidence.attributes:
        found["demographics"] = _by_demographics(experiment.evidence, active)
    if experiment.known.friends.nnz or experiment.known.message_counts.nnz:
        found["friends"] = partial(_by_closeness, active)
    if active.past.nnz:
        found["past"] = partial(_by_past, l2_normalize(active.past))
    return found | {"random": lambda pools: np.zeros(len(pools.places))}


def _by_prediction(features: PairFeatures, hybrid: Hybrid, active: UserMatrices) -> Strategy:
    model = HybridScorer.from_model(hybrid, features.chosen)
    search = NeighbourSearch(model, features, SearchIndex.build(model, features, active))
    return lambda pools: search.predicted(pools.targets)[pools.owners, pools.places]


def _by_demographics(evidence: Evidence, active: UserMatrices) -> Strategy:
    """A point for each category in common, and for a number, 1 less the share of users between the two."""

    def quantiles(values: Float32) -> Array:
        return np.asarray(rankdata(values, nan_policy="omit") / max(np.isfinite(values).sum(), 1))

    columns = [quantiles(one.values) if one.categories is None else one.values for one in evidence.attributes]

    def scores(pools: Pools) -> Array:
        targets, others = pools.targets.user_rows[pools.owners], active.user_rows[pools.places]
        return np.asarray(sum(np.fmax(1 - np.abs(values[targets] - values[others]), 0) for values in columns))

    return scores


def _by_past(past: Sparse, pools: Pools) -> Array:
    return paired_dots(l2_normalize(pools.targets.past), past, pools.owners, pools.places)


def _by_closeness(active: UserMatrices, pools: Pools) -> Array:
    scores = _closeness(pools.targets, active).toarray()[pools.owners, pools.places]
    return np.where(scores > 0, scores, -np.inf)


def _closeness(targets: UserMatrices, active: UserMatrices) -> Sparse:
    """(targets, active users): for friends and message partners, one more than their messaging days."""
    linked = binarize(canonical(targets.friends + targets.message_counts))
    return canonical((linked + targets.message_days)[:, active.user_rows])


def _ranks(
    pools: Pools, active: UserMatrices, allowed: Mapping[str, Strategy], lengths: Array, rng: Generator
) -> Iterator[tuple[str, Ranks]]:
    """Rank items by how many neighbours viewed them, for each strategy. Popularity counts the whole pool."""

    def most_viewed(sizes: Array, places: Int32) -> Sparse:
        counts = from_rows(starts_of(sizes), places, np.ones(len(places)), len(active)) @ active.recent
        untied = counts.data + rng.random(counts.nnz, np.float32) / 2
        cells, starts = top_k(untied, counts.indptr.astype(np.int64), int(lengths.max()))
        ranks = places_in_lists(np.diff(starts)) + 1
        return _first(from_rows(starts, counts.indices[cells], ranks, counts.shape[1]), lengths)

    for name, strategy in allowed.items():
        best = pools.best(strategy(pools), _NEIGHBOUR_COUNTS[-1])
        sizes, ranks = best.sizes, best.ranks
        yield name, {k: most_viewed(np.minimum(sizes, k), best.rows[ranks <= k]) for k in _NEIGHBOUR_COUNTS}
    yield "popularity", dict.fromkeys(_NEIGHBOUR_COUNTS, most_viewed(np.diff(pools.starts), pools.places))


def _first(ranks: Sparse, lengths: Array) -> Sparse:
    """Each target's list, cut to its length."""
    return filter_cells(ranks, ranks.data <= lengths[cell_rows(ranks)])


def _accuracy_by_n(ranks: Ranks, truth: Sparse) -> dict[Keys, Statistic]:
    return {(n,): _score(ranks[NEIGHBOURS], truth, n, "f_measure") for n in _LENGTHS}


def _accuracy_by_k(ranks: Ranks, truth: Sparse) -> dict[Keys, Statistic]:
    return {(k,): _score(ranks[k], truth, row_sizes(truth), "f_measure") for k in _NEIGHBOUR_COUNTS}


def _diversification(ranks: Ranks, truth: Sparse) -> dict[Keys, Statistic]:
    return {
        (k, n): _score(ranks[k], truth, n, "diversification") for k in _DIVERSITY_COUNTS for n in _LENGTHS
    }


def _score(ranks: Sparse, truth: Sparse, length: int | Array, metric: str) -> Statistic:
    """One metric of the lists, cut to one length or to a length for each target."""
    users, items = truth.shape
    metrics = list_metrics(_first(ranks, np.full(users, length)), truth, int(np.max(length)), items)
    return Statistic(metrics[metric], users=users)


def _comparisons(rows: list[Row]) -> Iterator[Comparison]:
    """Compare strategies by their mean over list lengths, with `NEIGHBOURS` neighbours."""

    def mean(frame: str, *keys: object) -> Statistic | None:
        found = [row.statistic for row in rows if row.frame == frame and row.keys[:-1] == keys]
        return replace(found[0], replicates=np.mean([s.replicates for s in found], axis=0)) if found else None

    tags = [("ptp", "item"), ("rtp", "item")]
    accuracy = [*((name, "popularity") for name in list(STRATEGIES)[:-1]), *tags, ("ptp", "rtp")]
    for frame, keys, measure, pairs in (
        ("accuracy_by_n", (), "f_measure", accuracy),
        ("diversification", (NEIGHBOURS,), "diversification", [*tags, ("rtp", "ptp")]),
    ):
        for name, rival in pairs:
            if (ours := mean(frame, name, *keys)) and (theirs := mean(frame, rival, *keys)):
                words, lead = (STRATEGIES[name], STRATEGIES[rival]), ours.minus(theirs)
                yield Comparison("lists", f"{name} against {rival}", None, *words, measure, lead)
