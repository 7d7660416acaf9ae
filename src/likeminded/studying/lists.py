"""Section 6: how accurate and how diverse the lists of each kind of neighbour are (fig. 8, 9, table 9)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import scipy.sparse as sp

from likeminded import progress
from likeminded.arrays import Array, Sparse, cell_rows, kept, marked, row_sizes, summed, tidy, with_values
from likeminded.data.snapshot import Snapshot
from likeminded.kernels.threads import in_threads, spans
from likeminded.ranking import Ranked
from likeminded.similarity.features import Features
from likeminded.similarity.hybrid import Hybrid
from likeminded.studying import draws
from likeminded.studying.entries import Comparison, Entry, Figure, Omission, Row
from likeminded.studying.exams import Split
from likeminded.studying.neighbours import Pools, Strategy, strategies
from likeminded.studying.protocol import Protocol
from likeminded.validation.lists import list_metrics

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
    models: Mapping[str, tuple[Features, Hybrid]],
    protocol: Protocol,
    rng: np.random.Generator,
    threads: int,
) -> Iterator[Entry]:
    """The targets are test users of the split by user, and the truth is their hidden window."""
    targets = split.hidden[draws.some(len(split.hidden), protocol.targets, rng)]
    helpers, truth = split.known.take(np.flatnonzero(split.known.active)), split.cohort.who.recent[targets]
    ways = strategies(split, helpers, models)
    yield from (Omission("lists", reason) for name, reason in _NEEDS.items() if name not in ways)

    def work(job: tuple[slice, np.random.Generator]) -> dict[tuple[str, int], Sparse]:
        span, rng = job
        who = split.known.take(split.cohort.who.user_rows[targets[span]])
        longest = np.maximum(row_sizes(truth)[span], _LENGTHS[-1])
        return dict(_ranks(Pools.draw(who, helpers, protocol.candidates, rng), helpers, ways, longest, rng))

    blocks = spans(len(targets), max(_CELLS_PER_JOB // len(helpers), 1))
    jobs = in_threads(work, zip(blocks, rng.spawn(len(blocks)), strict=True), threads)
    parts = list(progress.track("Making lists", jobs, len(blocks)))
    found = _Lists({key: tidy(sp.vstack([part[key] for part in parts])) for key in parts[0]}, truth)
    rows = list(found.rows([*ways, "popularity"], list(models)))
    yield from rows
    yield from _comparisons(rows)


def _ranks(
    pools: Pools, helpers: Snapshot, ways: Mapping[str, Strategy], longest: Array, rng: np.random.Generator
) -> Iterator[tuple[tuple[str, int], Sparse]]:
    """(targets, items) ranks for each strategy and number of neighbours. Popularity asks the whole pool."""
    shape = len(pools.who), len(helpers)

    def most_viewed(owners: Array, places: Array) -> Sparse:
        votes = marked(owners, places, shape) @ helpers.recent
        ranked = Ranked.of_sparse(
            with_values(votes, votes.data + rng.random(votes.nnz) / 2), int(longest.max())
        )
        return _first(summed(ranked.owners, ranked.rows, ranked.ranks, votes.shape), longest)

    for name, strategy in ways.items():
        best = pools.best(strategy(pools), _NEIGHBOUR_COUNTS[-1])
        for count in _NEIGHBOUR_COUNTS:
            yield (name, count), most_viewed(best.owners[best.ranks <= count], best.rows[best.ranks <= count])
    yield ("popularity", 0), most_viewed(pools.owners, pools.places)


def _first(ranks: Sparse, lengths: Array) -> Sparse:
    return kept(ranks, ranks.data <= lengths[cell_rows(ranks)])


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
