"""Laying out lists of items: pages, caps on groups of items, and places for items with little history.

A list is made in rounds, each from the items that earlier ones left. No round depends on how long a list was
asked for, so a shorter list is the start of a longer one, and pages never overlap. Scores stay the ranker's
own, so a round may start with a higher one than the last round ended with.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil
from typing import Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from likeminded.core.arrays import Array, Bool, Int32, from_rows, indicator, ones, row_sizes, union
from likeminded.core.kernels.lists import CAPPED, EXPLORED, UNREAD, continue_lists, open_items
from likeminded.core.ranking import Ranked
from likeminded.core.threads import scratch, spans
from likeminded.data.conditions import item_groups, matching_items
from likeminded.data.evidence import Evidence
from likeminded.data.item_filter import ItemFilter

FIRST_ROUND = 100
"""A ranker's candidates must be the same for any k up to this."""

FOR_EXPLORATION = -1
"""The note of an entry that has its place because it has little history."""


class Batch(Protocol):
    """Those whose lists are wanted: users or items."""

    def __getitem__(self, places: Array, /) -> Self: ...


B = TypeVar("B", bound=Batch)
Rank: TypeAlias = Callable[[B, ItemFilter, int], Ranked]
"""For each of a batch, the best k items that a filter allows."""

_GROWTH = 3
_CHOICE = 10
"""Where caps leave few groups open, so many popular items are ranked for each free place."""

_CANDIDATES_AT_ONCE = 200_000
_FEW_VIEWERS, _LEAST_SEEN = 9, 0.2
_REMEMBERED = 64
_NOTHING_UNEXPLORED = np.empty(0, bool)


class Caps(NamedTuple):
    """Limits on how many items of one group a list may have: see `core/kernels/lists.py`."""

    groups: Int32
    most: Int32
    group_count: int

    @classmethod
    def build(cls, evidence: Evidence, max_per: Mapping[str, int]) -> Self:
        groups, count = np.empty((len(max_per), len(evidence.items)), np.int32), 0
        for row, column in zip(groups, max_per, strict=True):
            codes = item_groups(evidence, column)
            row[:], count = np.where(codes < 0, -1, codes + count), count + int(codes.max(initial=-1)) + 1
        return cls(groups, np.array(list(max_per.values()), np.int32), count)


_NO_CAPS = Caps(np.empty((0, 0), np.int32), np.empty(0, np.int32), 0)


class RuleCache:
    """The items that each `where` matches, and each `max_per`'s groups. A product uses the same few often."""

    def __init__(self, evidence: Evidence) -> None:
        self.matching = lru_cache(_REMEMBERED)(lambda where: matching_items(evidence, where))
        self._caps = lru_cache(_REMEMBERED // 8)(lambda limits: Caps.build(evidence, dict(limits)))

    def caps(self, max_per: Mapping[str, int]) -> Caps:
        return self._caps(tuple(max_per.items()))


@dataclass(frozen=True)
class ListRules:
    k: int
    offset: int
    order: Int32
    """All items, the most popular first."""

    caps: Caps | None = None
    explore: float = 0.0
    """The share of the ranks that goes to the filter's `unexplored` items."""

    is_exact: bool = False
    """Whether the ranker weighs every item, so that its own lists never change with k."""

    @property
    def length(self) -> int:
        return self.offset + self.k

    def lists(self, batch: B, rank: Rank[B], item_filter: ItemFilter) -> Ranked:
        """The page of each list that was asked for."""
        if self.caps is None and not self.explore and self._takes_one_round(item_filter):
            return rank(batch, item_filter, self.length).after(self.offset)
        size = FIRST_ROUND
        if item_filter.listed is not None:
            size = max(int(row_sizes(item_filter.listed).max(initial=0)), size)
        rounds = _Rounds(self, batch, rank, item_filter)
        rounds.run(size)
        return rounds.lists.after(self.offset)

    def _takes_one_round(self, item_filter: ItemFilter) -> bool:
        if self.length <= FIRST_ROUND or self.is_exact or item_filter.listed is not None:
            return True
        # A list of all that may be offered has no next page, so it can be in the order of the scores.
        return not self.offset and self.k >= int(np.count_nonzero(item_filter.allowed))


class _Rounds(Generic[B]):
    """A batch's lists as they grow."""

    def __init__(self, rules: ListRules, batch: B, rank: Rank[B], item_filter: ItemFilter) -> None:
        self.rules, self.batch, self.rank, self.item_filter = rules, batch, rank, item_filter
        self.caps, (self.count, self.width) = rules.caps or _NO_CAPS, item_filter.excluded.shape
        self.lists = Ranked.empty(self.count)
        self.read: list[tuple[Array, Array]] = []  # The lists and items that have been taken or capped.

    def run(self, size: int) -> None:
        """Ranking more candidates is of no use to a list whose caps turn most away. It is filled instead."""
        growing, capped = self._round(None, size, fills=False)
        while len(growing) or len(capped):
            next_growing, next_capped = [], []
            for rows, room, fills in (growing, size, False), (capped, FIRST_ROUND, True):
                for span in spans(len(rows), max(_CANDIDATES_AT_ONCE // room, 1)) if len(rows) else ():
                    short = self._round(rows[span], room, fills=fills)
                    next_growing.append(short[0])
                    next_capped.append(short[1])
            growing, capped = np.sort(np.concatenate(next_growing)), np.sort(np.concatenate(next_capped))
            size = min(size * _GROWTH, self.width)

    def _round(self, rows: Array | None, size: int, *, fills: bool) -> tuple[Array, Array]:
        """Add up to `size` items to these lists, or at first to all. Give the growing and the capped ones."""
        rules, caps = self.rules, self.caps
        lists = self.lists if rows is None else self.lists.take(rows)
        own = self.item_filter if rows is None else self._later_filter(rows, lists, fills=fills)
        if rules.explore:
            own = replace(own, unexplored_count=ceil(rules.explore * size))
        offered = self.rank(self.batch if rows is None else self.batch[rows], own, size)
        added, starts, fates = continue_lists(
            (lists.starts, lists.rows),
            (offered.starts, offered.rows),
            size,
            rules.length,
            caps.groups,
            caps.most,
            scratch(caps.group_count),
            float(rules.explore),
            _NOTHING_UNEXPLORED if own.unexplored is None else own.unexplored,
        )
        more = offered.entries(added, starts)
        if rules.explore and more.notes is not None:
            more.notes[fates[added] == EXPLORED] = FOR_EXPLORATION
        if rows is None:
            self.lists, rows = more, np.arange(self.count)
            if len(added) == self.count * rules.length:
                return rows[:0], rows[:0]
        else:
            self.lists = self.lists.continued(rows, more)
        owners, is_read = offered.owners, fates != UNREAD
        self.read.append((rows[owners[is_read]], offered.rows[is_read]))
        is_short = (lists.sizes + more.sizes < rules.length) & (offered.sizes >= (1 if fills else size))
        is_short &= self.item_filter.listed is None
        is_capped = fills | (np.bincount(owners[fates == CAPPED], minlength=len(rows)) > more.sizes)
        return rows[is_short & ~is_capped], rows[is_short & is_capped]

    def _later_filter(self, rows: Array, lists: Ranked, *, fills: bool) -> ItemFilter:
        """The filter without what these lists have read. To fill them, it lists items of open groups."""
        owners, items = map(np.concatenate, zip(*self.read, strict=True))
        is_own = np.isin(owners, rows, kind="table")
        read = indicator(rows.searchsorted(owners[is_own]), items[is_own], (len(rows), self.width))
        own, caps, order = self.item_filter.for_rows(rows), self.caps, self.rules.order
        own = replace(own, excluded=union([own.excluded, read]))
        if not fills:
            return own
        starts, found = open_items(
            (lists.starts, lists.rows),
            (own.excluded.indptr, own.excluded.indices),
            order[own.allowed[order]],
            FIRST_ROUND,
            _CHOICE,
            caps.groups,
            caps.most,
            scratch(caps.group_count),
            np.zeros(self.width, bool),
        )
        listed = from_rows(starts, found, ones(len(found)), self.width)
        return replace(own, listed=union([listed]))  # That sorts it.


def unexplored_items(viewers: Array, offered: Bool) -> Bool:
    """The items with little history: few viewers, or in a catalogue where all have more, the fewest."""
    least = np.quantile(viewers[offered], _LEAST_SEEN) if offered.any() else 0
    return np.asarray(viewers <= max(least, _FEW_VIEWERS))


def first_allowed(batch: B, rank: Callable[[B, int], Ranked], list_filter: ItemFilter, k: int) -> Ranked:
    """The first k that a filter allows, from a search that knows no filter. It looks further where needed."""
    count, width = list_filter.excluded.shape
    lists, rows, depth = Ranked.empty(count), np.arange(count), k
    while len(rows):
        short = []
        for some in (rows[span] for span in spans(len(rows), max(10 * _CANDIDATES_AT_ONCE // depth, 1))):
            found = rank(batch[some], depth)
            cells = from_rows(found.starts, found.rows, ones(len(found.rows)), width)
            kept = found.kept(list_filter.for_rows(some).allows(cells))
            is_done = (kept.sizes >= k) | (found.sizes < depth)
            lists = lists.continued(some, kept.kept((kept.ranks <= k) & is_done[kept.owners]))
            short.append(some[~is_done])
        rows, depth = np.concatenate(short), 4 * depth
    return lists
