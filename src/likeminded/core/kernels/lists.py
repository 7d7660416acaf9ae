"""Kernels that lay out lists under caps on groups of items.

`groups` is (caps, items): each item's group under each cap, numbered across all caps, or -1 if it has none.
`most` is each cap's limit. `counts` has a zero for each group, and is left so.
"""

from typing import TypeAlias

import numpy as np

from likeminded.core.arrays import Bool, Int32, Int64, UInt8
from likeminded.core.kernels import Matrix, inlined, kernel

Entries: TypeAlias = tuple[Int64, Int32]
"""Lists of items, end to end: where each starts, and the items."""

UNREAD, CAPPED, TAKEN, EXPLORED = range(4)
"""What became of an item on offer."""


@inlined
def _count(groups: Matrix[Int32], item: int, counts: Int32, step: int) -> None:
    for cap in range(len(groups)):
        if groups[cap, item] >= 0:
            counts[groups[cap, item]] += step


@inlined
def _is_open(groups: Matrix[Int32], most: Int32, item: int, counts: Int32) -> bool:
    is_open = True
    for cap in range(len(groups)):
        is_open &= groups[cap, item] < 0 or counts[groups[cap, item]] < most[cap]
    return is_open


@kernel
def continue_lists(
    lists: Entries,
    offered: Entries,
    room: int,
    length: int,
    groups: Matrix[Int32],
    most: Int32,
    counts: Int32,
    share: float,
    unexplored: Bool,
) -> tuple[Int64, Int64, UInt8]:
    """Add to each list from the items on offer, in order: up to `room` more, and up to `length` in all.

    An evenly spaced `share` of the ranks goes to the first `unexplored` item, while there is one.

    Returns:
        The places in `offered` of the items to add, where each list's begin, and each offered item's fate.
    """
    (list_starts, listed), (starts, items) = lists, offered
    added, ends = np.empty(len(items), np.int64), np.zeros(len(starts), np.int64)
    fates, total = np.zeros(len(items), np.uint8), 0
    for row in range(len(starts) - 1):
        for at in range(list_starts[row], list_starts[row + 1]):
            _count(groups, listed[at], counts, 1)
        size = list_starts[row + 1] - list_starts[row]
        wanted, best, rare = min(size + room, length), starts[row], starts[row]
        while size < wanted and best < starts[row + 1]:
            explores = int((size + 1) * share + 0.500001) > int(size * share + 0.500001)
            while explores and rare < starts[row + 1] and (fates[rare] or not unexplored[items[rare]]):
                rare += 1
            explores &= rare < starts[row + 1]
            at = rare if explores else best
            best += not explores
            if fates[at]:
                continue
            fates[at] = CAPPED
            if _is_open(groups, most, items[at], counts):
                _count(groups, items[at], counts, 1)
                fates[at], added[total] = EXPLORED if explores else TAKEN, at
                size, total = size + 1, total + 1
        for at in range(list_starts[row], list_starts[row + 1]):
            _count(groups, listed[at], counts, -1)
        for at in range(ends[row], total):
            _count(groups, items[added[at]], counts, -1)
        ends[row + 1] = total
    return added[:total], ends, fates


@kernel
def open_items(
    lists: Entries,
    barred: tuple[Int32, Int32],
    order: Int32,
    room: int,
    choice: int,
    groups: Matrix[Int32],
    most: Int32,
    counts: Int32,
    marks: Bool,
) -> Entries:
    """For each list, the first items of `order` that are not `barred`, and whose groups are not yet full.

    They are up to `room` in all, and `choice` for each free place in a group. `marks` is all false.
    """
    (list_starts, listed), (barred_starts, barred_items) = lists, barred
    found, ends = np.empty((len(list_starts) - 1) * room, np.int32), np.zeros(len(list_starts), np.int64)
    total, wider = 0, most * np.int32(choice)
    for row in range(len(list_starts) - 1):
        for at in range(list_starts[row], list_starts[row + 1]):
            _count(groups, listed[at], counts, choice)
        for at in range(barred_starts[row], barred_starts[row + 1]):
            marks[barred_items[at]] = True
        for item in order:
            if _is_open(groups, wider, item, counts) and not marks[item]:
                _count(groups, item, counts, 1)
                found[total], total = item, total + 1
                if total - ends[row] == room:
                    break
        for at in range(barred_starts[row], barred_starts[row + 1]):
            marks[barred_items[at]] = False
        for at in range(list_starts[row], list_starts[row + 1]):
            _count(groups, listed[at], counts, -choice)
        for at in range(ends[row], total):
            _count(groups, found[at], counts, -1)
        ends[row + 1] = total
    return ends, found[:total]
