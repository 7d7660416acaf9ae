"""Who is likely to take up an item next.

The next adopter is drawn from a mixture. Some parts go by standing: all users or only those without events
yet, evenly or by their links. The others go by recent events, with any item or with the item's tags, at
several speeds of forgetting. The mixture's weights are those under which the latest adoptions were
likeliest, given only what came before them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Float64,
    Int32,
    Sparse,
    canonical,
    cell_rows,
    l1_normalize,
    row_sizes,
    row_sums,
    scaled_columns,
    take_rows,
    with_values,
)
from likeminded.core.errors import require
from likeminded.core.products import paired_dots
from likeminded.data.evidence import CodedTable, Evidence
from likeminded.data.user_matrices import ages_of, as_matrix, clock_of

_HALF_LIVES = (0.004, 0.02, 0.1, np.inf)
"""In shares of all events, so that they mean the same on any platform."""

_STANDINGS = 4
_PARTS = _STANDINGS + 2 * len(_HALF_LIVES)
_HELD_SHARE, _MOST_HELD = 0.1, 5000
_ROUNDS = 100


@dataclass(frozen=True)
class Past:
    """What chances of adoption are judged from."""

    ages: Sparse  # (users, items): see `ages_by_pair`.
    links: Array  # How many each user has, either way.
    tags: Sparse  # (items, tags)

    @classmethod
    def of(cls, ages: Sparse, evidence: Evidence, tags: Sparse) -> Self:
        links = np.zeros(len(evidence.users), np.int64)
        for table in filter(None, (evidence.friends, evidence.follows)):
            links += np.bincount(np.r_[table.left, table.right], minlength=len(links))
        return cls(ages, links, tags)

    @cached_property
    def standings(self) -> list[Float64]:
        """By user. Each adds up to 1, or to 0 if it holds for nobody."""
        new = row_sizes(self.ages) == 0
        return [part / max(part.sum(), 1) for part in (np.ones(len(new)), self.links, new, new * self.links)]

    @cached_property
    def activities(self) -> list["_Activity"]:
        return [_Activity.of(self.ages, self.tags, half_life) for half_life in _HALF_LIVES]


@dataclass(frozen=True)
class Adoption:
    weights: Float64  # The standings; then for each half-life, by all events and by those with the tags.

    @classmethod
    def of(cls, evidence: Evidence, tags: Sparse, rng: Generator) -> Self:
        known, cut, held = _held_out(evidence.events, rng)
        users, items = evidence.events.left[held], evidence.events.right[held]
        ages = ages_by_pair(known, len(evidence.users), len(evidence.items))
        past = Past.of(ages, evidence if cut is None else evidence.before(cut), tags)
        likelihoods, weights = _likelihoods(past, users, items), np.full(_PARTS, 1 / _PARTS)
        for _ in range(_ROUNDS):  # Expectation maximisation, with one imagined adoption from each part.
            credit = likelihoods * weights
            weights = ((credit / credit.sum(axis=1, keepdims=True)).sum(axis=0) + 1) / (len(users) + _PARTS)
        return cls(weights)

    def chances(self, past: Past, item: int | None) -> Float64:
        """Each user's chance to be the item's next adopter, or without an item that of any."""
        chances = np.einsum("i,ij", self.weights[:_STANDINGS], np.array(past.standings))
        wanted = take_rows(past.tags, np.array([NOBODY if item is None else item]))
        for activity, (plain, tagged) in zip(
            past.activities, self.weights[_STANDINGS:].reshape(-1, 2), strict=True
        ):
            by_tag, left = activity.by_tag(wanted)
            chances += activity.weights @ (tagged * (past.tags @ by_tag.toarray()[0] + left[0]) + plain)
        if item is not None:
            chances[cell_rows(past.ages)[past.ages.indices == item]] = 0
        return np.asarray(chances / (chances.sum() or 1))

    def check(self) -> None:
        require(self.weights.shape == (_PARTS,), "weights")


@dataclass(frozen=True)
class _Activity:
    weights: Sparse  # (users, items), adding up to 1.
    totals: Float64  # By tag.

    @classmethod
    def of(cls, ages: Sparse, tags: Sparse, half_life: float) -> Self:
        weights = np.exp2(-ages.data.astype(np.float64) / half_life)
        weights /= weights.sum() or 1
        return cls(with_values(ages, weights), np.bincount(ages.indices, weights, tags.shape[0]) @ tags)

    def by_tag(self, wanted: Sparse) -> tuple[Sparse, Float64]:
        """For some items' tags, each one's share of the item over all activity with it.

        Also what is left of each item, for want of tags or of activity with them.
        """
        alive, parts = self.totals > 1e-20, l1_normalize(wanted)
        left = np.maximum(1 - row_sums(parts, parts.data * alive[parts.indices]), 0)
        return scaled_columns(parts, alive / np.where(alive, self.totals, 1)), left


def ages_by_pair(events: CodedTable, user_count: int, item_count: int) -> Sparse:
    """(users, items): the share of all events that came after the user's last with the item."""
    ages = ages_of(events.where(events.lasts()), clock_of(events))
    return with_values(as_matrix(events, user_count, item_count), ages)


def _held_out(events: CodedTable, rng: Generator) -> tuple[CodedTable, int | None, Array]:
    """What was known, the time cut, and some first events that followed. Undated, they are a random share."""
    firsts, time, cut = np.roll(events.lasts(), 1), events.time, None
    if time is not None and (late := np.quantile(time, 1 - _HELD_SHARE, method="higher")) > time.min():
        later, cut = time >= late, int(late)
    else:
        later = (rng.random(firsts.sum()) < _HELD_SHARE)[np.cumsum(firsts) - 1]
    return events.where(~later), cut, np.sort(rng.permutation(np.flatnonzero(later & firsts))[:_MOST_HELD])


def _likelihoods(past: Past, users: Int32, items: Int32) -> Float64:
    """(adoptions, parts): the chance that each part gives the adopter."""
    distinct, places = np.unique(users, return_inverse=True)
    columns: list[Array] = [standing[users] for standing in past.standings]
    for activity in past.activities:
        theirs = take_rows(activity.weights, distinct)
        by_tag, left = activity.by_tag(take_rows(past.tags, items))
        plain, rows = row_sums(theirs)[places], np.arange(len(users), dtype=np.int32)
        tagged = paired_dots(canonical(theirs @ past.tags), by_tag, places.astype(np.int32), rows)
        columns += [plain, tagged + left * plain]
    return np.column_stack(columns)
