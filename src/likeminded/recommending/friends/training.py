"""Learn whom users befriend, in worlds with some links hidden. Only fitting imports this module."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from likeminded import progress
from likeminded.arrays import (
    Bool,
    Float32,
    Int32,
    Sparse,
    cell_rows,
    kept,
    row_sizes,
    row_sums,
    take_rows,
    tidy,
)
from likeminded.data.evidence import Evidence, Relation
from likeminded.data.periods import Periods
from likeminded.data.snapshot import Snapshot, as_matrix
from likeminded.kernels.threads import spans
from likeminded.kernels.workspace import spread
from likeminded.products import values_at
from likeminded.recommending.friends.directory import Directory
from likeminded.recommending.friends.ranker import FriendRanker, mix
from likeminded.recommending.friends.ties import Ties, signal_names
from likeminded.similarity.profiles import Profiler
from likeminded.trees.boosting import Examples, as_forest, boost, no_trees

TREES = {
    "objective": "lambdarank",
    "lambdarank_truncation_level": 15,
    "num_iterations": 80,
    "num_leaves": 16,
    "learning_rate": 0.08,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.5,
    "max_bin": 63,
}
_HIDDEN_SHARE = 0.1
_MOST_WORLDS = 5
_ENOUGH_USERS = 5000
_STRANGERS = 0.1
"""The share of users who lose all their links, so that there are always some with none."""

_ADMIRED = 30
_WRONG_GUESSES_KEPT = 0.25
_FEWEST_LISTS = 100
_USERS_AT_ONCE = 256


@dataclass(frozen=True)
class _World:
    evidence: Evidence
    periods: Periods
    wanted: Sparse  # (users, users)
    barred: Sparse  # Links that a stranger had before, which are neither right nor wrong.
    user_rows: Int32


def fit_friend_ranker(
    evidence: Evidence, periods: Periods, profile: str, seed: int, threads: int
) -> FriendRanker:
    rng, (names, rising) = np.random.default_rng(seed), signal_names(evidence)
    numeric, parts = np.zeros(len(names), np.int32), []
    progress.report("Learning friendships", 0, 1)
    for world in _worlds(evidence, periods, rng):
        parts += _lists(world, profile, names, rng)
    ranker = FriendRanker(names, no_trees(numeric))
    if sum(len(sizes) for _, _, sizes in parts) >= _FEWEST_LISTS:
        values, labels, sizes = map(np.concatenate, zip(*parts, strict=True))
        settings = {**TREES, "monotone_constraints": rising, "seed": seed, "num_threads": threads}
        start = mix(dict(zip(names, values.T, strict=True)))
        booster = boost(
            Examples(values, labels, np.ones(len(labels))), numeric, settings, group=sizes, init_score=start
        )
        ranker = FriendRanker(names, as_forest(booster, numeric))
    progress.report("Learning friendships", 1, 1)
    return ranker


def _worlds(evidence: Evidence, periods: Periods, rng: np.random.Generator) -> Iterator[_World]:
    """Dated links are hidden from the latest back, with all else from their time on; others at random."""
    links = {name: table for name in ("friends", "follows") if (table := evidence.tables.get(name))}
    times = [table.time for table in links.values() if table.time is not None]
    shares = 1 - _HIDDEN_SHARE * np.arange(_MOST_WORLDS + 1)
    ends = np.quantile(np.concatenate(times), shares, method="lower") if sum(map(len, times)) else shares[:1]
    dated, count = len(set(ends)) > _MOST_WORLDS, 0
    folds = {name: rng.integers(round(1 / _HIDDEN_SHARE), size=len(t.left)) for name, t in links.items()}
    for number in range(_MOST_WORLDS):
        if dated:
            cut = int(ends[number + 1]) + 1
            world, then = (
                evidence.before(cut),
                periods if periods.as_of is None else replace(periods, as_of=cut),
            )
            wanted = _links(evidence.before(int(ends[number]) + 1))
        else:
            hidden = {name: table.where(folds[name] != number) for name, table in links.items()}
            world, then, wanted = evidence.with_parts(hidden), periods, _links(evidence)
        had = _links(world)
        wanted = kept(wanted, values_at(had, wanted) == 0)
        users = np.sort(rng.permutation(np.flatnonzero(row_sizes(wanted)))[:_ENOUGH_USERS]).astype(np.int32)
        if count >= _ENOUGH_USERS or not len(users):
            return
        count += len(users)
        strangers = np.zeros(len(evidence.users), bool)
        strangers[users[rng.random(len(users)) < _STRANGERS]] = True
        cut_off = {name: _apart(world.tables[name], strangers) for name in links}
        yield _World(world.with_parts(cut_off), then, wanted, had, users)


def _links(evidence: Evidence) -> Sparse:
    shape, friends = (len(evidence.users),) * 2, evidence.friends
    return tidy(as_matrix(friends and friends.both_ways(), *shape) + as_matrix(evidence.follows, *shape))


def _apart(links: Relation, strangers: Bool) -> Relation:
    return links.where(~(strangers[links.left] | strangers[links.right]))


def _lists(
    world: _World, profile: str, names: tuple[str, ...], rng: np.random.Generator
) -> list[tuple[Float32, Bool, Int32]]:
    """Signals, labels and lengths of the lists that hold a right answer."""
    everyone = Snapshot.of(world.evidence, world.periods)
    directory = Directory.of(world.evidence, everyone)
    profiler = Profiler.of(world.evidence, profile, everyone.recent)

    def labelled(job: tuple[slice, np.random.Generator]) -> tuple[Float32, Bool, Int32]:
        rows = world.user_rows[job[0]]
        ties = Ties.of(directory, world.evidence, everyone, profiler, everyone.take(rows))
        cells, wanted = ties.candidates(_ADMIRED), take_rows(world.wanted, rows)
        right, fair = values_at(wanted, cells) > 0, values_at(take_rows(world.barred, rows), cells) == 0
        useful = row_sums(cells, right) > 0
        drawn = right | (fair & (job[1].random(cells.nnz) < _WRONG_GUESSES_KEPT))
        cells = kept(cells, drawn & useful[cell_rows(cells)])
        signals = ties.signals(cells)
        values = np.column_stack([signals[name] for name in names])
        return values, values_at(wanted, cells) > 0, row_sizes(cells)[useful]

    jobs = spans(len(world.user_rows), _USERS_AT_ONCE)
    return spread(labelled, zip(jobs, rng.spawn(len(jobs)), strict=True))
