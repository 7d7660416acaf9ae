"""Worlds with some events hidden, in which the ranker can be told what users went on to see.

Every signal is computed from the world alone. Taking just a user's own row out of a count would leak the
label: the count would be one lower exactly where the user saw the item.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from likeminded.arrays import Bool, Int32, Sparse, marked, row_sizes
from likeminded.data.evidence import Evidence, Relation
from likeminded.data.periods import Periods
from likeminded.data.snapshot import Snapshot
from likeminded.validation.splits import user_folds

_FOLDS = 8
_USERS_PER_KIND = 2500
_MISSED_SHARE = 0.04
_TELLING_LENGTH = 10
_CUTS = 12
_CUT_STEP = 0.04
_HORIZON = 0.05
_USERS_ON_CUTS = 6000
_FORGOTTEN_SHARE = 0.1


@dataclass(frozen=True)
class Rehearsal:
    """Events marked `hidden` are taken out of the evidence, and those marked `wanted` are to be found."""

    user_rows: Int32
    hidden: Bool
    wanted: Bool
    cut: int | None = None

    def world(self, evidence: Evidence, periods: Periods) -> tuple[Snapshot, Sparse, Sparse]:
        """The world; what its targets went on to see; and what they had seen, which is no wrong guess."""
        events, shape = evidence.events, (len(evidence.users), len(evidence.items))
        world, before = replace(evidence, events=events.where(~self.hidden)), ~self.wanted
        if self.cut is not None and events.time is not None:
            world, periods, before = (
                world.before(self.cut),
                replace(periods, as_of=self.cut),
                events.time < self.cut,
            )
        wanted, seen = (
            marked(events.left[rows], events.right[rows], shape) for rows in (self.wanted, before)
        )
        return Snapshot.of(world, periods), wanted[self.user_rows], seen[self.user_rows]


def rehearsals(evidence: Evidence, everyone: Snapshot, rng: np.random.Generator) -> list[Rehearsal]:
    """Cuts in time where events are dated, and otherwise folds of users."""
    on_cuts = list(_time_cuts(evidence.events, everyone, rng))
    return on_cuts or list(_user_folds(evidence.events, everyone, rng))


def _time_cuts(events: Relation, everyone: Snapshot, rng: np.random.Generator) -> Iterator[Rehearsal]:
    """Going back from the end. Some targets also lose their history, so that there are always newcomers."""
    if events.time is None:
        return
    clock, count = everyone.clock, 0
    for number in range(_CUTS):
        share = 1 - _HORIZON - number * _CUT_STEP
        cut, end = np.quantile(clock, [share, share + _HORIZON], method="nearest").tolist()
        if count >= _USERS_ON_CUTS or cut == clock[0]:
            return
        wanted = (events.time >= cut) & (events.time <= end)
        users = np.sort(rng.permutation(np.unique(events.left[wanted]))[: _USERS_ON_CUTS // 3])
        forgotten = users[rng.random(len(users)) < _FORGOTTEN_SHARE]
        count += len(users)
        yield Rehearsal(users, np.isin(events.left, forgotten), wanted, cut)


def _user_folds(events: Relation, everyone: Snapshot, rng: np.random.Generator) -> Iterator[Rehearsal]:
    """In each fold some users lose all of their history, and others a part."""
    lengths = row_sizes(everyone.seen)
    # A list with one right answer teaches little, so where users are plentiful, longer histories go first.
    order = np.argsort(-np.minimum(lengths, _TELLING_LENGTH) * rng.uniform(0.5, 1, len(lengths)))
    able = order[lengths[order] > 0][: 3 * _USERS_PER_KIND].astype(np.int32)
    # A large platform hardly misses a few thousand users, so it needs fewer folds.
    count = int(np.clip(np.ceil(_USERS_PER_KIND / _MISSED_SHARE / np.count_nonzero(lengths)), 2, _FOLDS))
    _, cells = np.unique(events.left.astype(np.int64) << 32 | events.right, return_inverse=True)
    for fold in user_folds(able, count, _USERS_PER_KIND, rng):
        others = np.setdiff1d(able, fold)
        partly = rng.permutation(others)[: min(len(others) // 2, _USERS_PER_KIND // count)]
        lost = np.zeros(len(everyone))
        lost[fold], lost[partly] = 1, rng.choice([0.2, 0.2, 0.2, 0.2, 0.2, 0.5, 0.9], len(partly))
        hidden = rng.random(cells.max() + 1)[cells] < lost[events.left]
        yield Rehearsal(np.union1d(fold, partly), hidden, hidden)
