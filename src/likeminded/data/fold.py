"""Folds: the data with some of it hidden, so that a model can be trained or tested on finding it.

All hiding is done here. Features must then be computed from the fold's training evidence alone. Taking only a
user's own row out of a count would leak the label: the count would be one lower exactly where they saw the item.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add

import numpy as np
from numpy.random import Generator

from likeminded.core.arrays import Bool, Int32, Int64, Sparse, canonical, filter_cells, row_sizes, take_rows
from likeminded.core.products import values_at
from likeminded.data.evidence import SIDES, CodedTable, Evidence
from likeminded.data.periods import Periods
from likeminded.data.user_matrices import UserMatrices, as_matrix

_LINK_TABLES = ("friends", "follows")


@dataclass(frozen=True)
class Fold:
    """Training evidence, target users, and the truth about them. Ids keep their row numbers."""

    whole: Evidence
    whole_periods: Periods
    user_rows: Int32
    """The targets."""

    hidden: Mapping[str, Bool] = field(default_factory=dict)
    """By table, the rows that are taken out."""

    cut: int | None = None
    """Every dated row from this instant on is taken out too."""

    positives: Mapping[str, Bool] = field(default_factory=dict)
    """By table, those of the rows taken out that a model should find: of events, or of links."""

    @property
    def periods(self) -> Periods:
        """Those of the training evidence."""
        periods = self.whole_periods
        return periods if self.cut is None or periods.as_of is None else replace(periods, as_of=self.cut)

    def training_evidence(self) -> Evidence:
        tables = self.whole.tables
        rest = self.whole.with_parts({name: tables[name].where(~rows) for name, rows in self.hidden.items()})
        return rest if self.cut is None else rest.before(self.cut)

    def without_activity(self) -> Evidence:
        """Only what no fold hides: ids, titles, tags and attributes. Unlike the training evidence, it is no copy."""
        of_users = (name for name, sides in SIDES.items() if "users" in sides)
        return self.whole.with_parts(dict.fromkeys(of_users) | {"events": CodedTable.empty()})

    def user_matrices(self, of_whole: UserMatrices | None = None) -> UserMatrices:
        """All users' rows in the training evidence. `of_whole` saves work where only events are hidden."""
        if of_whole is not None and self.cut is None and self.hidden.keys() == {"events"}:
            return of_whole.with_events(self.training_evidence().events, self.periods)
        return UserMatrices.build(self.training_evidence(), self.periods)

    def truth(self) -> tuple[Sparse, Sparse]:
        """What each target should be found to have, and what they already had.

        Returns:
            Two (targets, items) or (targets, all users) matrices with no cell in common. A guess in the second
            is neither right nor wrong, even where the fold hides it to make the target a newcomer.
        """
        earlier = {name: ~rows & self._before_cut(name) for name, rows in self.positives.items()}
        later, known = self._cells(self.positives), self._cells(earlier)
        return filter_cells(later, values_at(known, later) == 0), known

    def _before_cut(self, name: str) -> Bool:
        table = self.whole.tables[name]
        return (
            np.ones(len(table.left), bool)
            if self.cut is None or table.time is None
            else table.time < self.cut
        )

    def _cells(self, rows: Mapping[str, Bool]) -> Sparse:
        whole, matrices = self.whole, []
        for name, chosen in rows.items():
            table, width = whole.tables[name].where(chosen), len(getattr(whole, SIDES[name][1]))
            matrices.append(
                as_matrix(table.both_ways() if name == "friends" else table, len(whole.users), width)
            )
        return take_rows(canonical(reduce(add, matrices)), self.user_rows)


def split_users(user_rows: Int32, count: int, most_users: int, rng: Generator) -> list[Int32]:
    """Up to `count` disjoint, sorted, non-empty random groups, of at most `most_users` users in all."""
    chosen = rng.permutation(user_rows)[:most_users]
    return [np.sort(chosen[fold::count]) for fold in range(min(count, len(chosen)))]


def inactive_fold(evidence: Evidence, periods: Periods, user_rows: Int32) -> Fold:
    """The fold in which these users did nothing in the window.

    Hiding only their own profiles would not do: their events also count in every tag's popularity, in their
    groups' taste, and in their friends' circles.
    """
    events = evidence.events
    recent = {"events": periods.in_window(events.time, len(events.left)) & np.isin(events.left, user_rows)}
    return Fold(evidence, periods, user_rows, hidden=recent, positives=recent)


@dataclass(frozen=True)
class EventFolds:
    """Folds that hide events, for training the item ranker: cuts in time, or else folds of users."""

    most_cuts: int = 12
    cut_step: float = 0.04
    """The share of all events between one cut and the next."""

    horizon: float = 0.05
    """The share of all events after a cut that is to be found."""

    users_on_cuts: int = 6000
    newcomer_share: float = 0.1
    """Of the targets at a cut, those who also lose their history, so that there are always newcomers."""

    most_user_folds: int = 8
    users_per_kind: int = 2500
    """Targets without history, and as many with a part of it, over all folds of users."""

    missed_share: float = 0.04
    """The share of all users whose history a fold may hide without changing much."""

    telling_length: int = 10
    """A list with one right answer teaches little, so histories of this length are hidden first."""

    def split(
        self, evidence: Evidence, periods: Periods, all_users: UserMatrices, rng: Generator
    ) -> list[Fold]:
        by_time = list(self._by_time(evidence, periods, all_users.clock, rng))
        return by_time or list(self._by_users(evidence, periods, row_sizes(all_users.seen), rng))

    def _by_time(self, evidence: Evidence, periods: Periods, clock: Int64, rng: Generator) -> Iterator[Fold]:
        events, count = evidence.events, 0
        if events.time is None:
            return
        for number in range(self.most_cuts):
            share = 1 - self.horizon - number * self.cut_step
            cut, end = np.quantile(clock, [share, share + self.horizon], method="nearest").tolist()
            if count >= self.users_on_cuts or cut == clock[0]:
                return
            positives = (events.time >= cut) & (events.time <= end)
            targets = np.sort(rng.permutation(np.unique(events.left[positives]))[: self.users_on_cuts // 3])
            newcomers = targets[rng.random(len(targets)) < self.newcomer_share]
            count += len(targets)
            hidden = {"events": np.isin(events.left, newcomers)}
            yield Fold(evidence, periods, targets, hidden=hidden, cut=cut, positives={"events": positives})

    def _by_users(
        self, evidence: Evidence, periods: Periods, lengths: Int32, rng: Generator
    ) -> Iterator[Fold]:
        events, per_kind = evidence.events, self.users_per_kind
        order = np.argsort(-np.minimum(lengths, self.telling_length) * rng.uniform(0.5, 1, len(lengths)))
        able = order[lengths[order] > 0][: 3 * per_kind].astype(np.int32)
        needed = np.ceil(per_kind / self.missed_share / np.count_nonzero(lengths))
        count = int(np.clip(needed, 2, self.most_user_folds))
        _, cells = np.unique(events.left.astype(np.int64) << 32 | events.right, return_inverse=True)
        for newcomers in split_users(able, count, per_kind, rng):
            others = np.setdiff1d(able, newcomers)
            regulars = rng.permutation(others)[: min(len(others) // 2, per_kind // count)]
            lost_share = np.zeros(len(lengths))
            lost_share[newcomers] = 1
            lost_share[regulars] = rng.choice([0.2, 0.2, 0.2, 0.2, 0.2, 0.5, 0.9], len(regulars))
            hidden = {"events": rng.random(cells.max() + 1)[cells] < lost_share[events.left]}
            yield Fold(evidence, periods, np.union1d(newcomers, regulars), hidden=hidden, positives=hidden)


@dataclass(frozen=True)
class LinkFolds:
    """Folds that hide friendships and follows, for training the friend ranker.

    Dated links are hidden from the latest back, with all else from their time on. Others are hidden at random.
    """

    hidden_share: float = 0.1
    most_folds: int = 5
    enough_users: int = 5000
    newcomer_share: float = 0.1
    """Of the targets, those who lose all their links, so that there are always some with none."""

    def split(self, evidence: Evidence, periods: Periods, rng: Generator) -> Iterator[Fold]:
        count = 0
        for fold in self._of_all_users(evidence, periods, rng):
            able = np.flatnonzero(row_sizes(fold.truth()[0])).astype(np.int32)
            targets = np.sort(rng.permutation(able)[: self.enough_users])
            if count >= self.enough_users or not len(targets):
                return
            count += len(targets)
            newcomers = targets[rng.random(len(targets)) < self.newcomer_share]
            hidden = {
                name: rows | np.isin(table.left, newcomers) | np.isin(table.right, newcomers)
                for name, rows in fold.positives.items()
                for table in [evidence.tables[name]]
            }
            yield replace(fold, user_rows=targets, hidden=hidden)

    def _of_all_users(self, evidence: Evidence, periods: Periods, rng: Generator) -> Iterator[Fold]:
        links = {name: table for name, table in evidence.tables.items() if name in _LINK_TABLES}
        times = np.concatenate(
            [np.empty(0, np.int64), *(t.time for t in links.values() if t.time is not None)]
        )
        shares = 1 - self.hidden_share * np.arange(self.most_folds + 1)
        ends = np.quantile(times, shares, method="lower") if len(times) else shares[:1]
        lots = {
            name: rng.integers(round(1 / self.hidden_share), size=len(t.left)) for name, t in links.items()
        }
        whole = Fold(evidence, periods, np.arange(len(evidence.users), dtype=np.int32))
        for number in range(self.most_folds if links else 0):
            if len(set(ends)) > self.most_folds:
                fold, later = (replace(whole, cut=int(ends[at]) + 1) for at in (number + 1, number))
                yield replace(fold, positives={n: later._before_cut(n) & ~fold._before_cut(n) for n in links})
            else:
                yield replace(whole, positives={name: lots[name] == number for name in links})
